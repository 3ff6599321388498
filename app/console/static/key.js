// The key stays in this module: in storage, any other page of this origin could read it.

import { byId, showNote } from "./dom.js";

const dialog = byId("key-dialog");
let key = "";
let asking = null;

export const currentKey = () => key;

export const onKeyEntered = (listener) =>
  dialog.addEventListener("close", () => dialog.returnValue === "entered" && listener());

/** Resolves to whether a key was entered. Requests that ask at the same time share one dialog. */
export function askForKey(problem = "") {
  asking ??= new Promise((resolve) => {
    showNote(byId("key-problem"), problem, "bad");
    byId("change-key").hidden = false;
    dialog.returnValue = "";
    dialog.onclose = () => {
      asking = null;
      byId("key-form").reset();
      resolve(dialog.returnValue === "entered");
    };
    dialog.showModal();
  });
  return asking;
}

byId("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  // People paste keys with the quotes that they have in .env.
  key = byId("key").value.trim().replace(/^(["'])(.*)\1$/, "$2");
  dialog.close("entered");
});
byId("key-cancel").addEventListener("click", () => dialog.close());
