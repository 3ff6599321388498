// The call as a shell command.

import { byId } from "./dom.js";
import { currentKey } from "./key.js";

export async function copyAsCurl(body) {
  const command = curlCommand(body);
  byId("curl").textContent = command;
  byId("curl-box").hidden = false;
  try {
    await navigator.clipboard.writeText(command);
    byId("curl-note").textContent = "Copied.";
  } catch {
    // A page has the clipboard only on localhost or over HTTPS.
    getSelection().selectAllChildren(byId("curl"));
    byId("curl-note").textContent = "Press Ctrl+C or ⌘+C to copy.";
  }
}

/** It names the key's variable, never the key. */
function curlCommand(body) {
  const url = new URL("v1/chat/completions", location.href);
  return [
    `curl -N ${quoted(url.origin + url.pathname)}`,
    ...(currentKey() ? ['-H "Authorization: Bearer $WEIR_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify({ ...body, stream: true }))}`,
  ].join(" \\\n  ");
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
