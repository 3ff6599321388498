// Shows the view that the address names. A view has `load`, which fetches and returns a function
// that draws. It may have `enter`, which sets its form from the address, and `refreshMs`.

import { currentAddress } from "./address.js";
import { askForKey, identify, mayReadAdmin, session } from "./api.js";
import { audit } from "./audit.js";
import { call } from "./call.js";
import { calls } from "./calls.js";
import { byId, keepingFocus, showNote } from "./dom.js";
import { connection } from "./http.js";
import { keys } from "./keys.js";
import { playground } from "./playground.js";
import { status } from "./status.js";
import { teams } from "./teams.js";
import { usage } from "./usage.js";

const VIEWS = { playground, usage, calls, call, keys, teams, status, audit };
const RETRY_MS = 5000;
const NOT_FOR_CLIENTS =
  "This view needs an admin key or a viewer key. Enter one with the Key button. " +
  "On the gateway's machine, this makes one:\nweir keys create NAME --role admin";

let loading = new AbortController();
let timer;

function showView() {
  const { view: asked, params } = currentAddress();
  const name = Object.hasOwn(VIEWS, asked) ? asked : "playground";
  for (const other of Object.keys(VIEWS)) byId(other).hidden = other !== name;
  for (const link of document.querySelectorAll("nav [data-views]")) {
    link.ariaCurrent = link.dataset.views.split(" ").includes(name) ? "page" : null;
  }
  showNote(byId("view-note"), "");
  VIEWS[name].enter?.(params);
  byId(name).ariaBusy = "true";
  load(name, params);
}

async function load(name, params) {
  clearTimeout(timer);
  loading.abort();
  const { signal } = (loading = new AbortController());
  let againInMs = VIEWS[name].refreshMs;
  try {
    await identify(signal);
    if (name !== "playground" && !mayReadAdmin()) throw new Error(NOT_FOR_CLIENTS);
    const draw = await VIEWS[name].load({ params, signal });
    if (signal.aborted) return;
    keepingFocus(byId(name), draw);
    showOutcome(name, null);
  } catch (error) {
    if (signal.aborted) return;
    showOutcome(name, error);
    againInMs = error.status >= 500 && RETRY_MS;
  }
  if (againInMs) timer = setTimeout(load, againInMs, name, params);
}

/** Old figures must not stand under new filters, so a failure hides the view's data. */
function showOutcome(name, error) {
  byId(name).ariaBusy = null;
  byId(name).classList.toggle("loaded", !error);
  showNote(byId("view-note"), error && !error.isAway ? error.message : "", "warn");
}

byId("change-key").addEventListener("click", () => askForKey());
session.addEventListener("change", showView);
connection.addEventListener("back", showView);
addEventListener("hashchange", showView);
showView();
