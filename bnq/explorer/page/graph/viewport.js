// Pan and zoom. Text is never drawn too small: below that size, the overview replaces the cards.

import { byId } from "../dom.js";
import { LARGEST_NODE } from "./overview.js";

const graph = byId("graph");
const READABLE = 0.85; // the scale at which the smallest text is just over 10 px
const LARGEST_FIT = 1.25;
const LARGEST = 4;
const MARGIN = 10;
let layouts = null;
let level = "cards";
let [x, y, scale] = [0, 0, 1];
let framing = opening; // shows each new layout, and is null once the user has panned or zoomed
let pressed = null;
let travel = 0;

const middle = () => [graph.clientWidth / 2, graph.clientHeight / 2];
const room = () => middle().map((half) => Math.max(2 * (half - MARGIN), 1));

export const readableRoom = () => [room().map((length) => length / READABLE)];
export const isOverview = () => level === "overview";
export const enlargement = () => Math.max(READABLE / scale, 1);
export const hasCardsOutOfSight = () => framing === opening && !isOverview() && !doCardsFit();
export const cardBounds = () => layouts.cards.bounds;

export function pan(right, down) {
  [x, y, framing] = [x + right, y + down, null];
  byId("world").setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

/** Shows a level at a scale, with one of its points at a spot of the window. */
function look(newLevel, newScale, point, spot, newFraming = null) {
  [level, scale] = [newLevel, newScale];
  pan(spot[0] - point[0] * scale - x, spot[1] - point[1] * scale - y);
  framing = newFraming;
  graph.classList.toggle("far", isOverview());
  graph.classList.toggle("farthest", scale < READABLE);
  graph.dispatchEvent(new Event("zoom"));
}

function fittingScale(wantedLevel) {
  const size = layouts[wantedLevel].bounds.slice(2);
  const scales = room().map((length, axis) => {
    if (wantedLevel === "cards" || length >= READABLE * size[axis]) return length / size[axis];
    // Names do not shrink any further, so those at the edges need room of their own.
    const node = Math.min(LARGEST_NODE[axis], length / 2);
    return (length - READABLE * node) / (size[axis] - node);
  });
  return Math.min(...scales, LARGEST_FIT);
}

const doCardsFit = () => !layouts || fittingScale("cards") >= READABLE;

/** Shows the whole network, as cards if they fit and otherwise as names. */
export function fit() {
  if (!layouts) return;
  const fitting = doCardsFit() ? "cards" : "overview";
  const [left, top, width, height] = layouts[fitting].bounds;
  look(fitting, fittingScale(fitting), [left + width / 2, top + height / 2], middle(), fit);
}

/** A few cards open with their bars even if they do not all fit, from their top left corner. */
function opening() {
  if (doCardsFit() || !layouts.hasFewCards) {
    fit();
    framing = opening;
    return;
  }
  const [left, top, ...size] = layouts.cards.bounds;
  const spot = room().map(
    (length, axis) => MARGIN + Math.max(length - READABLE * size[axis], 0) / 2,
  );
  look("cards", READABLE, [left, top], spot, opening);
}

/** Has the next layout shown as on opening, wherever the user has panned to. */
export function startOver() {
  framing = opening;
}

/** The number of the card that is nearest to a spot of the window, and the spot where it is. */
function nearest(spot) {
  const spots = layouts[level].centres.map(([left, top]) => [x + left * scale, y + top * scale]);
  const distances = spots.map(([left, top]) => Math.hypot(left - spot[0], top - spot[1]));
  const number = distances.indexOf(Math.min(...distances));
  return [number, spots[number]];
}

export function setLayouts(newLayouts) {
  const [number, spot] = framing ? [] : nearest(middle());
  layouts = newLayouts;
  if (spot && number < layouts.cards.centres.length)
    look(level, scale, layouts[level].centres[number], spot);
  else (framing ?? opening)();
}

/** From one level to the other, the card that is nearest to the `spot` stays where it is. */
export function zoom(factor, spot = middle()) {
  if (!layouts) return;
  const wanted = scale * factor;
  const [number, place] = nearest(spot);
  const turnTo = (other, newScale) => look(other, newScale, layouts[other].centres[number], place);
  if (isOverview() && wanted > LARGEST_FIT) return turnTo("cards", READABLE);
  if (!isOverview() && wanted < READABLE && scale === READABLE) return turnTo("overview", 1);
  const least = isOverview() ? Math.min(fittingScale(level), READABLE) : READABLE;
  const point = [(spot[0] - x) / scale, (spot[1] - y) / scale];
  look(level, Math.min(Math.max(wanted, least), LARGEST), point, spot);
}

/** Brings a card into sight, with its bars. */
export function reveal(card) {
  if (!layouts) return;
  const [inner, outer] = [card.element, graph].map((element) => element.getBoundingClientRect());
  const isInside =
    inner.left > outer.left &&
    inner.right < outer.right &&
    inner.top > outer.top &&
    inner.bottom < outer.bottom;
  if (isOverview()) look("cards", 1, card.centre, middle());
  else if (!isInside) look(level, scale, card.centre, middle());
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
    zoom(Math.exp(-pixels / 600), [event.clientX - left, event.clientY - top]);
  },
  { passive: false },
);
