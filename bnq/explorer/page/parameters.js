// A control for each of the file's parameters, and whether its expectations hold.

import { ask } from "./api.js";
import { button, byId, html, show } from "./dom.js";
import { change, view } from "./view.js";

const SLIDER_STEPS = 100;
let controls = [];
let drawnFor = "";

function move(name, value, gesture) {
  const { [name]: _, ...others } = view.parameters;
  change({ parameters: Number.isFinite(value) ? { ...others, [name]: value } : others }, gesture);
}

/** From `low` to `high`, or else from 0 to twice the value. What may be a chance stays below 1. */
function sliderRange({ usual, low, high }) {
  const far = usual > 0 && usual < 1 ? Math.min(2 * usual, 1) : 2 * usual || 1;
  const min = Math.min(low ?? Math.min(0, far), usual);
  const max = Math.max(high ?? Math.max(0, far), usual);
  const isWhole = [min, max, usual].every(Number.isInteger) && max - min > 1;
  return { min, max, step: isWhole ? 1 : "any" };
}

function control(parameter) {
  const { name, source, usual } = parameter;
  const range = sliderRange(parameter);
  const slider = html("input", { type: "range", "aria-label": `Move ${name}`, ...range });
  const box = html("input", { type: "number", step: "any", "aria-label": name });
  const reset = button("↺", () => move(name), {
    "aria-label": `Reset ${name}`,
    title: `Back to ${usual}`,
  });
  const digits = Math.ceil(Math.log10((SLIDER_STEPS * range.max) / (range.max - range.min))) || 0;
  const rounded = (value) => Number(value.toPrecision(Math.min(Math.max(digits + 1, 3), 15)));
  let drag = Symbol();
  slider.addEventListener("input", () => {
    const value = slider.valueAsNumber;
    move(name, range.step === 1 ? value : rounded(value), drag);
  });
  slider.addEventListener("change", () => {
    drag = Symbol();
  });
  box.addEventListener("change", () => move(name, box.valueAsNumber));
  const row = html("div", { title: source }, html("span", {}, name), slider, box, reset);
  return { row, slider, box, reset };
}

export function showParameters(parameters) {
  const shape = JSON.stringify(parameters.map(({ value, ...rest }) => rest));
  if (shape !== drawnFor) {
    [controls, drawnFor] = [parameters.map(control), shape];
    byId("sliders").replaceChildren(...controls.map(({ row }) => row));
    byId("parameters").hidden = !parameters.length;
  }
  for (const [number, { name, value }] of parameters.entries()) {
    const { slider, box, reset } = controls[number];
    const isMoved = Object.hasOwn(view.parameters, name);
    slider.value = box.value = isMoved ? view.parameters[name] : Number(value.toPrecision(9));
    reset.disabled = !isMoved;
  }
}

export async function checkExpectations() {
  const reply = await ask("expectations", view);
  if (!reply) return;
  const { count = 0, failures = [] } = reply;
  show(
    byId("expectations"),
    count && html("h2", {}, `Expectations that hold: ${count - failures.length} of ${count}`),
    ...failures.map((text) => html("p", { class: "fault" }, text)),
  );
}
