// A view and its filters are in the address, so a link or the Back button brings them back.

import { byId } from "./dom.js";

export function currentAddress() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { view, params: new URLSearchParams(query) };
}

/** Loads the view again, even where the address stays the same. */
export function go(view, params) {
  const before = location.hash;
  location.hash = `#/${view}?${params}`;
  if (location.hash === before) reload();
}

export const reload = () => dispatchEvent(new Event("hashchange"));

/** Lists and boxes apply at once, and text on Enter. */
export function bindFilters(form, view) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const entries = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
    go(view, new URLSearchParams(entries.filter(([, value]) => value)));
  });
  form.addEventListener("change", ({ target }) => {
    if (target.matches("select, [type=checkbox]")) form.requestSubmit();
  });
}

export function fillFilters(form, params) {
  form.reset();
  for (const field of form.elements) {
    if (!params.has(field.name)) continue;
    if (field.type === "checkbox") field.checked = params.has(field.name, field.value);
    else field.value = params.get(field.name);
    // A filter that is in force must be seen.
    field.closest("details")?.setAttribute("open", "");
  }
}

/** The fields of the filters that calls and usage share. */
export function addCallFilters(form) {
  form.append(byId("shared-filters").content.cloneNode(true));
}

/** Those filters, as the API takes them. */
export function callFilters(params) {
  const names = ["key", "team", "user", "provider", "model"];
  const query = new URLSearchParams([...params].filter(([name]) => names.includes(name)));
  if (params.has("label")) query.set(...asLabelFilter(params.get("label")));
  return query;
}

function asLabelFilter(text) {
  const [name, value] = parseLabel(text);
  return [`label:${name}`, value];
}

export function parseLabel(text) {
  const [, name, value] = text.match(/^(.*?)=(.*)$/) ?? [];
  if (!name?.trim()) throw new Error(`Write the label "${text}" as name=value.`);
  return [name.trim(), value.trim()];
}
