// How a call was served, and what it took.

import { byId, element } from "./dom.js";
import { count, milliseconds, MISSING, percent, usd } from "./format.js";

/** What is known before the `finish`, whose `weir` object then replaces it. */
export const receiptFromHeaders = (headers) => ({
  request_id: headers.get("x-request-id"),
  provider: headers.get("x-weir-provider"),
  attempts: Number(headers.get("x-weir-attempts")) || undefined,
});

export function showReceipt({ receipt = {}, usage, firstTokenMs, durationMs }) {
  const prompt = usage && promptTokens(usage);
  const tokens = (value) => (receipt.estimated && value ? `≈ ${count(value)}` : count(value));
  const isUnpriced = receipt.model && usage && receipt.cost === undefined;
  byId("receipt").replaceChildren(
    fact("Model", receipt.model ?? receipt.provider, "wide"),
    fact("Attempts", count(receipt.attempts)),
    fact("First token", milliseconds(firstTokenMs)),
    fact("Duration", milliseconds(durationMs)),
    fact("Cost", isUnpriced ? "no price" : usd(receipt.cost)),
    fact("Request", receipt.request_id, "wide"),
    fact("Prompt tokens", tokens(prompt)),
    fact("Cache hits", cacheHits(usage?.cacheReadTokens, prompt)),
    fact("Output tokens", tokens(usage?.outputTokens)),
    fact("Reasoning tokens", count(usage?.reasoningTokens)),
  );
  if (usage?.cacheWriteTokens) addFact("Cache writes", count(usage.cacheWriteTokens));
  if (receipt.dropped) addFact("Left out or weakened", receipt.dropped.join(", "), "wide");
}

const promptTokens = ({ inputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }) =>
  inputTokens + cacheReadTokens + cacheWriteTokens;

const cacheHits = (read, prompt) =>
  read ? `${count(read)} (${percent(read / prompt)})` : count(read);

const fact = (name, value, className = "") =>
  element("div", { className }, element("dt", {}, name), element("dd", {}, value ?? MISSING));

const addFact = (...parts) => byId("receipt").append(fact(...parts));
