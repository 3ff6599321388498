// Shows one call as its chunks arrive. Only a `finish` can make it look complete.

import { byId, element, showNote, tag } from "./dom.js";
import { receiptFromHeaders, showReceipt } from "./receipt.js";

const VERDICTS = {
  stop: ["Complete.", "good"],
  "tool-calls": ["Complete. The model asks for tools.", "good"],
  "max-tokens": ["Incomplete: the answer reached its token limit.", "warn"],
  "content-filter": ["Incomplete: the provider's content filter stopped the answer.", "warn"],
};

export class AnswerView {
  #texts = new Map(); // The text node that grows, for each block's index.
  #toolStates = [];
  #chunks = 0;
  #ended = false;
  #sentAt;
  #facts = {};

  constructor() {
    byId("reasoning").replaceChildren();
    byId("answer").replaceChildren();
    byId("chunks").replaceChildren();
    byId("chunk-count").hidden = true;
    showNote(byId("verdict"), "Waiting for the first token…", "busy");
    showReceipt(this.#facts);
  }

  startClock() {
    this.#sentAt = performance.now();
  }

  begin(headers) {
    this.#learn({ receipt: receiptFromHeaders(headers) });
  }

  add(chunk) {
    byId("chunks").append(`${JSON.stringify(chunk)}\n`);
    Object.assign(byId("chunk-count"), { textContent: ++this.#chunks, hidden: false });
    switch (chunk.type) {
      case "text-delta":
        return this.#grow(chunk.index, chunk.text, () => paragraphIn("answer"));
      case "reasoning-delta":
        return this.#grow(chunk.index, chunk.text, () => paragraphIn("reasoning"));
      case "tool-call-delta":
        return this.#grow(chunk.index, chunk.argumentsDelta, () => this.#openTool(chunk));
      case "block-end":
        return chunk.block.type === "provider" && showProviderBlock(chunk.block);
      case "usage":
        return this.#learn({ usage: chunk.usage });
      case "finish":
        return this.#finish(chunk);
    }
  }

  /** Does nothing if the `finish` has come. */
  endWithoutFinish(cause, tone = "bad") {
    if (!this.#ended) this.#fail(cause, tone);
  }

  #grow(index, text, open) {
    if (this.#texts.size === 0) {
      showNote(byId("verdict"), "Streaming…", "busy");
      this.#learn({ firstTokenMs: performance.now() - this.#sentAt });
    }
    if (!this.#texts.has(index)) this.#texts.set(index, open().appendChild(new Text()));
    this.#texts.get(index).appendData(text);
  }

  #openTool({ id, name }) {
    const state = tag("streaming", "busy");
    this.#toolStates.push(state);
    return toolCard(name ?? "", id, state);
  }

  #finish({ reason, weir }) {
    if (weir) this.#learn({ receipt: weir });
    if (reason.failure) return this.#fail(`${reason.failure.code}: ${reason.failure.message}`);
    const [words, tone] = VERDICTS[reason.kind];
    this.#end([words, reason.explanation].join(" ").trim(), tone);
  }

  #fail(cause, tone = "bad") {
    this.#end(`${this.#texts.size ? "Incomplete" : "No answer"}. ${cause}`, tone);
  }

  #end(words, tone) {
    this.#ended = true;
    showNote(byId("verdict"), words, tone);
    this.#learn({ durationMs: performance.now() - this.#sentAt });
    for (const state of this.#toolStates) {
      state.replaceWith(tag(tone === "good" ? "tool call" : "incomplete tool call", tone));
    }
  }

  #learn(facts) {
    showReceipt(Object.assign(this.#facts, facts));
  }
}

const paragraphIn = (pane) => byId(pane).appendChild(element("p", { dir: "auto" }));

/** Returns the element for its JSON. */
function toolCard(name, detail, state) {
  const json = element("pre", {});
  const header = element("header", {}, element("strong", {}, name));
  header.append(element("code", { className: "hint" }, detail), state);
  byId("answer").append(element("div", { className: "tool" }, header, json));
  return json;
}

function showProviderBlock({ dialect, data }) {
  const card = toolCard(data.type ?? "block", dialect, tag("run by the provider"));
  card.textContent = JSON.stringify(data, null, 2);
}
