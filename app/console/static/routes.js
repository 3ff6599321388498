// The tables of routes and aliases.

import { byId, element, table, tag } from "./dom.js";
import { MISSING } from "./format.js";

const ROUTE_COLUMNS = {
  Route: (route) => route.name,
  Circuit: circuitState,
  Key: keyState,
  Adapter: (route) => route.adapter,
};
const ALIAS_COLUMNS = {
  Alias: (alias) => alias.name,
  Order: (alias) => (alias.balance ? "balanced" : "first that answers"),
  Targets: (alias) => alias.targets.join(alias.balance ? ", " : " → "),
};

export function showRoutes({ routes, aliases }) {
  const readyFirst = routes.toSorted((one, other) => other.has_key - one.has_key);
  byId("routes").replaceChildren(table(ROUTE_COLUMNS, readyFirst));
  byId("aliases").replaceChildren(table(ALIAS_COLUMNS, aliases));
  byId("aliases").hidden = aliases.length === 0;
}

function keyState({ key_source, has_key }) {
  if (has_key && !key_source) return tag("none needed");
  const state = has_key ? tag("set", "good") : tag("not set", "warn");
  return element("span", {}, state, " ", element("code", {}, key_source ?? ""));
}

function circuitState({ open_circuits, has_key }) {
  if (open_circuits.length === 0) return has_key ? tag("closed", "good") : MISSING;
  return element("span", {}, tag("open", "bad"), " ", open_circuits.join(", "));
}
