// The plain named nodes that stand in for the cards when those would be too small to read.

import { svg } from "../dom.js";
import { frame } from "./cards.js";
import { PLAIN, ROW, spans, widest, wrapped } from "./text.js";

const WIDEST_NAME = 130;
const PADDING = [12, 5];
export const LARGEST_NODE = [WIDEST_NAME + PADDING[0], 3 * ROW + PADDING[1]];

export function drawNode(card) {
  const rows = wrapped(card.title, WIDEST_NAME, PLAIN);
  const [width, height] = [widest(rows, PLAIN) + PADDING[0], ROW * rows.length + PADDING[1]];
  card.nodeSize = [width, height];
  card.node = svg(
    "g",
    { class: `node ${card.kind}`, id: `node-${card.number}`, role: "button" },
    frame(card.kind, width, height, 6),
    svg("text", { y: 14 }, ...spans(rows, width / 2)),
  );
  card.dot = svg("path", { class: "dot" }, svg("title", {}, card.title));
  card.node.place = card.dot.place = { card };
}

/**
 * Draws the nodes `enlargement` times their size, so that they stay readable farther out. As on a
 * map, a name that would then cover a more important one gives way to a dot.
 */
export function placeNodes(cards, enlargement) {
  const rank = (card) => (card.node.matches(".chosen, .known") ? cards.length : card.degree);
  const named = [];
  for (const card of cards.toSorted((a, b) => rank(b) - rank(a))) {
    const [[x, y], [width, height]] = [card.nodeCentre, card.nodeSize];
    const covers = (other) =>
      [0, 1].every(
        (axis) =>
          Math.abs(card.nodeCentre[axis] - other.nodeCentre[axis]) <
          (enlargement * (card.nodeSize[axis] + other.nodeSize[axis])) / 2,
      );
    const hasRoom = enlargement === 1 || !named.some(covers);
    if (hasRoom) named.push(card);
    card.node.classList.toggle("crowded", !hasRoom);
    card.node.setAttribute(
      "transform",
      `translate(${x} ${y}) scale(${enlargement}) translate(${-width / 2} ${-height / 2})`,
    );
    card.dot.setAttribute("d", hasRoom ? "" : `M${x} ${y}h0.01`);
  }
}
