// Charts and tables of the rows of /admin/usage.

import { byId, element, table } from "./dom.js";
import { compact, count, day, percent, usd } from "./format.js";

const DAY_MS = 86_400_000;

const sum = (rows, ...fields) =>
  rows.flatMap((row) => fields.map((field) => row[field] ?? 0)).reduce((a, b) => a + b, 0);
const prompt = (rows) => sum(rows, "input_tokens", "cache_read_tokens", "cache_write_tokens");

// `measure` takes a list of rows, so that it serves for one day and for the whole period.
const CHARTS = [
  {
    title: "Tokens",
    measure: (rows) => prompt(rows) + sum(rows, "output_tokens"),
    format: compact,
    detail: (rows) => `${compact(prompt(rows))} in, ${compact(sum(rows, "output_tokens"))} out`,
  },
  {
    title: "Cost",
    measure: (rows) => sum(rows, "cost_usd"),
    format: usd,
    detail: (rows) => {
      const unpriced = sum(rows, "unpriced_tokens");
      return unpriced ? `without ${compact(unpriced)} unpriced tokens` : "every token is priced";
    },
  },
  {
    title: "Cache hit rate",
    measure: (rows) => sum(rows, "cache_read_tokens") / prompt(rows),
    format: percent,
    top: 1,
    detail: (rows) => `saved ${usd(sum(rows, "cache_savings_usd"))}`,
  },
  {
    title: "Failed calls",
    measure: (rows) => sum(rows, "failed_requests"),
    format: count,
    tone: "bad",
    detail: (rows) => `of ${count(sum(rows, "requests"))}`,
  },
];

const FIGURES = {
  Calls: (row) => count(row.requests),
  Failed: (row) => count(row.failed_requests),
  "Prompt tokens": (row) => count(prompt([row])),
  "Output tokens": (row) => count(row.output_tokens),
  "Cache hit rate": (row) => percent(row.cache_hit_rate),
  Cost: (row) => (row.cost_usd === null ? "no price" : usd(row.cost_usd)),
};

/** As YYYY-MM-DD in UTC, ending with today. */
export const lastDays = (length) =>
  Array.from({ length }, (_, position) => {
    const date = new Date(Date.now() - (length - 1 - position) * DAY_MS);
    return date.toISOString().slice(0, 10);
  });

export function showUsage(days, byDay, byModel) {
  byId("charts").replaceChildren(...CHARTS.map((chart) => barChart(chart, days, byDay)));
  const dearestFirst = byModel.toSorted((one, other) => other.cost_usd - one.cost_usd);
  showRows("by-model", { Model: (row) => row.model }, dearestFirst);
  showRows("by-day", { Day: (row) => row.day }, byDay.toReversed());
}

function showRows(id, firstColumn, rows) {
  const none = element("p", { className: "hint" }, "No calls in this period.");
  byId(id).replaceChildren(rows.length ? table({ ...firstColumn, ...FIGURES }, rows) : none);
}

function barChart({ title, measure, format, detail, top, tone = "" }, days, rows) {
  const values = days.map((date) => measure(rows.filter((row) => row.day === date)));
  const scale = top ?? Math.max(...values);
  const bars = values.map((value, position) => {
    const bar = element("span", {});
    // A small day must not look like an empty one.
    if (value > 0) bar.style.height = `max(2px, ${(100 * value) / scale}%)`;
    return element("div", { title: `${day(days[position])}: ${format(value)}` }, bar);
  });
  const ariaLabel = `${title} for each day. The table "By day" has the figures.`;
  const ends = [days[0], days.at(-1)].map((date) => element("span", {}, day(date)));
  return element(
    "figure",
    { className: "card chart" },
    element("h3", {}, title),
    element("strong", {}, format(measure(rows))),
    element("p", { className: "hint" }, detail(rows)),
    element("p", { className: "hint scale" }, format(scale)),
    element("div", { className: `bars ${tone}`, role: "img", ariaLabel }, ...bars),
    element("p", { className: "hint days" }, ...ends),
  );
}
