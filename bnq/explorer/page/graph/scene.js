// The whole graph: the cards, the overview, and the arrows of both.

import { ask, whileBusy } from "../api.js";
import { byId, svg } from "../dom.js";
import { notify } from "../notices.js";
import { view } from "../view.js";
import { drawCard, markCard, measureCard, paintCard, updateContent } from "./cards.js";
import { drawNode, placeNodes } from "./overview.js";
import { enlargement, readableRoom, setLayouts, startOver } from "./viewport.js";

const RESIZE_MILLISECONDS = 120;
const MOST_ANIMATED = 30;
const graph = byId("graph");
let cards = [];
let arrows = [];
let drawn = { version: null, shape: "" };
let marks = { findings: [], conflict: [] };
let resizing = 0;

export const allCards = () => cards;
export const chosenCard = () => cards.find(({ name }) => name === view.card);

function drawArrows(level, paths) {
  const [under, over] = ["under", "over"].map((side) => byId(`${level}-${side}`));
  for (const layer of [under, over]) layer.replaceChildren();
  for (const [number, arrow] of arrows.entries()) {
    const { d, isOver } = paths[number];
    const kind = `arrow ${arrow.kind}${arrow.lag ? " lagged" : ""}`;
    const head = arrow.kind === "link" ? "none" : `url(#${level}-head)`;
    const element = svg("path", { class: kind, d, "marker-end": head });
    arrow.elements[level] = (isOver ? over : under).appendChild(element);
    if (arrow.lag && level === "cards") {
      const { x, y } = element.getPointAtLength(element.getTotalLength() / 2);
      over.append(svg("text", { class: "lag", x, y: y + 4 }, `t-${arrow.lag}`));
    }
  }
}

/** The server lays out boxes of the sizes that the text has in this browser. */
async function arrange() {
  drawn.isLayoutDue = true;
  const sizes = {
    cards: cards.map((card) => card.size),
    names: cards.map((card) => card.nodeSize),
  };
  const reply = await ask("layout", {
    ...sizes,
    room: readableRoom(),
    parameters: view.parameters,
  });
  // A layout that is missing is asked for again with the next drawing.
  if (!reply || reply.version !== drawn.version) return;
  notify("layout", reply.error ?? "", "fault");
  if (reply.error) return;
  for (const card of cards) {
    card.centre = reply.cards.centres[card.number];
    card.nodeCentre = reply.overview.centres[card.number];
    const corner = card.centre.map((middle, axis) => middle - card.size[axis] / 2);
    card.element.setAttribute("transform", `translate(${corner.join(" ")})`);
  }
  for (const level of ["cards", "overview"]) drawArrows(level, reply[level].paths);
  Object.assign(drawn, { isArranged: true, isLayoutDue: false });
  markChosen();
  markFindings();
  setLayouts(reply);
  // This comes last, so that the browser does not lay out cards which the overview then hides.
  graph.classList.remove("unplaced");
}

/** What the look of the graph depends on. The step and the probabilities are no part of it. */
const shapeOf = (drawing) =>
  JSON.stringify([
    drawing.isFitted,
    drawing.arrows,
    drawing.cards.map(({ variable, written, description, lines, ...card }) => [
      card,
      lines.map((line) => line.text),
    ]),
  ]);

/** Null if the cards that are drawn can stay; otherwise a promise of their new layout. */
export function drawNetwork(drawing) {
  const shape = shapeOf(drawing);
  drawn.version = drawing.version;
  if (shape === drawn.shape && !drawn.isLayoutDue) {
    for (const [number, { lines, ...fields }] of drawing.cards.entries()) {
      Object.assign(cards[number], fields);
      for (const [place, line] of lines.entries()) Object.assign(cards[number].lines[place], line);
    }
    return null;
  }
  drawn = { version: drawing.version, shape, isArranged: false };
  const hasIntervals = drawing.isFitted;
  cards = drawing.cards.map((card, number) => ({ ...card, number, hasIntervals, degree: 0 }));
  arrows = drawing.arrows.map((arrow) => ({ ...arrow, elements: {} }));
  for (const { source, target } of arrows) {
    for (const end of [source, target]) cards[end].degree += 1;
  }
  cards.forEach(drawNode);
  cards.forEach(measureCard);
  graph.classList.add("unplaced");
  startOver();
  const arranged = arrange(); // The server works on it while the cards are being drawn.
  graph.classList.toggle("small", cards.length <= MOST_ANIMATED);
  byId("card-boxes").replaceChildren(...cards.map(drawCard));
  byId("nodes").replaceChildren(...cards.map(({ dot }) => dot), ...cards.map(({ node }) => node));
  return arranged;
}

export function markFindings(findings = marks.findings, conflict = marks.conflict) {
  marks = { findings, conflict };
  const isCut = cards.map((card) => {
    const here = findings.filter(({ variables }) => variables.includes(card.variable));
    const isOtherStep = ([name, step]) => name === card.name && step !== null;
    const elsewhere = findings.filter(
      (finding) => finding.steps.some(isOtherStep) && !here.includes(finding),
    );
    const steps = elsewhere.map((finding) => finding.steps.find(isOtherStep)[1]);
    const isInConflict = [...here, ...elsewhere].some(({ text }) => conflict.includes(text));
    markCard(card, here, [...new Set(steps)], isInConflict);
    return here.some(({ mode }) => mode === "set" || mode === "randomised");
  });
  for (const { elements, target } of arrows) {
    for (const element of Object.values(elements)) element.classList.toggle("cut", isCut[target]);
  }
}

/** A card that needs more room for its new text gets it, and the graph is then laid out again. */
export async function paintBars(bars) {
  const grown = cards.filter((card) =>
    updateContent(card, bars.histograms[card.number], bars.notes[card.number]),
  );
  for (const card of cards) paintCard(card, bars);
  markFindings();
  if (grown.length) await arrange();
}

/** `place` is that of the line which the keys are on. */
export function markChosen(place = -1) {
  for (const element of graph.querySelectorAll(".chosen")) element.classList.remove("chosen");
  const card = chosenCard();
  const line = card?.lines[place];
  const near = arrows.filter(({ source, target }) => [source, target].includes(card?.number));
  const paths = near.flatMap(({ elements }) => Object.values(elements));
  for (const element of [card?.element, card?.node, line?.element, ...paths])
    element?.classList.add("chosen");
  graph.setAttribute("aria-activedescendant", (line ?? card)?.element.id ?? "");
}

graph.addEventListener("zoom", () => {
  if (drawn.isArranged && graph.matches(".far")) placeNodes(cards, enlargement());
});
new ResizeObserver(() => {
  clearTimeout(resizing);
  if (!cards.length) return;
  startOver();
  resizing = setTimeout(() => whileBusy(arrange()), RESIZE_MILLISECONDS);
}).observe(graph.parentElement);
