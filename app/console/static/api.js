// Requests to Weir. One that is refused for its key asks for a key, and is sent again.

import { askForKey, currentKey } from "./key.js";

export class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { onSend, ...options } = {}) {
  for (;;) {
    onSend?.();
    const key = currentKey();
    const response = await send(path, options, key);
    if (response.status !== 401) return response;
    if (key !== currentKey()) continue;
    const problem = key && (await errorOf(response.clone())).message;
    if (!(await askForKey(problem))) return response;
  }
}

export async function getJson(path) {
  const response = await request(path);
  if (!response.ok) throw await errorOf(response);
  return response.json();
}

/** The chunks of an answer from /v1/stream. A failure before any output is a chunk too. */
export async function* chunksOf(response) {
  if (!isStream(response)) throw await errorOf(response);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    // Weir ends its lines with LF, and writes each chunk on one line.
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

async function send(path, options, key) {
  const headers = { ...options.headers, ...(key && { authorization: `Bearer ${key}` }) };
  try {
    return await fetch(path, { ...options, headers });
  } catch {
    throw new RequestError("Weir does not answer. Check that it is running, and try again.");
  }
}

const isStream = (response) =>
  response.headers.get("content-type")?.startsWith("text/event-stream");

async function errorOf(response) {
  if (isStream(response)) {
    const { value: finish } = await chunksOf(response).next();
    return new RequestError(finish.reason.failure.message, response.status);
  }
  const body = await response.json().catch(() => null);
  const foreign = `HTTP ${response.status}, not in Weir's form. Check the proxy in front of Weir.`;
  return new RequestError(body?.error?.message ?? foreign, response.status);
}
