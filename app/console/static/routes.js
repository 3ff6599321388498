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
  const readyFirst = routes.toSorted((one, other) => isReady(other) - isReady(one));
  byId("routes").replaceChildren(table(ROUTE_COLUMNS, readyFirst));
  byId("aliases").replaceChildren(table(ALIAS_COLUMNS, aliases));
  byId("aliases").hidden = aliases.length === 0;
}

const isReady = (route) => route.key !== "missing";

function keyState({ key, key_source }) {
  if (key === "unneeded") return tag("none needed");
  const state = key === "set" ? tag("set", "good") : tag("not set", "warn");
  return element("span", {}, state, " ", element("code", {}, key_source ?? ""));
}

function circuitState(route) {
  if (route.open_circuits.length === 0) return isReady(route) ? tag("closed", "good") : MISSING;
  return element("span", {}, tag("open", "bad"), " ", route.open_circuits.join(", "));
}
