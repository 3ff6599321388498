// The second view. It reloads itself for as long as it is open.

import { getJson } from "./api.js";
import { byId, showNote } from "./dom.js";
import { showRoutes } from "./routes.js";
import { lastDays, showUsage } from "./usage.js";

const REFRESH_MS = 10_000;
const ADMIN_ONLY =
  "This view needs the admin key, WEIR_API_KEY. Enter it with the Key button, " +
  "or run `weir check` and `weir usage` on the gateway's machine.";

let timer;
let latestLoad = 0;

export async function loadStatus() {
  stopStatus();
  const load = latestLoad;
  const days = lastDays(Number(byId("period").value));
  const usageBy = (group) => getJson(`admin/usage?by=${group}&since=${days[0]}`);
  // Apart, so that the routes still show while the database is away.
  const [routes, usage] = await Promise.allSettled([
    getJson("admin/routes"),
    Promise.all([usageBy("day"), usageBy("model")]),
  ]);
  if (load !== latestLoad) return;

  byId("routing").hidden = !routes.value;
  byId("usage").hidden = !usage.value;
  if (routes.value) showRoutes(routes.value);
  if (usage.value) showUsage(days, ...usage.value);

  const error = routes.reason ?? usage.reason;
  const isRefused = [401, 403].includes(error?.status);
  const hasKeys = !byId("change-key").hidden;
  if (isRefused && hasKeys) showNote(byId("status-note"), ADMIN_ONLY);
  else showNote(byId("status-note"), error?.message ?? "", "bad");
  if (!isRefused) timer = setTimeout(loadWhenVisible, REFRESH_MS);
}

export function stopStatus() {
  clearTimeout(timer);
  latestLoad += 1;
}

function loadWhenVisible() {
  if (document.hidden) timer = setTimeout(loadWhenVisible, REFRESH_MS);
  else loadStatus();
}

byId("period").addEventListener("change", loadStatus);
