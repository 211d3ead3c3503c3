// What the user has chosen. It lives in the address, so a reload keeps it.

export const view = {};
const earlier = [];

export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  view.findings = fields.getAll("g");
  view.pinned = fields.has("pin") ? fields.getAll("pin").filter(Boolean) : null;
  view.step = Math.max(Number.parseInt(fields.get("step"), 10) || 0, 0);
  view.best = fields.has("best");
}

export function change(changes, remember = true) {
  if (changes.findings && remember) earlier.push(view.findings);
  Object.assign(view, changes);
  const fields = new URLSearchParams(view.findings.map((text) => ["g", text]));
  for (const text of view.pinned?.length === 0 ? [""] : (view.pinned ?? []))
    fields.append("pin", text);
  if (view.step) fields.set("step", view.step);
  if (view.best) fields.set("best", 1);
  history.replaceState(null, "", `${location.search}${fields.size ? `#${fields}` : ""}`);
  dispatchEvent(new CustomEvent("view", { detail: changes }));
}

export const canUndo = () => earlier.length > 0;

export function undo() {
  if (canUndo()) change({ findings: earlier.pop() }, false);
}
