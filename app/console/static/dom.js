// Strings only ever become text nodes here, so nothing that a model says can become markup.

export const byId = (id) => document.getElementById(id);

export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

/** `tone` is "busy", "good", "warn", "bad", or none. */
export const tag = (words, tone = "") => element("span", { className: `tag ${tone}` }, words);

/** `columns` maps each heading to the function that makes its cell from a row. */
export function table(columns, rows) {
  const headings = Object.keys(columns).map((name) => element("th", { scope: "col" }, name));
  const cellsOf = (row) => Object.values(columns).map((cell) => element("td", {}, cell(row)));
  return element(
    "table",
    {},
    element("thead", {}, element("tr", {}, ...headings)),
    element("tbody", {}, ...rows.map((row) => element("tr", {}, ...cellsOf(row)))),
  );
}

export function showNote(note, words, tone = "") {
  note.className = `note ${tone}`;
  note.textContent = words;
  note.hidden = !words;
}
