import { byId } from "./dom.js";
import { askForKey, onKeyEntered } from "./key.js";
import { loadModels } from "./models.js";
import { startPlayground } from "./playground.js";
import { showReceipt } from "./receipt.js";
import { loadStatus, stopStatus } from "./status.js";

/** Each visit loads the view's data afresh, since the key or the configuration may be new. */
function showView() {
  const current = location.hash === "#/status" ? "status" : "playground";
  for (const view of ["playground", "status"]) {
    byId(view).hidden = view !== current;
    byId(`${view}-link`).ariaCurrent = view === current ? "page" : null;
  }
  if (current === "status") {
    loadStatus();
  } else {
    stopStatus();
    loadModels();
  }
}

byId("change-key").addEventListener("click", () => askForKey());
onKeyEntered(showView);
addEventListener("hashchange", showView);

startPlayground();
showReceipt({});
showView();
