// The list of single calls.

import { addCallFilters, bindFilters, callFilters, fillFilters, go } from "./address.js";
import { allTokens, costWords, tokenWords } from "./bill.js";
import { outcomeTag } from "./call.js";
import { byId, figure, group, hint, link, wide } from "./dom.js";
import { count, duration, time } from "./format.js";
import { loadPage } from "./pages.js";

const COLUMNS = {
  "Time (UTC)": wide((call) => link(time(call.started_at), "call", { id: call.id })),
  Model: wide(modelCell),
  Outcome: outcomeTag,
  Key: (call) => group(call.key, hint(call.team ?? "")),
  Attempts: figure((call) => count(call.attempts.length || null)),
  Duration: figure((call) => duration(call.duration_ms)),
  Tokens: figure((call) => tokenWords(call, allTokens(call))),
  Cost: figure(costWords),
};

const form = byId("call-filters");

export const calls = {
  enter: (params) => fillFilters(form, params),

  async load(context) {
    const query = callFilters(context.params);
    for (const name of ["failed", "since", "until"]) {
      if (context.params.has(name)) query.set(name, context.params.get(name));
    }
    const page = await loadPage("calls", query, context, COLUMNS, "No call matches.");
    return () => byId("call-rows").replaceChildren(...page);
  },
};

function modelCell({ model, requested }) {
  if (!model || model === requested) return requested;
  return group(model, hint(`for ${requested}`));
}

addCallFilters(form);
bindFilters(form, "calls");
byId("find-call").addEventListener("submit", (event) => {
  event.preventDefault();
  go("call", new URLSearchParams({ id: byId("call-id").value.trim() }));
});
