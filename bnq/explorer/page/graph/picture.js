// The cards as an SVG file that needs no style sheet.

import { byId, html, svg } from "../dom.js";
import { PLAIN, ROW, widest, wrapped } from "./text.js";
import { cardBounds } from "./viewport.js";

const LOOKS = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "stroke-opacity",
  "paint-order",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
];
const MARGIN = 20;
const NARROWEST_CAPTION = 480;

/** A copy that has the looks of the original as attributes. */
function styledCopy(original) {
  const copy = original.cloneNode(true);
  const shapes = (root) => root.querySelectorAll("rect, path, text");
  const copies = shapes(copy);
  for (const [number, shape] of shapes(original).entries()) {
    const style = getComputedStyle(shape);
    for (const look of LOOKS) copies[number].setAttribute(look, style.getPropertyValue(look));
  }
  return copy;
}

/** The `caption` has lines to go under the graph, such as the error of an estimate. */
export function savePicture(name, caption) {
  const { color, backgroundColor, fontFamily } = getComputedStyle(byId("graph"));
  const [left, top, graphWidth, graphHeight] = cardBounds();
  const room = Math.max(graphWidth, NARROWEST_CAPTION);
  const rows = caption.flatMap((text) => wrapped(text, room, PLAIN));
  const looks = { fill: color, "font-family": fontFamily, "font-size": PLAIN };
  const lines = rows.map((row, place) =>
    svg("text", { x: left, y: top + graphHeight + 8 + ROW * (place + 1), ...looks }, row),
  );
  const [x, y] = [left - MARGIN, top - MARGIN];
  const width = Math.max(graphWidth, widest(rows, PLAIN)) + 2 * MARGIN;
  const height = graphHeight + ROW * rows.length + 2 * MARGIN;
  const picture = svg(
    "svg",
    { viewBox: [x, y, width, height].join(" "), width, height },
    svg("rect", { x, y, width, height, fill: backgroundColor }),
    styledCopy(byId("heads")),
    styledCopy(byId("cards")),
    ...lines,
  );
  const file = new Blob([new XMLSerializer().serializeToString(picture)], {
    type: "image/svg+xml",
  });
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${name.replace(/\..*/, "")}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
