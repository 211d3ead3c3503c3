// Faults and remarks. They stand beside the graph, so that they never hide a card.

import { button, byId, html } from "./dom.js";

const texts = new Map();

/** Each topic has one notice, which "" removes. One that was closed stays so until it changes. */
export function notify(topic, text, kind = "remark") {
  if (text === (texts.get(topic) ?? "")) return;
  texts.set(topic, text);
  byId(topic)?.remove();
  if (!text) return;
  const closer = button("×", () => notice.remove(), { "aria-label": "Close" });
  const role = kind === "fault" ? "alert" : "status";
  const notice = html("div", { id: topic, class: kind, role }, html("span", {}, text), closer);
  byId("notices").prepend(notice);
  if (kind === "fault") notice.scrollIntoView({ block: "nearest" });
}
