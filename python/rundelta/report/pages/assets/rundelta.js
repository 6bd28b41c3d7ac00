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

// A long value is held with "…" for what was cut from it.
const same = (held, typed) =>
  held === typed || (held.includes("…") && new RegExp(`^${held.split("…").map(escaped).join(".*")}$`).test(typed));

function matching(rows, keys, typed) {
  const query = plain(typed);
  if (!query) return rows;
  for (const row of rows) row.plain ??= row.names.map(plain);
  const named = rows.filter((row) => same(row.plain.join(" · "), query));
  if (named.length) return named;

  // `task=a b`, `task is a b` and `task a b` name one value if there is such a value; else each word counts alone.
  const key = `(${[...keys].sort((a, b) => b.length - a.length).map(escaped).join("|")})(?: ?= ?| is | )`;
  const inColumn = (name, value) => {
    const column = keys.indexOf(name);
    const exact = (row) => same(row.plain[column], value);
    return { exact: rows.some(exact) && exact, column };
  };
  const byWord = ([, name, term]) => {
    const test = holds(term);
    if (name) {
      const { exact, column } = inColumn(name, term);
      return exact || ((row) => test(row.plain[column]));
    }
    if (["is", "has", "and"].includes(term)) return () => true;
    if (term === "-" || term === "+") return (row) => plain(row.change ?? "").startsWith(term);
    const isChange = (row) => /^[-+]/.test(term) && amount(row.change ?? "") === Number(term);
    return (row) => row.plain.some(test) || test(row.word ?? "") || isChange(row);
  };
  const tests = query.split(new RegExp(` · | (?=${key.replace("(", "(?:")})`)).flatMap((part) => {
    const [, name, value] = part.match(new RegExp(`^${key}(.+)`)) ?? [];
    return (name && inColumn(name, value).exact) || [...part.matchAll(new RegExp(`(?:^${key})?([^\\s=]+)`, "g"))].map(byWord);
  });
  return rows.filter((row) => tests.every((test) => test(row)));
}

const MOST_PRINTED = 200;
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
  const conditions = data.conditions.map(([hash, labels, endings, rest]) => {
    return { hash, labels, endings, errored: endings.slice(-2), command: data.command + rest };
  });
  return data.events.map(({ name, unit, cells }) =>
    cells.map(([place, ...values]) => {
      const fields = Object.fromEntries(data.fields.map((field, index) => [field, values[index]]));
      return { ...fields, ...conditions[place], event: name, isNumber: unit === "number" };
    }),
  );
}

const numberCell = (text, place) => make("td", place === 2 ? "number change" : "number", text);

function conditionRow(cell, merged) {
  const labels = merged ? [cell.labels.join(" · ")] : cell.labels;
  const numbers = [cell.before, cell.after, cell.change, ...(cell.isNumber ? [cell.percent] : []), cell.interval, cell.q];
  const errors = cell.errored.some(Boolean) ? `errored ${cell.errored.map(count).join(" → ")}` : "";
  const label = (text) => make("td", "label", Object.assign(make("a", "", text), { href: `#condition=${cell.hash}` }));
  const last = () => make("td", "", pill(cell.verdict), ...(errors ? [" ", make("span", "pill doubt", errors)] : []));
  const way = { "+": "rose", "−": "fell" }[cell.change[0]];
  return {
    names: cell.labels,
    word: cell.verdict,
    change: cell.change,
    texts: [...labels, ...numbers, cell.verdict],
    tags: [cell.verdict ? "flagged" : "unflagged", way, cell.blind && "blind", errors && "errored"],
    element: () => make("tr", "", ...labels.map(label), ...numbers.map(numberCell), last()),
  };
}

function cellCard(cell, event) {
  const card = one("#cell").content.firstElementChild.cloneNode(true);
  const estimate = `${cell.countBefore}${cell.countAfter}`.includes("estimate");
  const fields = { ...cell, estimate, points: !cell.isNumber, unsure: cell.verdict.endsWith("?"), noun: cell.isNumber ? cell.percent || " " : "points" };
  for (const part of all("[data-when]", card)) if (!fields[part.dataset.when]) part.remove();
  for (const slot of all("[data-field]", card)) slot.append(fields[slot.dataset.field] || "–");
  const ends = [cell.before, cell.after].map(amount);
  const whole = cell.isNumber ? Math.max(...ends) : 100;
  for (const bar of all("[data-share]", card)) {
    bar.style.width = `${(100 * amount(cell[bar.dataset.share])) / whole}%`;
    if (ends.some((end) => end < 0)) bar.parentElement.style.visibility = "hidden"; // a bar starts at zero
  }
  one("[data-field=verdict]", card).replaceChildren(pill(cell.verdict) || make("span", "pill plain", "not flagged"));
  if (cell.verdict) one(".figure", card).classList.add(cell.verdict.replace("?", ""));
  const curve = document.getElementById(`curve-${cell.hash}-${event}`);
  if (curve) card.append(curve.content.cloneNode(true));
  return card;
}

