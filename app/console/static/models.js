// The model picker. The list is only advice, so any other name can be typed.

import { getJson } from "./api.js";
import { byId, element } from "./dom.js";

const picker = byId("model");
const other = byId("other-model");

export const chosenModel = () => picker.value || other.value.trim();

export async function loadModels() {
  let models = [];
  try {
    models = (await getJson("v1/models")).data;
    byId("models-note").textContent = models.length ? "" : "No route that is ready lists a model.";
  } catch (error) {
    byId("models-note").textContent = error.message;
  }
  const chosen = chosenModel();
  const byRoute = Map.groupBy(models, ({ id, owned_by }) =>
    id.startsWith(`${owned_by}/`) ? owned_by : "Aliases",
  );
  const groups = [...byRoute].map(([label, listed]) =>
    element("optgroup", { label }, ...listed.map(({ id }) => new Option(id, id))),
  );
  picker.required = false;
  picker.replaceChildren(...groups, new Option("Another model…", ""));
  if (chosen) {
    other.value = chosen;
    picker.value = models.some(({ id }) => id === chosen) ? chosen : "";
  }
  showOtherIfPicked();
}

function showOtherIfPicked() {
  other.required = !picker.value;
  other.hidden = !other.required;
}

picker.addEventListener("change", showOtherIfPicked);
