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

// The address holds what the reader chose, as in #runs.find=nightly&runs.sort=-3, so that Back and links restore it.

const address = () => new URLSearchParams(location.hash.slice(1));

function addressWith(changes) {
  const state = address();
  for (const [key, value] of Object.entries(changes)) value ? state.set(key, value) : state.delete(key);
  return `#${state}`;
}

function choose(changes) {
  history.replaceState(null, "", location.href.split("#")[0] + addressWith(changes));
  dispatchEvent(new Event("hashchange"));
}

// Sorting. Numbers, and ranges such as "under 0.25" and "0.25 to 0.4", go by value and before any text.

const collator = new Intl.Collator("en", { numeric: true });
const plain = (text) => text.toLowerCase().replaceAll("−", "-").replace(/\s+/g, " ").trim();
const amount = (text) => parseFloat(plain(text).replace("∞", "Infinity").replace(/[,<]/g, ""));

function position(text) {
  const [, under, edge] = text.match(/^(under )?(\S+)(?: to \S+| and up)?$/) ?? [];
  return isNaN(edge) ? NaN : under ? -Infinity : Number(edge);
}

function sorted(rows, column, isNumber, sign) {
  const blank = (row) => ["", "–"].includes(row.texts[column]);
  const filled = rows.filter((row) => !blank(row));
  const keyed = filled.map((row) => [(isNumber ? amount : position)(row.texts[column]), row.texts[column], row]);
  keyed.sort(([x, a], [y, b]) => sign * (isNaN(x) - isNaN(y) || x - y || collator.compare(a, b)));
  return [...keyed.map(([, , row]) => row), ...rows.filter(blank)];
}

// Filtering. A row is { names, texts, word, change, tags, element() }: `names` answer to the table's `keys`.

const escaped = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

// A number matches only a whole number, so that 0 finds neither 10 nor 0.5.
function holds(term) {
  const whole = new RegExp(`(?<![\\d.]|^-)${escaped(term)}(?!\\.?\\d)`);
  return isNaN(term) ? (text) => text.includes(term) : (text) => whole.test(text);
}

function matching(rows, keys, typed) {
  const query = plain(typed);
  if (!query) return rows;
  for (const row of rows) row.plain ??= row.names.map(plain);
  const named = rows.filter((row) => row.plain.join(" · ") === query);
  if (named.length) return named;

  // `task=a b`, `task is a b` and `task a b` name one value if there is such a value; else each word counts alone.
  const key = `(${[...keys].sort((a, b) => b.length - a.length).map(escaped).join("|")})(?: ?= ?| is | )`;
  const inColumn = (name, value) => {
    const column = keys.indexOf(name);
    const exact = (row) => row.plain[column] === value;
    return { exact: rows.some(exact) && exact, column };
  };
  const byWord = ([, name, term]) => {
    const test = holds(term);
    if (name) {
      const { exact, column } = inColumn(name, term);
      return exact || ((row) => test(row.plain[column]));
    }
    if (term === "-" || term === "+") return (row) => plain(row.change ?? "").startsWith(term);
    const isChange = (row) => /^[-+]/.test(term) && amount(row.change ?? "") === Number(term);
    return (row) => row.plain.some(test) || test(row.word ?? "") || isChange(row);
  };
  const tests = query.split(new RegExp(` · | (?=${key.replace("(", "(?:")})`)).flatMap((part) => {
    const [, name, value] = part.match(new RegExp(`^${key}(.+)`)) ?? [];
    return (name && inColumn(name, value).exact) || [...part.matchAll(new RegExp(`(?:^${key})?(\\S+)`, "g"))].map(byWord);
  });
  return rows.filter((row) => tests.every((test) => test(row)));
}

const MOST_PRINTED = 500;
const count = (number) => number.toLocaleString("en");

