// The side panel: pages about the chosen card, a query or the decisions.

import { ask, drop } from "./api.js";
import { button, byId, copy, html, show } from "./dom.js";
import { chosenCard } from "./graph/scene.js";
import { change, view } from "./view.js";

const TITLES = {
  belief: "Belief",
  why: "Why",
  rank: "Observe next",
  table: "Table",
  query: "Query",
  decide: "Decisions",
};
const HINT = "Click a name to see its table, why it moved, and what to observe next.";
const LONGEST_UNBROKEN = 20; // characters in a cell
const blocks = byId("blocks");
let canDecide = false;
let graphCommand = "";
let pageCommand = null; // while no page is open

function bar({ start, end }) {
  const fill = html("i");
  Object.assign(fill.style, { marginLeft: `${100 * start}%`, width: `${100 * (end - start)}%` });
  return html("div", {}, fill);
}

function table({ titles, kinds, rows, more }) {
  const cell = (tag, content, column) => {
    const element = html(tag, { class: kinds[column], "data-title": titles[column].trim() });
    if (content) element.append(typeof content === "string" ? content : bar(content));
    element.classList.toggle("short", content.length <= LONGEST_UNBROKEN);
    return element;
  };
  const row = (tag, contents) => {
    const cells = contents.map((content, column) => cell(tag, content, column));
    // A text that ends its row may use the empty columns after it.
    const last = contents.findLastIndex(Boolean);
    if (tag === "td" && kinds[last] === "text")
      cells[last].colSpan += cells.splice(last + 1).length;
    return html("tr", {}, ...cells);
  };
  const head = titles.some(Boolean) ? [row("th", titles)] : [];
  const element = html("table", {}, ...head, ...rows.map((contents) => row("td", contents)));
  return html("div", {}, element, more ? `… and ${more} more rows` : "");
}

function block(content) {
  if (content.kind === "table") return table(content);
  if (content.kind === "note") return html("p", {}, content.text);
  return html("h3", {}, content.title, html("small", {}, content.details));
}

/** No number is ever hidden. A wide table drops its bars, and then wraps each row on its own. */
function fitTables() {
  for (const element of blocks.querySelectorAll("table")) {
    for (const form of ["", "tight", "stacked"]) {
      element.className = form;
      if (element.offsetWidth <= blocks.clientWidth) break;
    }
  }
}

function offeredTabs(card) {
  const tabs = [];
  if (card) tabs.push("belief", ...(card.kind === "chance" ? ["why", "rank"] : []), "table");
  if (view.query) tabs.push("query");
  if (canDecide) tabs.push("decide");
  return tabs;
}

export const isAboutCard = (tab) => !["query", "decide"].includes(tab);

function showHeading(card, tab, tabs) {
  const hadFocus = byId("tabs").contains(document.activeElement);
  const tabButton = (key) =>
    button(TITLES[key], () => change({ tab: key }), { "aria-pressed": key === tab });
  byId("tabs").replaceChildren(...tabs.map(tabButton));
  if (hadFocus) byId("tabs").querySelector("[aria-pressed=true]")?.focus();
  const subject = isAboutCard(tab) ? card : null;
  const name = subject && subject.variable !== subject.title && html("small", {}, subject.variable);
  show(byId("subject"), subject?.title ?? TITLES[tab], name);
  show(byId("description"), subject?.description);
  byId("number").hidden = !subject?.isNumeric;
  if (tab !== "why") byId("aims").hidden = true;
}

/** That of the open page, or else that of the bars. */
const command = () => pageCommand ?? graphCommand;

function showCommand() {
  byId("copy").disabled = !command();
  byId("copy").title = command() || "No command shows this.";
}

export function offerCommand(text) {
  graphCommand = text;
  showCommand();
}

export function offerDecisions(hasDecisions) {
  canDecide = hasDecisions;
}

/** Dims a page that is out of date, until it is opened again. */
export function holdPanel() {
  drop("page");
  blocks.ariaBusy = true;
  graphCommand = "";
  pageCommand &&= "";
  showCommand();
}

function showPage({ error, aim, aims = [], ...page }) {
  byId("aims").hidden = !aims.length;
  byId("aim").replaceChildren(...aims.map((text) => new Option(text, text, false, text === aim)));
  if (error) return blocks.replaceChildren(html("pre", { class: "fault" }, error));
  blocks.replaceChildren(...page.blocks.map(block));
  fitTables();
  if (!page.command) return;
  const attributes = { class: "command", title: "Copy" };
  const copier = button(page.command, () => copy(page.command, copier), attributes);
  blocks.append(copier);
}

export async function openPanel() {
  const card = chosenCard();
  const tabs = offeredTabs(card);
  const tab = tabs.includes(view.tab) ? view.tab : tabs.find((key) => key !== "query");
  showHeading(card, tab, tabs);
  drop("page");
  blocks.ariaBusy = Boolean(tab);
  pageCommand = tab ? "" : null;
  showCommand();
  if (!tab) return blocks.replaceChildren(html("p", { class: "faint" }, HINT));
  const subject = tab === "query" ? view.query : card?.name;
  const reply = await ask("page", { ...view, tab, subject });
  if (!reply) return;
  showPage(reply);
  pageCommand = reply.command ?? "";
  showCommand();
  blocks.ariaBusy = false;
}

addEventListener("resize", fitTables);
byId("aim").addEventListener("change", (event) => change({ aim: event.target.value }));
byId("copy").addEventListener("click", () => copy(command(), byId("copy")));
