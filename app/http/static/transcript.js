// Draws the conversation. Whatever a model or a user wrote goes in as text, never as markup.

const log = document.getElementById("transcript");
const HEADINGS = { user: "You", reasoning: "Reasoning", message: "Answer", result: "Result", error: "Error" };

export const instance = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

let following = true;
log.addEventListener("scroll", () => (following = log.scrollHeight - log.scrollTop - log.clientHeight < 40));
const follow = () => following && (log.scrollTop = log.scrollHeight);

export function clear() {
  log.replaceChildren();
}

/** Returns a function that adds to the item's text. */
export function add(kind, text = "", heading = HEADINGS[kind]) {
  const article = instance("item");
  article.className = kind;
  article.querySelector("h2").textContent = heading;
  const node = article.querySelector(".text").appendChild(new Text(text));
  log.append(article);
  following ||= kind === "user";
  follow();
  return (more) => {
    node.appendData(more);
    follow();
  };
}

export function note(text) {
  const line = Object.assign(document.createElement("p"), { className: "usage", textContent: text });
  log.append(line);
  follow();
  return line;
}

export function describe(response, firstToken, end) {
  const { input_tokens, output_tokens, input_tokens_details, output_tokens_details } = response.usage;
  const speed = (output_tokens - 1) / ((end - firstToken) / 1000);
  return [
    `${input_tokens} in (${input_tokens_details.cached_tokens} cached)`,
    `${output_tokens} out (${output_tokens_details.reasoning_tokens} reasoning)`,
    ...(firstToken ? [`first token ${(firstToken / 1000).toFixed(2)} s`] : []),
    ...(firstToken && speed > 0 && Number.isFinite(speed) ? [`${speed.toFixed(1)} tokens/s`] : []),
    ...(response.incomplete_details ? [`cut short: ${response.incomplete_details.reason}`] : []),
  ].join(" · ");
}

export function askForResult(call, answered) {
  const form = log.appendChild(instance("result"));
  const input = form.querySelector("input");
  input.placeholder = `What ${call.name} returns`;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    form.remove();
    add("result", input.value, `Result of ${call.name}`);
    answered(input.value);
  });
  follow();
}

export const nextResult = () => log.querySelector("form input");

export function dropResults() {
  log.querySelectorAll("form").forEach((form) => form.remove());
}