class Table {
  // Without `rows`, they are those in the page, and each is named by its cells that hold no number.
  constructor(card, rows, keys) {
    this.card = card;
    this.name = card.dataset.table;
    this.headings = all("th", card);
    this.controls = all("[data-key]", card);
    const naming = (cells) => cells.filter((cell) => !cell.matches(".number")).map((cell) => cell.textContent.trim());
    this.keys = (keys ?? naming(this.headings)).map(plain);
    this.rows = rows ?? all("tbody tr", card).map((row) => ({
      names: naming([...row.cells]),
      texts: [...row.cells].map((cell) => cell.textContent.trim()),
      change: one(".change", row)?.textContent,
      tags: (row.dataset.tags ?? "").split(","),
      element: () => row,
    }));
    for (const heading of this.headings) {
      const place = heading.cellIndex + 1;
      heading.addEventListener("click", () => this.set("sort", Number(this.get("sort")) === place ? -place : place));
    }
    for (const control of this.controls) control.addEventListener("input", () => this.set(control.dataset.key, control.value));
    one(".more", card).addEventListener("click", () => this.draw(this.limit + 100));
    one("tbody", card).addEventListener("click", ({ target }) => {
      if (!target.closest("a") && getSelection().isCollapsed) target.closest("tr")?.querySelector("a")?.click();
    });
    addEventListener("hashchange", () => this.follow());
    addEventListener("beforeprint", () => this.draw(Math.max(this.limit, MOST_PRINTED), false));
    addEventListener("afterprint", () => this.draw(this.limit));
    this.follow();
  }

  get = (key) => address().get(`${this.name}.${key}`) ?? "";
  set = (key, value) => choose({ [`${this.name}.${key}`]: value });

  follow() {
    const state = JSON.stringify(["sort", ...this.controls.map(({ dataset }) => dataset.key)].map(this.get));
    if (state === this.state) return;
    this.state = state;
    for (const control of this.controls) {
      const value = this.get(control.dataset.key);
      if (control.value !== value) control.value = value;
      if (control.selectedIndex < 0) control.selectedIndex = 0;
    }
    this.draw(Number(this.card.dataset.page));
  }

  draw(limit, stays = true) {
    const [find, ...menus] = this.controls;
    const chosen = menus.filter((menu) => menu.value);
    let rows = matching(this.rows, this.keys, find.value);
    for (const { value } of chosen) rows = rows.filter((row) => row.tags.includes(value));
    const sort = Number(this.get("sort"));
    for (const heading of this.headings) {
      heading.removeAttribute("aria-sort");
      if (heading.cellIndex + 1 !== Math.abs(sort)) continue;
      heading.setAttribute("aria-sort", sort > 0 ? "ascending" : "descending");
      rows = sorted(rows, heading.cellIndex, heading.matches(".number"), Math.sign(sort));
    }
    if (stays) this.limit = limit;
    const shown = rows.length <= limit + 3 ? rows : rows.slice(0, limit); // a few more beat a button
    one("tbody", this.card).replaceChildren(...shown.map((row) => row.element()));
    const filters = [find.value.trim(), ...chosen.map((menu) => menu.selectedOptions[0].text)].filter(Boolean);
    one("output", this.card).replaceChildren(
      rows.length ? `${count(shown.length)} of ${count(rows.length)}` : "No match",
      make("span", "on-paper", filters.length ? `, filtered from ${count(this.rows.length)} by: ${filters.join(", ")}` : ""),
    );
    one(".more", this.card).hidden = shown.length === rows.length;
    this.card.classList.toggle("filtered", filters.length > 0);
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
    names: cell.labels,
    word: cell.verdict,
    change: cell.change,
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
  const pick = (chosen) => {
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === chosen));
    for (const panel of all("[data-event]")) panel.hidden = Number(panel.dataset.event) !== chosen;
    table.rows = events[chosen].cells.map(conditionRow);
    table.draw(15);
  };
  tabs.forEach((tab, index) => tab.addEventListener("click", () => pick(index)));
  pick(0);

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
