// What the user has chosen. It lives in the address, so a reload keeps it.

export const view = {};
const UNDONE = ["findings", "pinned", "parameters"];
const TEXTS = ["card", "tab", "query", "aim"];
const earlier = [];
const later = [];
let lastGesture = null;

export function fromAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const settings = fields.getAll("set").map((text) => text.split("="));
  const numbers = settings.map(([name, value]) => [name, Number.parseFloat(value)]);
  return {
    findings: fields.getAll("g"),
    pinned: fields.has("pin") ? fields.getAll("pin").filter(Boolean) : null,
    parameters: Object.fromEntries(numbers.filter(([, value]) => Number.isFinite(value))),
    step: Math.max(Number.parseInt(fields.get("step"), 10) || 0, 0),
    best: fields.has("best"),
    ...Object.fromEntries(TEXTS.map((key) => [key, fields.get(key) ?? ""])),
  };
}

function writeAddress() {
  const fields = new URLSearchParams(view.findings.map((text) => ["g", text]));
  for (const text of view.pinned?.length === 0 ? [""] : (view.pinned ?? []))
    fields.append("pin", text);
  for (const setting of Object.entries(view.parameters)) fields.append("set", setting.join("="));
  if (view.best) fields.set("best", 1);
  for (const key of ["step", ...TEXTS]) if (view[key]) fields.set(key, view[key]);
  history.replaceState(null, "", `${location.search}${fields.size ? `#${fields}` : ""}`);
}

const differs = (key, changes) =>
  key in changes && JSON.stringify(changes[key]) !== JSON.stringify(view[key]);

const snapshot = () => Object.fromEntries(UNDONE.map((key) => [key, view[key]]));

/** The event tells which keys have changed. */
function apply(changes) {
  const keys = Object.keys(changes).filter((key) => differs(key, changes));
  if (!keys.length) return;
  Object.assign(view, changes);
  writeAddress();
  dispatchEvent(new CustomEvent("view", { detail: keys }));
}

/** Changes with the same `gesture`, such as one drag of a slider, are undone together. */
export function change(changes, gesture = null) {
  if (UNDONE.some((key) => differs(key, changes))) {
    if (!gesture || gesture !== lastGesture) earlier.push(snapshot());
    later.length = 0;
    lastGesture = gesture;
  }
  apply(changes);
}

function travel(from, to) {
  if (!from.length) return;
  to.push(snapshot());
  lastGesture = null;
  apply(from.pop());
}

export const undo = () => travel(earlier, later);
export const redo = () => travel(later, earlier);
export const canUndo = () => earlier.length > 0;
export const canRedo = () => later.length > 0;

Object.assign(view, fromAddress());
