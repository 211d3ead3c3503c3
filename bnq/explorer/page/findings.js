// The list of findings. The server knows what each one means, so every edit goes through it.

import { ask, whileBusy } from "./api.js";
import { button, byId, html, show } from "./dom.js";
import { change, view } from "./view.js";

let lastEdit = Promise.resolve();

/** Each edit waits for those before it, so that quick clicks build on one another. */
export function inTurn(action) {
  lastEdit = whileBusy(lastEdit.then(action, action));
  return lastEdit;
}

/** Takes a typed `text`, a clicked `line` with its text, or what is `removed`. True if it worked. */
export const edit = (fields) =>
  inTurn(async () => {
    const reply = await ask("edit", { ...view, ...fields });
    if (!reply) return false;
    show(byId("entry-error"), reply.error);
    if (reply.query) change({ query: reply.query, tab: "query" });
    if (reply.findings) change({ findings: reply.findings });
    return !reply.error;
  });

function chip({ text, shown, fault }, conflict) {
  const isInConflict = conflict.includes(text);
  const label = html("span", {}, isInConflict ? "⚠ " : "", shown);
  const cross = button("×", () => edit({ removed: text }), { "aria-label": `Remove ${shown}` });
  const item = html("li", { title: fault }, label, cross);
  item.classList.toggle("conflict", isInConflict);
  item.classList.toggle("aside", Boolean(fault));
  return item;
}

export function listFindings({ findings, pinned }, conflict) {
  const list = byId("findings");
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...findings.map((finding) => chip(finding, conflict)));
  if (hadFocus) (list.querySelector("button") ?? byId("entry").text).focus();
  show(byId("pinned"), view.pinned && `Compared with: ${pinned.join(", ") || "no findings"}`);
}