function showEndings(outcomes, { endings, errored }) {
  const totals = [0, 1].map((side) => endings.reduce((sum, n, place) => sum + (place % 2 === side) * n, 0));
  const row = (name, before, after) => {
    const change = after === before ? "0" : `${after > before ? "+" : "−"}${count(Math.abs(after - before))}`;
    return make("tr", "", make("td", "label", name), ...[count(before), count(after), change].map(numberCell));
  };
  const rows = outcomes.map((name, place) => [name, ...endings.slice(2 * place, 2 * place + 2)]);
  const seen = rows.filter(([, before, after]) => before || after);
  one("#endings tbody").replaceChildren(...[...seen, ["all episodes", ...totals]].map((values) => row(...values)));
  const [before, after] = errored.map((n, side) => `${count(n)} of ${count(totals[side])}`);
  one("#errors").textContent = `${after} episodes errored after the change, and ${before} before. They have no outcome, so a rate over the others can look healthier than it is.`;
  one("#errors").hidden = !errored.some(Boolean);
}

function showCondition(data, hash, cells, leftOut) {
  const [cell] = cells;
  const [name, why] = leftOut.get(hash) ?? [];
  one("#hash").textContent = hash;
  one("#condition h1").textContent = cell?.labels.join(" · ") ?? name ?? "Not on this page";
  one("#absent").textContent = why ? `This condition could not be compared: ${why}.` : one("#absent").dataset.otherwise;
  one("#absent").hidden = Boolean(cell);
  one("#present").hidden = !cell;
  one("#condition h1").focus();
  if (!cell) return;
  one("#present .chips").replaceChildren(...data.axes.map((axis, place) => make("span", "", `${axis} `, make("b", "", cell.labels[place]))));
  one("#present .cells").replaceChildren(...cells.map(cellCard));
  showEndings(data.outcomes, cell);
  one("#command code").textContent = cell.command;
  one("#command").hidden = !cell.command;
}

function startComparison(data) {
  const events = readEvents(data);
  const leftOut = new Map(all("tr[data-hash]").map((row) => [row.dataset.hash, [...row.cells].map((cell) => cell.textContent)]));
  all("[data-table=conditions]").forEach((card, event) => {
    new Table(card, events[event].map((cell) => conditionRow(cell, data.merged)), data.axes);
  });
  const tabs = all("button.event");
  tabs.forEach((tab, event) => tab.addEventListener("click", () => choose({ event })));

  const known = new Set(data.conditions.map(([hash]) => hash));
  for (const mark of all("[data-condition]")) mark.classList.toggle("linked", known.has(mark.dataset.condition));
  addEventListener("click", (click) => {
    const link = click.target.closest("a[href^='#condition='], .linked");
    if (!link || click.ctrlKey || click.metaKey) return;
    click.preventDefault();
    location.hash = addressWith({ condition: link.dataset.condition ?? link.hash.replace("#condition=", "") });
  });

  let place = 0; // where the reader was in the comparison
  const route = () => {
    const chosen = events[address().get("event")] ? Number(address().get("event")) : 0;
    tabs.forEach((tab, event) => tab.setAttribute("aria-pressed", event === chosen));
    all("[data-event]").forEach((panel, event) => panel.classList.toggle("on-paper", event !== chosen));
    const hash = address().get("condition");
    const wasOpen = one("#comparison").hidden;
    if (!wasOpen) place = scrollY;
    one("#comparison").hidden = Boolean(hash);
    one("#condition").hidden = !hash;
    if (hash) showCondition(data, hash, events.map((cells) => cells.find((cell) => cell.hash === hash)), leftOut);
    if (hash || wasOpen) scrollTo(0, hash ? 0 : place);
  };
  addEventListener("hashchange", route);
  route();
}

// The text is left selected, so that it can be copied by hand where a browser gives a page no clipboard.
async function copy({ target }) {
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  target.textContent = await navigator.clipboard?.writeText(code.textContent).then(() => "Copied", () => null) ?? "Selected";
  setTimeout(() => (target.textContent = "Copy"), 1500);
}

document.documentElement.classList.add("scripted");
if (remembered()) document.documentElement.dataset.theme = remembered();

addEventListener("DOMContentLoaded", () => {
  one(".theme").addEventListener("click", switchTheme);
  for (const button of all(".copyable button")) button.addEventListener("click", copy);
  if (one("#data")) startComparison(JSON.parse(one("#data").textContent));
  for (const card of all("[data-table]:not([data-table=conditions])")) new Table(card);
});
