// What was used and what it cost, by any groups and for any period.

import { addCallFilters, bindFilters, callFilters, fillFilters } from "./address.js";
import { getJson, request } from "./api.js";
import { allTokens, costWords, promptTokens } from "./bill.js";
import { groupCharts, seriesCharts } from "./charts.js";
import { byId, element, figure, hint, showNote, table, wide } from "./dom.js";
import { capitalised, count, percent } from "./format.js";
import { PERIODS, stepsOf } from "./periods.js";

const MOST_ROWS = 500;
const TIME_GROUPS = ["day", "month"];
const FIGURES = {
  Cost: figure((row) => costWords(row) + (row.cost_usd && row.unpriced_tokens ? " +" : "")),
  Calls: figure((row) => count(row.requests)),
  Failed: figure((row) => count(row.failed_requests)),
  "Prompt tokens": figure((row) => count(promptTokens(row))),
  "Output tokens": figure((row) => count(row.output_tokens)),
  "Cache hit rate": figure((row) => percent(row.cache_hit_rate)),
};

const form = byId("usage-filters");
const { period, since, until, labels } = form.elements;
let shownQuery;

export const usage = {
  enter(params) {
    fillFilters(form, params);
    const isNamed = Object.hasOwn(PERIODS, period.value);
    if (isNamed) [since.value, until.value] = PERIODS[period.value]();
    since.max = until.max = PERIODS.today()[0];
    // A named period moves with the date, so its days stay out of the address.
    byId("custom-period").disabled = byId("custom-period").hidden = isNamed;
    if (chosenGroups().length === 0) form.querySelector("[value=key]").checked = true;
    if (!isNamed && !params.has("since")) [since.value, until.value] = PERIODS["30-days"]();
  },

  async load({ params, signal }) {
    if (!since.validity.valid || !until.validity.valid || since.value > until.value) {
      throw new Error(`Choose a period between ${since.min} and today, with its first day first.`);
    }
    const steps = stepsOf(since.value, until.value);
    const groups = chosenGroups();
    const query = callFilters(params);
    query.set("since", since.value);
    query.set("until", until.value);
    const queryBy = (by) => new URLSearchParams([...query, ["by", by.join(",")]]);
    const [rows, series] = await Promise.all(
      [groups, [steps.unit]].map((by) => getJson(`admin/usage?${queryBy(by)}`, { signal })),
    );
    return () => {
      shownQuery = queryBy(groups);
      byId("usage-period").textContent = `${query.get("since")} to ${query.get("until")}, in UTC`;
      byId("charts").replaceChildren(...seriesCharts(series, steps));
      showGroups(rows, groups);
    };
  },
};

function chosenGroups() {
  const labelNames = labels.value.split(/[\s,]+/).filter(Boolean);
  const boxes = new FormData(form).getAll("by");
  return [...boxes, ...new Set(labelNames.map((name) => `label:${name}`))];
}

function showGroups(rows, groups) {
  const valueOf = (row, group) => row[group] ?? "(none)";
  const nameOf = (row) => groups.map((group) => valueOf(row, group)).join(" · ");
  const headingOf = (group) => capitalised(group.replace(":", " "));
  const charts = rows.length > 1 ? groupCharts(rows, nameOf, groups.join(" and ")) : [];
  byId("rankings").replaceChildren(...charts);

  const timeOf = (row) => TIME_GROUPS.map((group) => row[group]).join();
  const sorted = rows.toSorted(
    (one, other) =>
      timeOf(other).localeCompare(timeOf(one)) ||
      other.cost_usd - one.cost_usd ||
      allTokens(other) - allTokens(one),
  );
  const names = groups.map((group) => [headingOf(group), wide((row) => valueOf(row, group))]);
  const columns = { ...Object.fromEntries(names), ...FIGURES };
  const rowsShown = table(columns, sorted.slice(0, MOST_ROWS), "No calls in this period.");
  byId("usage-rows").replaceChildren(rowsShown, ...footnotes(rows).map((words) => hint(words)));
}

const footnotes = (rows) =>
  [
    rows.some((row) => row.cost_usd && row.unpriced_tokens) && "+ Some tokens have no price.",
    rows.length > MOST_ROWS && `The first ${MOST_ROWS} of ${count(rows.length)}. The CSV has all.`,
  ].filter(Boolean);

/** A plain link could not send the key. */
async function downloadCsv() {
  const query = shownQuery;
  try {
    const response = await request(`admin/usage?${query}&format=csv`);
    const href = URL.createObjectURL(await response.blob());
    const download = `weir-usage-${query.get("since")}-${query.get("until")}.csv`;
    element("a", { href, download }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    if (!error.isAway) showNote(byId("view-note"), error.message, "bad");
  }
}

addCallFilters(form);
bindFilters(form, "usage");
byId("csv").addEventListener("click", downloadCsv);
