// Tables, event tabs, the view of one condition and the theme. Users' text is only ever set as text.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector, within = document) => within.querySelector(selector);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const pill = (word) => (word ? make("span", `pill ${word.replace("?", " unsure")}`, word) : "");

// Theme. A browser may refuse storage to a page that is opened from a file.

function remembered(theme) {
  try {
    if (theme) localStorage.setItem("rundelta-theme", theme);
    return localStorage.getItem("rundelta-theme");
  } catch {
    return theme;
  }
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = remembered(dark ? "light" : "dark");
}

// Tables. A row is { texts, tags, element() }.

const collator = new Intl.Collator("en", { numeric: true });
const leadingNumber = (text) => parseFloat(text.replace("−", "-").replace(/[,<]/g, ""));

function sorted(rows, column, isNumber, sign) {
  const blank = (row) => ["", "–"].includes(row.texts[column]);
  const filled = rows.filter((row) => !blank(row));
  const numeric = isNumber || filled.every((row) => !isNaN(row.texts[column]));
  const compare = numeric ? (a, b) => leadingNumber(a) - leadingNumber(b) : collator.compare;
  filled.sort((a, b) => sign * compare(a.texts[column], b.texts[column]));
  return [...filled, ...rows.filter(blank)];
}

class Table {
  constructor(card) {
    this.card = card;
    this.page = this.limit = Number(card.dataset.page);
    this.headings = all("th", card);
    for (const heading of this.headings) heading.addEventListener("click", () => this.sortBy(heading));
    one(".tools", card).addEventListener("input", () => this.draw(this.page));
    one(".more", card).addEventListener("click", () => this.draw(this.limit + 100));
    one("tbody", card).addEventListener("click", ({ target }) => {
      if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
    });
    this.show(
      all("tbody tr", card).map((row) => ({
        texts: [...row.cells].map((cell) => cell.textContent.trim()),
        tags: [row.dataset.tags],
        element: () => row,
      })),
    );
  }

  show(rows) {
    this.rows = rows;
    this.draw(this.page);
  }

  sortBy(heading) {
    const next = heading.getAttribute("aria-sort") === "ascending" ? "descending" : "ascending";
    for (const other of this.headings) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", next);
    this.draw(this.page);
  }

  matching() {
    const words = one("input", this.card).value.toLowerCase().split(/\s+/);
    const tag = one("select", this.card)?.value;
    return this.rows.filter((row) => {
      const text = row.texts.join(" ").toLowerCase();
      return (!tag || row.tags.includes(tag)) && words.every((word) => text.includes(word));
    });
  }

  draw(limit) {
    let rows = this.matching();
    const heading = one("th[aria-sort]", this.card);
    if (heading) {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
      rows = sorted(rows, heading.cellIndex, heading.matches(".number"), sign);
    }
    this.limit = limit;
    const shown = rows.length <= limit + 3 ? rows : rows.slice(0, limit); // a few more beat a button
    one("tbody", this.card).replaceChildren(...shown.map((row) => row.element()));
    const count = `${shown.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
    one("output", this.card).textContent = rows.length ? count : "No match";
    one(".more", this.card).hidden = shown.length === rows.length;
  }
}

// A comparison.

function readEvents(data) {
  return data.events.map(({ name, cells }) => ({
    name,
    cells: cells.map(([place, ...values]) => {
      const [hash, ...labels] = data.conditions[place];
      const fields = Object.fromEntries(data.fields.map((field, index) => [field, values[index]]));
      return { ...fields, hash, event: name, labels: labels.length ? labels : ["all episodes"] };
    }),
  }));
}

function conditionRow(cell) {
  const numbers = [cell.before, cell.after, cell.change, cell.interval, cell.q];
  const label = (text) => {
    const link = Object.assign(make("a", "", text), { href: `#condition=${cell.hash}`, title: text });
    return make("td", "label", link);
  };
  return {
    texts: [...cell.labels, ...numbers, cell.verdict],
    tags: [cell.verdict ? "flagged" : "unflagged", cell.blind && "blind"],
    element: () =>
      make("tr", "", ...cell.labels.map(label), ...numbers.map((text) => make("td", "number", text)), make("td", "", pill(cell.verdict))),
  };
}

function cellCard(cell, event) {
  const card = one("#cell").content.firstElementChild.cloneNode(true);
  for (const slot of all("[data-field]", card)) slot.append(cell[slot.dataset.field] || "–");
  for (const bar of all("[data-share]", card)) bar.style.width = cell[bar.dataset.share];
  one("[data-field=verdict]", card).replaceChildren(pill(cell.verdict) || make("span", "pill plain", "not flagged"));
  if (cell.verdict) one(".figure", card).classList.add(cell.verdict.replace("?", ""));
  const curve = document.getElementById(`curve-${cell.hash}-${event}`);
  if (curve) card.append(curve.content.cloneNode(true));
  return card;
}

function showCondition(axes, cells) {
  const view = one("#condition");
  const { hash, labels } = cells[0];
  one("[data-field=hash]", view).textContent = hash;
  one("h1", view).textContent = labels.join(" · ");
  one(".chips", view).replaceChildren(...axes.map((axis, place) => make("span", "", `${axis} `, make("b", "", labels[place]))));
  one(".cells", view).replaceChildren(...cells.map(cellCard));
  one("h1", view).focus();
}

function startComparison(data, table) {
  const events = readEvents(data);
  const tabs = all("button.event");
  const choose = (chosen) => {
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen));
    for (const panel of all("[data-event]")) panel.hidden = Number(panel.dataset.event) !== chosen;
    table.show(events[chosen].cells.map(conditionRow));
  };
  tabs.forEach((tab, index) => tab.addEventListener("click", () => choose(index)));
  choose(0);

  const known = new Set(data.conditions.map(([hash]) => hash));
  for (const mark of all("[data-condition]").filter((mark) => known.has(mark.dataset.condition))) {
    mark.classList.add("linked");
    mark.addEventListener("click", () => (location.hash = `condition=${mark.dataset.condition}`));
  }

  let place = 0; // where the reader was in the comparison
  const route = () => {
    const hash = location.hash.replace("#condition=", "");
    const [open, wasOpen] = [known.has(hash), one("#comparison").hidden];
    if (!wasOpen) place = scrollY;
    one("#comparison").hidden = open;
    one("#condition").hidden = !open;
    if (open) showCondition(data.axes, events.map(({ cells }) => cells.find((cell) => cell.hash === hash)));
    if (open || wasOpen) scrollTo(0, open ? 0 : place);
  };
  addEventListener("hashchange", route);
  route();
}

if (remembered()) document.documentElement.dataset.theme = remembered();

addEventListener("DOMContentLoaded", () => {
  one(".theme").addEventListener("click", switchTheme);
  const tables = new Map(all("[data-table]").map((card) => [card.dataset.table, new Table(card)]));
  if (one("#data")) startComparison(JSON.parse(one("#data").textContent), tables.get("conditions"));
});
