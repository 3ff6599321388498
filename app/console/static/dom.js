// Strings only ever become text nodes here, so nothing that a model says can become markup.

import { MISSING } from "./format.js";

export const byId = (id) => document.getElementById(id);

/** Children that are `null`, `undefined` or `false` are left out. */
export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

/** `tone` is "busy", "good", "warn", "bad", or none. */
export const tag = (words, tone = "") => element("span", { className: `tag ${tone}` }, words);
export const hint = (...parts) => element("p", { className: "hint" }, ...parts);
export const code = (text) => element("code", {}, text);
export const group = (...parts) => element("div", {}, ...parts);

export const link = (words, view, params = {}) =>
  element("a", { href: `#/${view}?${new URLSearchParams(params)}` }, words);

export const button = (words, onclick) =>
  element("button", { type: "button", className: "link", onclick }, words);

export const fact = (name, value, className = "") =>
  element("div", { className }, element("dt", {}, name), element("dd", {}, value ?? MISSING));

/** A bar that fills `share` of its track, from `start`. A small share must not look like none. */
export function meter(share, tone = "", start = 0) {
  const bar = element("span", {});
  if (share > 0) bar.style.width = `max(2px, ${100 * Math.min(share, 1)}%)`;
  bar.style.marginLeft = `min(100% - 2px, ${100 * start}%)`;
  return element("div", { className: `meter ${tone}` }, bar);
}

/** Marks a column's function, so that its cells are set to the right. */
export const figure = (cell) => Object.assign(cell, { className: "figure" });
/** Marks a column's function, so that its cells take a whole line on a phone. */
export const wide = (cell) => Object.assign(cell, { className: "wide" });

/** `columns` maps each heading to the function that makes its cell from a row. */
export function table(columns, rows, wordsForNone) {
  if (rows.length === 0) return hint(wordsForNone);
  const entries = Object.entries(columns);
  const headings = entries.map(([name, { className = "" }]) =>
    element("th", { scope: "col", className }, name),
  );
  const cellsOf = (row) =>
    entries.map(([name, cell]) => {
      const content = cell(row);
      const node = element("td", { className: cell.className ?? "" }, content ?? MISSING);
      node.classList.toggle("empty", content == null);
      // On a phone a row is a card, and each cell shows its own heading.
      node.dataset.heading = name;
      return node;
    });
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...rows.map((row) => element("tr", {}, ...cellsOf(row)))),
  );
}

/** Drawing replaces the links and buttons of a table, so the focus goes to the new one's place. */
export function keepingFocus(view, draw) {
  const focused = document.activeElement;
  const words = focused.textContent;
  const alike = () =>
    [...view.querySelectorAll("a, button")].filter((one) => one.textContent === words);
  const position = alike().indexOf(focused);
  draw();
  if (!focused.isConnected) (alike()[position] ?? alike().at(-1))?.focus({ preventScroll: true });
}

export function showNote(note, words, tone = "") {
  note.className = `note ${tone}`;
  note.textContent = words;
  note.hidden = !words;
}

/** Returns what to tell the user. */
export async function copyText(source) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    return "Copied.";
  } catch {
    // A page has the clipboard only on localhost or over HTTPS.
    getSelection().selectAllChildren(source);
    return "Press Ctrl+C or ⌘+C to copy.";
  }
}
