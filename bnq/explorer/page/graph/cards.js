// One card: its size, which follows from its text, and its marks and bars.

import { svg } from "../dom.js";
import { BOLD, HEADING, PLAIN, ROW, spans, widest, widthOf, wrapped } from "./text.js";

const EDGE = 6; // between a card's frame and its lines
const INSET = 5; // between a line's end and its text
const LEADING = 5; // what a line's height adds to that of its text
const HISTOGRAM_LEADING = 2;
const BASELINE = 11; // of a row of text, from its top
const WIDEST_TEXT = 250;
const SIGN_WIDTH = 14;
const SHORTEST_WHISKER = 3; // A shorter one would look like a speck on the text.
// A number's card keeps room for what findings may bring, so that they seldom move the cards.
const HISTOGRAM_LINES = 14;
const USUAL_RANGE = "00000 to 000000";
const USUAL_NOTE = "std. deviation 0,000,000 EUR";
const MARKS = {
  observed: { badge: "observed", sign: "●" },
  decided: { badge: "decided", sign: "●" },
  set: { badge: "set", sign: "▶" },
  randomised: { badge: "random", sign: "▷" },
  weighted: { badge: "weighted", sign: "◐" },
  among: { badge: "limited", sign: "○" },
  limited: { badge: "limited", sign: "○" },
  excluded: { badge: "limited", sign: "✕" },
};
const CONFLICT = "⚠ conflict";

const shareWidth = () => widthOf(">99.9%", PLAIN) + 6;
const headHeight = (card) => ROW * card.titleRows.length + 13;
const leading = (card) => (card.hasHistogram ? HISTOGRAM_LEADING : LEADING);
const lineHeight = (card, line) => ROW * line.rows.length + leading(card);

/** Gives the card the size that its text needs. It never shrinks. True if it has grown. */
function grow(card) {
  card.titleRows = wrapped(card.title, WIDEST_TEXT, HEADING);
  for (const line of card.lines) line.rows = wrapped(line.text, WIDEST_TEXT, BOLD);
  const hasNotes = card.isNumeric || card.kind !== "chance";
  const labels = [...card.lines.flatMap((line) => line.rows), card.hasHistogram ? USUAL_RANGE : ""];
  const marginWidth = widthOf(card.hasIntervals ? "00.0–00.0" : "+100.0", PLAIN) + 4;
  const width = Math.max(
    widest(card.titleRows, HEADING) + widest([CONFLICT, "step 0000"], PLAIN) + 6,
    SIGN_WIDTH + widest(labels, BOLD) + marginWidth + shareWidth(),
    widest([...card.notes, hasNotes ? USUAL_NOTE : ""], PLAIN),
  );
  const linesHeight = Math.max(
    card.lines.reduce((sum, line) => sum + lineHeight(card, line), 0),
    card.hasHistogram ? HISTOGRAM_LINES * (ROW + HISTOGRAM_LEADING) : 0,
  );
  const noteRows = Math.max(card.notes.length, card.isNumeric ? 2 : Number(hasNotes));
  const notesHeight = noteRows ? ROW * noteRows + LEADING : 0;
  const needed = [width + 2 * (EDGE + INSET), headHeight(card) + linesHeight + notesHeight + EDGE];
  const hasGrown = needed.some((length, axis) => length > card.size[axis]);
  card.size = needed.map((length, axis) => Math.max(length, card.size[axis]));
  return hasGrown;
}

export function frame(kind, width, height, corner) {
  if (kind !== "utility")
    return svg("rect", { class: "frame", width, height, rx: kind === "chance" ? corner : 0 });
  const [right, bottom] = [width - corner, height - corner];
  const d = `M${corner} 0H${right}L${width} ${corner}V${bottom}L${right} ${height}H${corner}L0 ${bottom}V${corner}z`;
  return svg("path", { class: "frame", d });
}

function drawLine(card, line, place, top) {
  const [width, height] = [card.size[0] - 2 * EDGE, lineHeight(card, line) - 2];
  const y = BASELINE + leading(card) / 2;
  const text = (kind, x, ...content) => svg("text", { class: kind, x, y }, ...content);
  const parts = {
    bar: svg("rect", { class: "bar", height, rx: 3 }),
    prior: svg("path", { class: "prior" }),
    pin: svg("rect", { class: "pin", y: height - 3, height: 3 }),
    whisker: svg("path", { class: "whisker" }),
    sign: text("sign", INSET - 1),
    label: text("state", 0, ...spans(line.rows, INSET)),
    margin: text("margin", width - INSET - shareWidth()),
    share: text("share", width - INSET),
  };
  const attributes = {
    class: "line",
    id: `line-${card.number}-${place}`,
    role: "button",
    transform: `translate(${EDGE} ${top})`,
  };
  const track = svg("rect", { class: "track", width, height, rx: 3 });
  const element = svg("g", attributes, track, ...Object.values(parts));
  Object.assign(line, parts, { element, width, height });
  element.place = { card, line };
  return element;
}

