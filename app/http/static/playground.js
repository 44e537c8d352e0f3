// The playground's state and controls. The history lives here, and nothing is stored on the server.

import { base, call, events } from "./api.js";
import * as snippets from "./snippets.js";
import * as transcript from "./transcript.js";

const $ = (id) => document.getElementById(id);

let key = sessionStorage.getItem("key") ?? "";
let models = [];
let history = [];
let running = null;

function notify(text) {
  $("notice").textContent = text ?? "";
  $("notice").hidden = !text;
}

function fill(select, options) {
  const chosen = select.value;
  select.replaceChildren(...options.map(([label, value]) => new Option(label, value, false, value === chosen)));
}

async function listModels() {
  try {
    models = (await (await call("models", key)).json()).data;
    models.sort((a, b) => (b.status === "loaded") - (a.status === "loaded"));
    fill($("model"), models.map(({ id }) => [id, id]));
    $("key-form").hidden = !key;
    showModel();
  } catch (error) {
    notify(error.status === 401 ? (key ? "The server does not know this key." : "This server needs a key.") : error.message);
    if (error.status === 401) {
      $("key-form").hidden = false;
      $("key").focus();
    }
  }
}

function showModel() {
  const model = models.find(({ id }) => id === $("model").value);
  fill($("effort"), [["default", ""], ...(model?.reasoning_efforts ?? []).map((effort) => [effort, effort])]);
  notify(model?.problem && `The latest edit of this model's settings is not in use. ${model.problem}`);
}

function readTool(fields) {
  const [name, description, schema] = ["name", "description", "parameters"].map((each) => fields.elements[each].value);
  try {
    return { type: "function", name, description, parameters: JSON.parse(schema || "{}"), strict: fields.elements.strict.checked };
  } catch (error) {
    throw new Error(`The parameters of ${name} are not JSON. ${error.message}`);
  }
}

function requestFor(input) {
  const tools = [...$("tools").children].map(readTool);
  return {
    model: $("model").value,
    ...($("instructions").value && { instructions: $("instructions").value }),
    ...($("effort").value && { reasoning: { effort: $("effort").value } }),
    ...(tools.length && { tools }),
    ...(tools.length && $("required").checked && input.at(-1).role && { tool_choice: "required" }),
    input,
  };
}

/** An output item with only what the next request needs of it. */
function replayed({ type, role, content, call_id, name, arguments: text }) {
  if (type === "function_call") return { type, call_id, name, arguments: text };
  return type === "message" ? { role, content: content.map((part) => part.text).join("") } : { type, content };
}

function setRunning(controller) {
  running = controller;
  $("send").hidden = !!running;
  $("stop").hidden = !running;
  $("transcript").ariaBusy = String(!!running);
}

async function stream(request, signal) {
  const began = performance.now();
  const waiting = transcript.note("Waiting for the model…");
  let write, firstToken, response;
  try {
    for await (const event of events({ ...request, stream: true, store: false, include: ["ponder.trace"] }, key, signal)) {
      response = event.response ?? response;
      if (event.type === "response.output_item.added") {
        const { type, name } = event.item;
        waiting.remove();
        firstToken ??= performance.now() - began;
        write = transcript.add(type, "", name && `Call to ${name}`);
      } else if (event.type.endsWith(".delta")) {
        write(event.delta);
      }
    }
  } finally {
    waiting.remove();
  }
  if (!response?.usage || response.error) throw new Error(response?.error?.message ?? "The connection was lost.");
  transcript.note(transcript.describe(response, firstToken, performance.now() - began));
  return response;
}

/** Returns whether the model answered. If it did not, the history is as it was. */
async function respond(input) {
  setRunning(new AbortController());
  const { signal } = running;
  try {
    const request = requestFor(input);
    for (const name of ["curl", "python"]) $(name).textContent = snippets[name](base, request, !!key);
    const { output, trace } = await stream(request, signal);
    for (const [name, text] of Object.entries(trace)) $(`trace-${name}`).textContent = text ?? "(stripped)";
    history = [...input, ...output.map(replayed)];
    askForResults(output.filter((item) => item.type === "function_call"));
    return true;
  } catch (error) {
    if (!signal.aborted) transcript.add("error", error.message);
    else if (signal.reason !== "reset") transcript.note("Stopped. This turn is left out of the history.");
    return false;
  } finally {
    setRunning(null);
    (transcript.nextResult() ?? $("message")).focus();
    listModels();
  }
}

function askForResults(calls) {
  for (const each of calls) {
    transcript.askForResult(each, (output) => {
      history.push({ type: "function_call_output", call_id: each.call_id, output });
      if (transcript.nextResult()) transcript.nextResult().focus();
      else respond(history);
    });
  }
}

$("composer").addEventListener("submit", async (event) => {
  event.preventDefault();
  const content = $("message").value;
  if (running || !content.trim()) return;
  $("message").value = "";
  transcript.dropResults();
  transcript.add("user", content);
  if (!(await respond([...history, { role: "user", content }]))) $("message").value ||= content;
});

$("message").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    $("composer").requestSubmit();
  }
});

$("stop").addEventListener("click", () => running?.abort());
document.addEventListener("keydown", (event) => event.key === "Escape" && running?.abort());
$("model").addEventListener("change", showModel);

$("reset").addEventListener("click", () => {
  running?.abort("reset");
  history = [];
  transcript.clear();
  document.querySelectorAll("aside pre").forEach((pre) => pre.replaceChildren());
  $("message").focus();
});

$("key-form").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", (key = $("key").value.trim()));
  $("message").focus();
  listModels();
});

$("add-tool").addEventListener("click", () => {
  const fields = $("tools").appendChild(transcript.instance("tool"));
  $("choice").hidden = false;
  fields.elements.name.focus();
  fields.querySelector("button").addEventListener("click", () => {
    fields.remove();
    $("choice").hidden = !$("tools").children.length;
    $("add-tool").focus();
  });
});

for (const button of document.querySelectorAll("[data-copies]")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren($(button.dataset.copies));
    // The newer clipboard API is missing on a page that comes over plain HTTP from another machine.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

$("key").value = key;
listModels();
