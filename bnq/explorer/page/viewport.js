// Pan and zoom.

import { byId } from "./dom.js";

const graph = byId("graph");
const READABLE = 0.3;
let [x, y, scale] = [0, 0, 1];
let pressed = null;
let travel = 0;

export function pan(right, down) {
  [x, y] = [x + right, y + down];
  byId("world").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  graph.classList.toggle("far", scale < READABLE);
}

export function zoom(factor, atX = graph.clientWidth / 2, atY = graph.clientHeight / 2) {
  const before = scale;
  scale = Math.min(Math.max(scale * factor, 0.01), 4);
  pan((x - atX) * (scale / before - 1), (y - atY) * (scale / before - 1));
}

function centreOn(centreX, centreY, wanted) {
  scale = wanted;
  pan(graph.clientWidth / 2 - centreX * scale - x, graph.clientHeight / 2 - centreY * scale - y);
}

export function fit() {
  const box = byId("world").getBBox();
  const most = Math.min(
    (graph.clientWidth - 48) / box.width,
    (graph.clientHeight - 48) / box.height,
  );
  centreOn(box.x + box.width / 2, box.y + box.height / 2, Math.min(Math.max(most, 0.01), 1.25));
}

/** Brings a card into sight, at a size that can be read. */
export function reveal(card) {
  const [inner, outer] = [card.element, graph].map((its) => its.getBoundingClientRect());
  const isInside =
    inner.left > outer.left &&
    inner.right < outer.right &&
    inner.top > outer.top &&
    inner.bottom < outer.bottom;
  if (!isInside || scale < 0.6) centreOn(card.box[0], card.box[1], Math.max(scale, 0.9));
}

export const wasDragged = () => travel > 4;

graph.addEventListener("pointerdown", (event) => {
  [pressed, travel] = [event.button ? null : event, 0];
});
addEventListener("pointermove", (event) => {
  if (!event.buttons) pressed = null;
  if (!pressed) return;
  const [right, down] = [event.clientX - pressed.clientX, event.clientY - pressed.clientY];
  travel += Math.hypot(right, down);
  pressed = event;
  if (wasDragged()) pan(right, down);
});
graph.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const { left, top } = graph.getBoundingClientRect();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1);
    zoom(Math.exp(-pixels / 600), event.clientX - left, event.clientY - top);
  },
  { passive: false },
);
