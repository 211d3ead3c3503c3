// The graph as an SVG file that needs no style sheet.

import { byId, html, svg } from "./dom.js";

const LOOKS = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
];

export function savePicture(name) {
  const graph = byId("graph");
  const classes = graph.getAttribute("class");
  graph.setAttribute("class", "");
  const copy = graph.cloneNode(true);
  const shapes = (root) => root.querySelectorAll("rect, path, text");
  const copies = shapes(copy);
  for (const [number, original] of shapes(graph).entries()) {
    const style = getComputedStyle(original);
    for (const look of LOOKS) copies[number].setAttribute(look, style.getPropertyValue(look));
  }
  const box = byId("world").getBBox();
  graph.setAttribute("class", classes);
  const [x, y, width, height] = [box.x - 16, box.y - 16, box.width + 32, box.height + 32];
  copy.querySelector("#world").removeAttribute("transform");
  const paper = svg("rect", { x, y, width, height, fill: getComputedStyle(graph).backgroundColor });
  const picture = svg(
    "svg",
    { viewBox: [x, y, width, height].join(" "), width, height },
    paper,
    ...copy.children,
  );
  const file = new Blob([new XMLSerializer().serializeToString(picture)], {
    type: "image/svg+xml",
  });
  const href = URL.createObjectURL(file);
  html("a", { href, download: `${name.replace(/\..*/, "")}.svg` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
