const messages = [{ role: "user", content: PROMPT }];
const tools = [{ type: "function", function: TOOL }];
const turn = () => client.chat.completions.stream({ model, messages, tools }).finalMessage();

const first = await turn();
messages.push(first, { role: "tool", tool_call_id: first.tool_calls[0].id, content: RESULT });
export const answer = (await turn()).content;