function drawContent(card) {
  const [width, height] = card.size;
  const left = EDGE + INSET;
  const notesTop = height - 10 - ROW * (card.notes.length - 1);
  card.badge = svg("text", { class: "badge", x: width - left, y: 19 });
  card.element.replaceChildren(
    svg("title", {}, card.name),
    frame(card.kind, width, height, 10),
    svg("text", { class: "name", y: 19 }, ...spans(card.titleRows, left)),
    card.badge,
    ...card.notes.map((row, place) =>
      svg("text", { class: "note", x: left, y: notesTop + ROW * place }, row),
    ),
  );
  let top = headHeight(card);
  for (const [place, line] of card.lines.entries()) {
    card.element.append(drawLine(card, line, place, top));
    top += lineHeight(card, line);
  }
}

export function measureCard(card) {
  Object.assign(card, { size: [0, 0], centre: [0, 0], notes: [] });
  grow(card);
}

export function drawCard(card) {
  const attributes = { class: `card ${card.kind}`, id: `card-${card.number}`, role: "group" };
  card.element = svg("g", attributes);
  card.element.place = { card };
  drawContent(card);
  return card.element;
}

/** The notes, and the rows of a histogram, follow the posterior. True if the card has grown. */
export function updateContent(card, histogram, notes) {
  const rows = notes.flatMap((note) => wrapped(note, WIDEST_TEXT, PLAIN));
  const lines = histogram ?? card.lines;
  const content = (...parts) => JSON.stringify(parts, ["text", "is"]);
  if (content(lines, rows) === content(card.lines, card.notes)) return false;
  Object.assign(card, { lines, notes: rows });
  const hasGrown = grow(card);
  drawContent(card);
  return hasGrown;
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function update(element, name, text) {
  if ((element.getAttribute(name) ?? "") !== text) element.setAttribute(name, text);
}

function badgeOf(card, findings, otherSteps) {
  if (findings.length) return MARKS[findings.at(-1).mode].badge;
  if (otherSteps.length === 1) return `step ${otherSteps[0]}`;
  if (otherSteps.length) return `${otherSteps.length} steps`;
  return card.kind === "chance" ? "" : card.kind;
}

/** `findings` are about the step that is shown, and `otherSteps` are those of any others. */
export function markCard(card, findings, otherSteps, isInConflict) {
  write(card.badge, isInConflict ? CONFLICT : badgeOf(card, findings, otherSteps));
  for (const { classList } of [card.element, card.node, card.dot]) {
    classList.toggle("known", findings.length > 0);
    classList.toggle("elsewhere", otherSteps.length > 0);
    classList.toggle("conflict", isInConflict);
  }
  for (const line of card.lines) {
    const finding = findings.findLast(({ lines }) => lines.includes(line.is));
    const sign = line.isBest ? "★" : (MARKS[finding?.mode]?.sign ?? "");
    write(line.sign, sign);
    update(line.label, "transform", sign && `translate(${SIGN_WIDTH - 1})`);
    update(line.element, "aria-pressed", String(Boolean(finding)));
    line.element.classList.toggle("best", Boolean(line.isBest));
  }
}

export function paintCard(card, bars) {
  for (const [place, line] of card.lines.entries()) {
    const ofLine = (rows) => rows?.[card.number]?.[place];
    const end = (share) => ((share ?? 0) * line.width).toFixed(1);
    const prior = ofLine(bars.priors);
    const [low, high, range] = ofLine(bars.whiskers) ?? [];
    const isVisible = (high - low) * line.width >= SHORTEST_WHISKER;
    const y = line.height - 2.5;
    update(line.bar, "width", end(ofLine(bars.chances)));
    update(line.pin, "width", end(ofLine(bars.pinned)));
    update(line.prior, "d", prior >= 0 ? `M${end(prior)} 3.5l3.5-5h-7z` : "");
    update(line.whisker, "d", isVisible ? `M${end(low)} ${y}v4m0-2H${end(high)}m0 2v-4` : "");
    write(line.share, ofLine(bars.texts) ?? "");
    write(line.margin, (bars.changes ? ofLine(bars.changes) : range) ?? "");
    line.margin.classList.toggle("change", Boolean(bars.changes));
    line.isBest = bars.best?.[card.number] === place;
  }
}
