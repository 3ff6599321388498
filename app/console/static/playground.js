// The first view: the form, and one call at a time.

import { AnswerView } from "./answer.js";
import { chunksOf, request, RequestError } from "./api.js";
import { copyAsCurl } from "./curl.js";
import { byId } from "./dom.js";
import { chosenModel } from "./models.js";

const EXAMPLE_TOOL = {
  type: "function",
  function: {
    name: "get_weather",
    description: "The weather in a city.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};

const form = byId("call");
const tools = byId("tools");
let running = null;

export function startPlayground() {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!running) run(requestBody());
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    form.requestSubmit();
  });
  byId("stop").addEventListener("click", () => running.abort());
  byId("copy").addEventListener("click", () => form.reportValidity() && copyAsCurl(requestBody()));
  byId("example-tool").addEventListener("click", () => {
    if (!tools.reportValidity()) return;
    tools.value = JSON.stringify([...(parseTools() ?? []), EXAMPLE_TOOL], null, 2);
  });
  tools.addEventListener("input", checkTools);
  // A browser cannot point at a bad field inside a closed section.
  tools.addEventListener("invalid", () => (byId("more").open = true));
}

async function run(body) {
  setRunning(new AbortController());
  const { signal } = running;
  const view = new AnswerView();
  byId("result").scrollIntoView({ block: "nearest" });
  try {
    const response = await request("v1/stream", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify(body),
      signal,
      onSend: () => view.startClock(),
    });
    view.begin(response.headers);
    for await (const chunk of chunksOf(response)) view.add(chunk);
    view.endWithoutFinish("The stream ended before its finish.");
  } catch (error) {
    if (signal.aborted) view.endWithoutFinish("You stopped the call.", "warn");
    else if (error instanceof RequestError) view.endWithoutFinish(error.message);
    else view.endWithoutFinish(`The connection to Weir broke (${error.message}).`);
  } finally {
    setRunning(null);
  }
}

function setRunning(controller) {
  const [send, stop] = [byId("send"), byId("stop")];
  const hadFocus = [send, stop].includes(document.activeElement);
  running = controller;
  send.disabled = Boolean(running);
  stop.disabled = !running;
  // A disabled button would leave the keyboard nowhere.
  if (hadFocus) (running ? stop : send).focus({ preventScroll: true });
}

/** Fields that are undefined stay out of the JSON. */
function requestBody() {
  const system = byId("system").value;
  return {
    model: chosenModel(),
    messages: [
      ...(system.trim() ? [{ role: "system", content: system }] : []),
      { role: "user", content: byId("prompt").value },
    ],
    reasoning_effort: byId("effort").value || undefined,
    max_tokens: byId("max-tokens").valueAsNumber || undefined,
    tools: parseTools(),
  };
}

const parseTools = () => (tools.value.trim() ? [JSON.parse(tools.value)].flat() : undefined);

function checkTools() {
  try {
    parseTools();
    tools.setCustomValidity("");
  } catch (error) {
    tools.setCustomValidity(`The tools must be JSON: ${error.message}`);
  }
}
