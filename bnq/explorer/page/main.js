// Keeps the page in step with the user's choices and with the file.

import "./controls.js";
import { ask, drop, takeMissed, whileBusy } from "./api.js";
import { byId, html } from "./dom.js";
import { listFindings } from "./findings.js";
import { savePicture } from "./graph/picture.js";
import { drawNetwork, markChosen, markFindings, paintBars } from "./graph/scene.js";
import { notify } from "./notices.js";
import { holdPanel, offerCommand, offerDecisions, openPanel } from "./panel.js";
import { checkExpectations, showParameters } from "./parameters.js";
import { canRedo, canUndo, change, fromAddress, view } from "./view.js";

const POLL_MILLISECONDS = 400;
const STALE = "The grey bars show the last beliefs that could be found.";
let drawn = null;
let lastBars = null;
let failure = "";

function showButtons() {
  byId("undo").disabled = !canUndo();
  byId("redo").disabled = !canRedo();
  byId("clear").disabled = !view.findings.length;
  byId("pin").disabled = Boolean(failure) && !view.pinned;
  byId("pin").ariaPressed = Boolean(view.pinned);
  byId("best").ariaPressed = view.best;
}

function showMarks(marks, conflict = []) {
  if (!marks || marks.error) return;
  listFindings(marks, conflict);
  markFindings(marks.findings, conflict);
}

function showStatus() {
  const facts = failure
    ? ["No beliefs for these choices"]
    : [...lastBars.status, lastBars.legend, lastBars.priors && "▾\u00a0marks the prior"];
  byId("status").textContent = facts.filter(Boolean).join(" · ");
}

/** Intervals take longer than the bars, and so they follow them. */
async function addIntervals(bars) {
  const reply = await ask("intervals", view);
  if (!reply || reply.version !== bars.version || bars !== lastBars) return;
  bars.whiskers = reply.whiskers ?? bars.whiskers;
  bars.legend = reply.error ? `no intervals from the data: ${reply.error}` : reply.legend;
  paintBars(bars);
  showStatus();
}

/** The marks show at once. The bars may take long, and are grey if they cannot be had. */
async function refresh() {
  holdPanel();
  drop("intervals");
  const askedBars = ask("bars", view);
  const marks = await ask("marks", view);
  showMarks(marks);
  const bars = await askedBars;
  // The bars of a newer file wait for its drawing.
  if (!bars || (bars.version ?? drawn.version) !== drawn.version) return;
  failure = bars.error ? [bars.error, lastBars && STALE].filter(Boolean).join("\n") : "";
  notify("remarks", bars.remarks?.join("\n") ?? "");
  notify("error", failure, "fault");
  byId("graph").classList.toggle("stale", Boolean(failure));
  if (failure) showMarks(marks, bars.conflict);
  else lastBars = bars;
  const painted = failure || paintBars(bars);
  showStatus();
  showButtons();
  offerCommand(bars.command ?? "");
  openPanel();
  if (drawn.isFitted && !failure) addIntervals(bars);
  await painted;
}

function listNames(cards) {
  const options = cards.flatMap(({ name, title }) => [
    html("option", { value: title }),
    ...(name === title ? [] : [html("option", { value: name })]),
  ]);
  byId("names").replaceChildren(...options);
}

async function redraw() {
  holdPanel();
  drop("bars");
  const drawing = await ask("drawing", view);
  if (!drawing) return;
  if (drawing.error) return notify("error", drawing.error, "fault");
  drawn = drawing;
  listNames(drawing.cards);
  byId("timeline").hidden = !drawing.steps;
  Object.assign(byId("step"), { max: drawing.steps - 1, value: view.step });
  byId("step-number").value = byId("step").value;
  showParameters(drawing.parameters);
  offerDecisions(drawing.canDecide);
  const arranged = drawNetwork(drawing);
  if (arranged) lastBars = null;
  markChosen();
  await Promise.all([arranged, refresh()]);
  checkExpectations();
}

function showProblems({ name, problems = [], error = "" }) {
  const lines = (areErrors) =>
    problems
      .filter(({ isError }) => isError === areErrors)
      .map(({ line, message }) => (line ? `Line ${line}: ${message}` : message));
  const errors = lines(true);
  if (errors.length) errors.unshift(`${name} has errors, so its last good version is shown.`);
  notify("problems", error || errors.join("\n"), "fault");
  notify("warnings", lines(false).join("\n"));
}

async function watch(version) {
  const file = await ask("file");
  if (file) showProblems(file);
  if (file && !file.error && (takeMissed() || file.version !== version)) {
    byId("name").textContent = file.name;
    document.title = `${file.name} · bnq`;
    whileBusy(redraw());
  }
  setTimeout(watch, POLL_MILLISECONDS, file?.version ?? version);
}

function caption() {
  const lines = [...(lastBars?.caption ?? []), lastBars?.legend, ...failure.split("\n")];
  return lines.filter(Boolean);
}

addEventListener("view", ({ detail: keys }) => {
  const hasChanged = (...wanted) => wanted.some((key) => keys.includes(key));
  showButtons();
  if (!drawn) return;
  if (hasChanged("card")) markChosen();
  if (hasChanged("step", "parameters")) whileBusy(redraw());
  else if (hasChanged("findings", "pinned", "best")) whileBusy(refresh());
  else openPanel();
});
addEventListener("hashchange", () => change(fromAddress()));
byId("save").addEventListener("click", () => savePicture(byId("name").textContent, caption()));
showButtons();
watch();
