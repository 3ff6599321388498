// The dialogs that change a key or a team. Weir checks the values, as it does for the command.

import { parseLabel } from "./address.js";
import { getJson } from "./api.js";
import { ask } from "./dialog.js";
import { byId, copyText } from "./dom.js";
import { labelLines } from "./format.js";

const parts = (text, separator) =>
  text.split(separator).map((part) => part.trim()).filter(Boolean);

// How a value is shown in its field, and read back. An empty field is `null`: the default.
const TEXT = { show: String, read: (text) => text };
const NUMBER = { show: String, read: Number };
const FIELDS = {
  budget_usd: NUMBER,
  rpm: NUMBER,
  tpm: NUMBER,
  models: { show: (models) => models.join(", "), read: (text) => parts(text, ",") },
  labels: {
    show: (labels) => labelLines(labels).join("\n"),
    read: (text) => Object.fromEntries(parts(text, "\n").map(parseLabel)),
  },
  expires_at: { show: (iso) => iso.slice(0, 16), read: (text) => `${text}:00Z` },
};

const form = byId("editor-form");

export const pathOf = (kind, name) => `admin/${kind}s/${encodeURIComponent(name)}`;

/** `kind` is "key" or "team". Without `existing`, it makes a new one. Resolves to Weir's answer. */
export function edit(kind, existing, teams = []) {
  byId("editor-title").textContent = existing ? `Change the ${kind}` : `New ${kind}`;
  for (const part of form.querySelectorAll(".key-only")) {
    part.disabled = part.hidden = kind !== "key";
  }
  const options = teams.map(({ name }) => new Option(name, name));
  form.elements.team.replaceChildren(new Option("none", ""), ...options);
  form.elements.name.readOnly = Boolean(existing);
  for (const name of new FormData(form).keys()) {
    const value = existing?.[name];
    if (value != null) form.elements[name].value = (FIELDS[name] ?? TEXT).show(value);
  }
  const shown = new FormData(form);
  return ask(byId("editor"), () => {
    const json = changesSince(shown);
    if (existing) return getJson(pathOf(kind, existing.name), { method: "PATCH", json });
    return getJson(`admin/${kind}s`, { method: "POST", json });
  });
}

/** Only these are sent, so that what someone else has changed meanwhile stays. */
function changesSince(shown) {
  const now = new FormData(form);
  const changes = {};
  for (const [name, text] of now) {
    if (text === shown.get(name)) continue;
    changes[name] = text.trim() ? (FIELDS[name] ?? TEXT).read(text.trim()) : null;
  }
  // A new budget has the period that the form shows, whatever the API's default is.
  if (changes.budget_usd != null) changes.budget_period = now.get("budget_period");
  return changes;
}

/** `action` gets the chosen overlap in seconds, which only a rotation offers. */
export function confirm({ title, words, verb, hasOverlap = false }, action) {
  byId("confirm-title").textContent = title;
  byId("confirm-words").textContent = words;
  byId("confirm-verb").textContent = verb;
  byId("overlap-field").hidden = !hasOverlap;
  return ask(byId("confirm"), () => action(Number(byId("overlap").value)));
}

/** Resolves once the user has closed it. */
export async function showSecret({ name, secret }) {
  byId("secret-title").textContent = `The secret of ${name}`;
  byId("secret").textContent = secret;
  byId("secret-note").textContent = "";
  byId("secret-dialog").showModal();
  await new Promise((resolve) => (byId("secret-dialog").onclose = resolve));
  byId("secret").textContent = "";
}

byId("copy-secret").addEventListener("click", async () => {
  byId("secret-note").textContent = await copyText(byId("secret"));
});
byId("secret-done").addEventListener("click", () => byId("secret-dialog").close());
