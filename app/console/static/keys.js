// The keys, and the changes to them.

import { reload } from "./address.js";
import { getJson, isAdmin, isOwnKey, useKey } from "./api.js";
import { button, byId, group, hint, link, showNote, table, tag, wide } from "./dom.js";
import { confirm, edit, pathOf, showSecret } from "./editor.js";
import { count, labelLines, time } from "./format.js";
import { actions, byName, LIMIT_COLUMNS, readOnlyWords } from "./limits.js";

const MOST_ROWS = 500;
const COLUMNS = {
  Key: wide((key) => group(key.name, ...tagsOf(key), hint(labelLines(key.labels).join(", ")))),
  Team: (key) => key.team,
  ...LIMIT_COLUMNS,
  "Last used (UTC)": wide(timesCell),
  "": wide(actionsOf),
};

let all = [];
let teams = [];

export const keys = {
  async load({ signal }) {
    const [listed, { data }] = await Promise.all([
      getJson("admin/keys", { signal }),
      getJson("admin/teams", { signal }),
    ]);
    return () => {
      [all, teams] = [listed.data.toSorted(byName), data.toSorted(byName)];
      showNote(byId("keys-note"), readOnlyWords(listed.has_admin_key));
      byId("new-key").hidden = !isAdmin();
      showKeys();
    };
  },
};

function showKeys() {
  const sought = byId("key-search").value.trim().toLowerCase();
  const textOf = (key) => [key.name, key.team, key.role, ...labelLines(key.labels)].join("\n");
  const found = all
    .filter((key) => key.state !== "revoked" || byId("show-revoked").checked)
    .filter((key) => textOf(key).toLowerCase().includes(sought));
  const more = `The first ${MOST_ROWS} of ${count(found.length)}. Search for the others.`;
  byId("key-rows").replaceChildren(
    table(COLUMNS, found.slice(0, MOST_ROWS), all.length ? "No key matches." : "No keys yet."),
    hint(found.length > MOST_ROWS ? more : ""),
  );
}

const tagsOf = ({ role, priority, state }) => [
  role !== "client" && tag(role, "busy"),
  priority === "low" && tag("low priority"),
  state !== "active" && tag(state, "bad"),
];

function timesCell({ state, last_used_at, expires_at, old_secret_expires_at }) {
  const expiry = expires_at && `${state === "expired" ? "expired" : "expires"} ${time(expires_at)}`;
  const overlap = old_secret_expires_at && `old secret ends ${time(old_secret_expires_at)}`;
  const used = last_used_at ? time(last_used_at) : "never";
  return group(used, hint(expiry ?? ""), hint(overlap ?? ""));
}

function actionsOf(key) {
  const changes = [
    button("Change", () => finish(edit("key", key, teams))),
    button("Rotate", () => finish(rotate(key))),
    button("Revoke", () => finish(revoke(key))),
  ];
  const mayChange = isAdmin() && key.state !== "revoked";
  return actions(link("Calls", "calls", { key: key.name }), ...(mayChange ? changes : []));
}

function rotate({ name }) {
  const path = `${pathOf("key", name)}/rotate`;
  const words = "It gets a new secret, and keeps its name, its limits and its spend.";
  return confirm({ title: `Rotate ${name}`, words, verb: "Rotate", hasOverlap: true }, (seconds) =>
    getJson(path, { method: "POST", json: { overlap_seconds: seconds } }),
  );
}

function revoke({ name }) {
  const own = isOwnKey(name) ? " This page is using it." : "";
  const words = `It stops working at once, and for good. Its usage stays on record.${own}`;
  return confirm({ title: `Revoke ${name}`, words, verb: "Revoke" }, () =>
    getJson(pathOf("key", name), { method: "DELETE" }),
  );
}

async function finish(change) {
  const key = await change;
  if (!key) return;
  if (key.secret) await showSecret(key);
  if (key.secret && isOwnKey(key.name)) useKey(key.secret);
  else reload();
}

byId("new-key").addEventListener("click", () => finish(edit("key", null, teams)));
byId("key-search").addEventListener("input", showKeys);
byId("show-revoked").addEventListener("change", showKeys);
