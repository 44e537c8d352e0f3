// A request as code to paste. A key is read from the environment, and never written out.

export function curl(base, request, hasKey) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(`${base}/responses`)}`,
    ...(hasKey ? ['-H "authorization: Bearer $PONDER_API_KEY"'] : []),
    "-H 'content-type: application/json'",
    `-d ${quoted(JSON.stringify(request, null, 2))}`,
  ].join(" \\\n  ");
}

export function python(base, request, hasKey) {
  const key = hasKey ? 'os.environ["PONDER_API_KEY"]' : '"unused"';
  return [
    ...(hasKey ? ["import os"] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${literal(base)}, api_key=${key})`,
    "response = client.responses.create(",
    ...Object.entries(request).map(([name, value]) => `    ${name}=${literal(value, "    ")},`),
    ")",
    "print(response.output_text or response.output)",
  ].join("\n");
}

function literal(value, indent = "") {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  const inner = `${indent}    `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const entries = Object.entries(value).map(
    ([key, each]) => (open === "{" ? `${literal(key)}: ` : "") + literal(each, inner),
  );
  const line = open + entries.join(", ") + close;
  return line.length <= 60 ? line : `${open}\n${entries.map((entry) => `${inner}${entry},\n`).join("")}${indent}${close}`;
}
