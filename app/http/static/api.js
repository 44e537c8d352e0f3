// Talks to the server that this page came from.

export const base = new URL("v1", location.href).href;

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function call(path, key, options = {}) {
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const reply = await fetch(`${base}/${path}`, { headers, ...options });
  if (reply.ok) return reply;
  const body = await reply.json().catch(() => null); // a proxy's errors are not JSON
  throw new Refusal(body?.error?.message ?? `The server answered ${reply.status}.`, reply.status);
}

export async function* events(request, key, signal) {
  const reply = await call("responses", key, { method: "POST", body: JSON.stringify(request), signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}
