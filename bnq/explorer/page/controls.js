// The mouse, the keys and the forms.

import { byId, onSubmit } from "./dom.js";
import { edit, inTurn } from "./findings.js";
import { allCards, chosenCard, markChosen } from "./graph/scene.js";
import {
  fit,
  hasCardsOutOfSight,
  isOverview,
  pan,
  reveal,
  wasDragged,
  zoom,
} from "./graph/viewport.js";
import { isAboutCard } from "./panel.js";
import { change, redo, undo, view } from "./view.js";

const graph = byId("graph");
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ACTIONS = { is: "observe it", not: "rule it out", do: "set it, as do() does" };
let chosenLine = 0;
let hasJustZoomed = false;

function choose(card, line = -1) {
  const aim = card?.name === view.card ? view.aim : "";
  chosenLine = line;
  change({ card: card?.name ?? "", tab: isAboutCard(view.tab) ? view.tab : "", aim });
  markChosen(line);
}

const usualMode = () => byId("mode").querySelector(":checked").value;

function showHint() {
  const click = `Click a state to ${ACTIONS[usualMode()]}`;
  let hint = `${click}, or a marked one to take that back.`;
  if (isOverview()) hint = "Click a name to zoom in on its card.";
  else if (hasCardsOutOfSight()) hint = `Drag to see the other cards. ${click}.`;
  byId("hint").textContent = hint;
}

function act(line, mode) {
  if (line?.is && !isOverview()) edit({ line: line.is, text: line[mode] });
}

function move(across, down) {
  const cards = allCards().toSorted(
    (a, b) => a.centre[1] - b.centre[1] || a.centre[0] - b.centre[0],
  );
  const around = (place, by, count) => (Math.max(place, by < 0 ? 0 : -1) + by + count) % count;
  const card = chosenCard();
  if (card && down) choose(card, around(chosenLine, down, card.lines.length || 1));
  else choose(cards[around(cards.indexOf(card), across || 1, cards.length)], 0);
  reveal(chosenCard());
}

graph.addEventListener("click", (event) => {
  // The second half of a double click on a name would land on whichever state had come under it.
  if (wasDragged() || (hasJustZoomed && event.detail > 1)) return;
  const { card, line } = event.target.closest(".line, .card, .node, .dot")?.place ?? {};
  hasJustZoomed = Boolean(card) && isOverview();
  // A state alone leaves the panel on the card that the user is watching.
  if (line) return act(line, event.shiftKey ? "not" : event.altKey ? "do" : usualMode());
  choose(card);
  if (hasJustZoomed) reveal(card);
});

graph.addEventListener("keydown", (event) => {
  const [across, down] = MOVES[event.key] ?? [];
  const line = chosenCard()?.lines[chosenLine];
  const actions = {
    enter: () => act(line, usualMode()),
    " ": () => act(line, usualMode()),
    n: () => act(line, "not"),
    d: () => act(line, "do"),
    escape: () => choose(),
    "+": () => zoom(1.3),
    "=": () => zoom(1.3),
    "-": () => zoom(1 / 1.3),
    0: fit,
  };
  const arrow = () => (event.shiftKey ? pan(-80 * across, -80 * down) : move(across, down));
  const action = event.key in MOVES ? arrow : actions[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});

addEventListener("keydown", (event) => {
  const isInBox = event.target.matches("form input");
  const command = event.ctrlKey || event.metaKey ? event.key.toLowerCase() : "";
  if (isInBox && event.target.value) return; // Undo is then about the text that is being typed.
  if (event.key === "/" && !isInBox) byId("search").text.select();
  else if (command === "z") inTurn(event.shiftKey ? redo : undo);
  else if (command === "y") inTurn(redo);
  else return;
  event.preventDefault();
});

onSubmit(byId("search"), (text, form) => {
  const wanted = text.toLowerCase();
  const names = (card) => [card.name, card.variable, card.title].map((name) => name.toLowerCase());
  const card =
    allCards().find(({ name }) => name === text) ??
    allCards().find((each) => names(each).includes(wanted)) ??
    allCards().find((each) => names(each).some((name) => name.includes(wanted)));
  form.text.setCustomValidity(card ? "" : "No variable has such a name or label.");
  if (!form.reportValidity()) return;
  choose(card, 0);
  reveal(card);
  form.reset();
  graph.focus();
});
byId("search").addEventListener("input", (event) => event.target.setCustomValidity(""));

async function enter(text, form) {
  const typed = form.text.value;
  // By the time of the reply, the user may be typing the next finding.
  if ((await edit({ text })) && form.text.value === typed) form.reset();
}

onSubmit(byId("entry"), enter);
onSubmit(byId("number"), (text, form) =>
  enter(`${chosenCard().written}=${text.includes(",") ? `"${text}"` : text}`, form),
);

const BUTTONS = {
  undo: () => inTurn(undo),
  redo: () => inTurn(redo),
  clear: () => inTurn(() => change({ findings: [] })),
  pin: () => inTurn(() => change({ pinned: view.pinned ? null : view.findings })),
  fit,
  closer: () => zoom(1.3),
  farther: () => zoom(1 / 1.3),
  best: () => change({ best: !view.best }),
  theme: () => {
    const root = document.documentElement;
    const isDark = root.style.colorScheme
      ? root.style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.style.colorScheme = localStorage.theme = isDark ? "light" : "dark";
  },
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).addEventListener("click", action);
byId("step").addEventListener("input", (event) => change({ step: event.target.valueAsNumber }));
byId("mode").addEventListener("change", showHint);
graph.addEventListener("zoom", showHint);
document.documentElement.style.colorScheme = localStorage.theme ?? "";
