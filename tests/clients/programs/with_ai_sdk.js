// A streamed tool loop with the Vercel AI SDK. It prints the same lines as screen.py.

import { createOpenResponses } from "@ai-sdk/open-responses";
import { createOpenAI } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [url, mode] = process.argv.slice(2);
const show = (kind, text) => console.log(JSON.stringify({ kind, text }));

const openai = createOpenAI({ baseURL: url, apiKey: "unused" });
const modes = {
  stored: { model: openai.responses("test-model") },
  stateless: { model: openai.responses("test-model"), providerOptions: { openai: { store: false } } },
  chat: { model: openai.chat("test-model") },
  "open-responses": { model: createOpenResponses({ name: "ponder", url: `${url}/responses` })("test-model") },
};

const result = streamText({
  ...modes[mode],
  prompt: "What is the weather in Tromsø?",
  tools: {
    get_weather: tool({
      inputSchema: z.object({ city: z.string() }),
      execute: ({ city }) => {
        show("tool", city);
        return "rain, 9 C";
      },
    }),
  },
  stopWhen: stepCountIs(3),
  maxRetries: 0,
});

for await (const part of result.fullStream) {
  if (part.type === "reasoning-delta") show("reasoning", part.text);
  if (part.type === "text-delta") show("text", part.text);
  if (part.type === "error" || part.type === "tool-error") throw part.error;
}
