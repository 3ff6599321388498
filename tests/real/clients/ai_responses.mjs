import { jsonSchema, stepCountIs, streamText, tool } from "ai";

const lookUp = tool({ inputSchema: jsonSchema(TOOL.parameters), execute: async () => RESULT });
const run = streamText({
  model,
  prompt: PROMPT,
  tools: { [TOOL.name]: lookUp },
  stopWhen: stepCountIs(2),
  onError: () => {},
});
for await (const part of run.fullStream) {
  if (part.type === "error") throw new Error(part.error.message ?? JSON.stringify(part.error));
}
export const answer = await run.text;
