// Measuring and wrapping text, so that a box can be made to hold all of it.

import { svg } from "../dom.js";

// These agree with graph.css.
export const PLAIN = "12px";
export const BOLD = "600 12px";
export const HEADING = "600 13px";
export const ROW = 15;

const ruler = document.createElement("canvas").getContext("2d");
const widths = new Map();

export function widthOf(text, font) {
  const key = `${font} ${text}`;
  if (!widths.has(key)) {
    ruler.font = `${font} system-ui, sans-serif`;
    widths.set(key, Math.ceil(ruler.measureText(text).width));
  }
  return widths.get(key);
}

export const widest = (rows, font) => Math.max(0, ...rows.map((row) => widthOf(row, font)));

/** Rows break between words. Only a word that is wider than a whole row is broken itself. */
export function wrapped(text, room, font) {
  if (widthOf(text, font) <= room) return [text];
  const words = text.split(/(?<=[\s_/])|(?<=\p{L}[-.])|(?<=\p{Ll})(?=\p{Lu})/u);
  const rows = [""];
  for (const piece of words.flatMap((word) => (widthOf(word, font) > room ? [...word] : [word]))) {
    if (widthOf((rows.at(-1) + piece).trimEnd(), font) > room) rows.push(piece);
    else rows[rows.length - 1] += piece;
  }
  return rows;
}

/** For a text element whose first row lies at its own `y`. */
export const spans = (rows, x) =>
  rows.map((row, place) => svg("tspan", { x, dy: place ? ROW : 0 }, row));
