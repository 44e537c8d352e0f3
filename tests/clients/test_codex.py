"""Codex CLI, editing a file and calling an MCP tool in a temporary project."""

import json
import sys

import pytest

from tests.clients.launch import CODEX, CONTEXT, PROGRAMS, launch

TASK = "Put the weather in the notes."
BEFORE, AFTER = "Weather: unknown\n", 'Weather: "rain" in Tromsø \\ <cold>\n'
PATCH = f"*** Begin Patch\n*** Update File: notes.txt\n@@\n-{BEFORE}+{AFTER}*** End Patch"
THOUGHTS = ["First the forecast.", "Now the notes.", "That is all."]

CONFIG = """
model = "test-model"
model_provider = "ponder"
web_search = "disabled"
approval_policy = "never"
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
{settings}

[model_providers.ponder]
name = "Ponder"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
{provider}

[features]
goals = false
apps = false
plugins = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false
unbounded_connection_retries = false

[agents]
enabled = false

[analytics]
enabled = false

[feedback]
enabled = false

[mcp_servers.weather]
command = {python}
args = {arguments}
required = true
"""


class Codex:
    def __init__(self, url, folder):
        self.url, self.home = url, folder / "home"
        self.notes, self.calls = folder / "project/notes.txt", folder / "calls.jsonl"
        self.home.mkdir()
        self.notes.parent.mkdir()
        self.notes.write_text(BEFORE, encoding="utf-8")

    def configure(self, *provider, settings="", catalogue=True):
        provider += (f'model_catalog_url = "{self.url}/v1/models"',) * catalogue
        config = CONFIG.format(
            url=self.url,
            settings=settings,
            provider="\n".join(provider),
            python=json.dumps(sys.executable),
            arguments=json.dumps([str(PROGRAMS / "mcp_server.py"), str(self.calls)]),
        )
        (self.home / "config.toml").write_text(config, encoding="utf-8")

    def run(self, *arguments):
        return launch([CODEX, *arguments], self.home, self.notes.parent, CODEX_HOME=str(self.home))

    def work(self):
        """The items that Codex showed."""
        events = self.run("exec", "--json", "--strict-config", "--skip-git-repo-check", TASK)
        assert events[-1]["type"] == "turn.completed", events
        return [event["item"] for event in events if event["type"] == "item.completed"]

    def logged(self, kind):
        [log] = self.home.glob("sessions/**/*.jsonl")
        payloads = [json.loads(line)["payload"] for line in log.read_bytes().splitlines()]
        return [payload for payload in payloads if payload.get("type") == kind]


@pytest.fixture
def codex(server, tmp_path):
    return Codex(server.url, tmp_path)


def turn(template, thought, name, **arguments):
    """A thought and a call, as a model with that template writes them."""
    if template == "envelope":
        call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
        return f"<think>\n{thought}\n</think>\n\n<tool_call>\n{call}\n</tool_call>"
    values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"{thought}\n</think>\n\n<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


def texts(items, kind):
    return [item["text"] for item in items if item["type"] == kind]


@pytest.mark.parametrize("template", ["tagged", "envelope"])
@pytest.mark.parametrize("transport", ["http", "websocket"])
def test_codex_calls_an_mcp_tool_and_patches_a_file(server, script, codex, received, transport, template):
    server.use(template)
    asking = turn(template, THOUGHTS[0], "mcp__weather__get_weather", city="Tromsø")
    patching = turn(template, THOUGHTS[1], "apply_patch", input=PATCH)
    script.say(asking)
    script.say(patching, when="rain, 9 C")
    script.say("<think>" * (template == "envelope") + f"{THOUGHTS[2]}</think>Noted.", when="M notes.txt")
    codex.configure(f"supports_websockets = {json.dumps(transport == 'websocket')}")

    items = codex.work()

    kinds = ["reasoning", "mcp_tool_call", "reasoning", "file_change", "reasoning", "agent_message"]
    assert [item["type"] for item in items] == kinds, items
    assert (texts(items, "reasoning"), texts(items, "agent_message")) == (THOUGHTS, ["Noted."])
    assert json.loads(codex.calls.read_text()) == {"city": "Tromsø"}
    assert codex.notes.read_text(encoding="utf-8") == AFTER
    assert list(received) == [transport]
    assert ("previous_response_id" in received[transport][-1]) == (transport == "websocket")
    prompt = script.decode(script.prompts[-1])
    assert asking in prompt and patching in prompt


def test_codexs_own_grammar_corrects_a_patch_that_is_written_raw(server, script, codex):
    server.use("tagged")
    script.say(turn("tagged", THOUGHTS[1], "apply_patch", input=PATCH.replace("*** Begin", "*#* Begin")))
    script.say("Hm.</think>Noted.", when="<|im_start|>tool\n")
    codex.configure()
    assert texts(codex.work(), "agent_message") == ["Noted."]
    assert codex.notes.read_text(encoding="utf-8") == AFTER


def test_codex_takes_the_context_window_and_the_efforts_from_the_catalogue(server, script, codex):
    server.use("tagged", reasoning={"effort": "xhigh"})
    codex.configure()
    [catalogue] = codex.run("debug", "models")
    [model] = [model for model in catalogue["models"] if model["slug"] == "test-model"]
    assert [level["effort"] for level in model["supported_reasoning_levels"]] == ["none", "low", "medium", "xhigh"]
    script.say("Hm.</think>Done.")
    assert texts(codex.work(), "agent_message") == ["Done."]
    assert script.decode(script.prompts[-1]).startswith("<|im_start|>effort\nxhigh")
    [started] = codex.logged("task_started")
    assert started["model_context_window"] == CONTEXT * model["effective_context_window_percent"] // 100


@pytest.mark.parametrize(
    ("effort", "written", "thoughts", "in_prompt"),
    [("low", "Hm.</think>Done.", ["Hm."], "effort\nlow"), ("none", "Done.", [], "<think>\n\n</think>")],
)
def test_the_effort_chosen_in_codex_reaches_the_template(server, script, codex, effort, written, thoughts, in_prompt):
    server.use("tagged")
    script.say(written)
    codex.configure(settings=f'model_reasoning_effort = "{effort}"')
    items = codex.work()
    assert (texts(items, "reasoning"), texts(items, "agent_message")) == (thoughts, ["Done."])
    assert in_prompt in script.decode(script.prompts[-1])


def test_codex_runs_without_the_catalogue(script, codex):
    asking = turn("envelope", THOUGHTS[0], "mcp__weather__get_weather", city="Tromsø")
    script.say(asking)
    script.say(f"<think>{THOUGHTS[2]}</think>It rains.", when="rain, 9 C")
    codex.configure(catalogue=False)
    items = codex.work()
    assert (texts(items, "reasoning"), texts(items, "agent_message")) == (THOUGHTS[::2], ["It rains."])
    assert json.loads(codex.calls.read_text()) == {"city": "Tromsø"}
    assert asking in script.decode(script.prompts[-1])


@pytest.mark.parametrize("transport", ["http", "websocket"])
def test_codex_goes_on_from_a_summary_that_the_server_made(script, codex, received, transport):
    summary = "The forecast was fetched, and it is wet."
    script.say(turn("envelope", THOUGHTS[0], "mcp__weather__get_weather", city="Tromsø"))
    script.say(summary, when="Write a summary of the conversation")
    script.say("It rains.", when=summary)
    codex.configure(
        'capabilities = { remote_compaction = "v2" }',
        f"supports_websockets = {json.dumps(transport == 'websocket')}",
        settings="model_auto_compact_token_limit = 3000",
    )

    assert texts(codex.work(), "agent_message") == ["It rains."]

    assert list(received) == [transport]
    *_, compacting, last = ([item.get("type") for item in body["input"]] for body in received[transport])
    assert compacting[-1] == "compaction_trigger" and "compaction" in last
    *_, summarised, prompt = map(script.decode, script.prompts)
    assert "rain, 9 C" in summarised and "rain, 9 C" not in prompt
    assert TASK in prompt and summary in prompt
