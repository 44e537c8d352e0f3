"""Two coding conversations of twelve turns: what the user and the tools say, and what the model is to write."""

from pathlib import Path

import msgspec

RUN = 8  # tokens in a row that must have occurred before, for them to count as copied

SYSTEM = (
    "You are a coding agent in the user's repository. Read code before you change it, keep changes small, "
    "and run the tests when they could tell you something. End with a brief, plain summary."
)


def tool(name, description, **parameters):
    properties = {key: {"type": "string", "description": text} for key, text in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


def tools(mark=""):
    """Tools open the prompt, so a `mark` of its own keeps a conversation from finding another's in the cache."""
    return [
        tool("read_file", f"Read a file from workspace {mark}.", path="Relative path"),
        tool("write_file", "Create or overwrite a file.", path="Relative path", content="The whole file"),
        tool("edit_file", "Replace text in a file.", path="Relative path", old="Exact text", new="Its replacement"),
        tool("run", "Run a shell command.", command="A bash command line"),
    ]


class Turn(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    user: str = ""
    think: str
    say: str = ""
    tool: str = ""
    arguments: dict[str, str] = {}
    result: str = ""

    @property
    def written(self):
        """In Qwen3.5's syntax, after a prompt that has opened the reasoning block."""
        values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in self.arguments.items())
        call = self.tool and f"<tool_call>\n<function={self.tool}>\n{values}</function>\n</tool_call>"
        return f"{self.think}\n</think>\n\n" + "\n\n".join(filter(None, [self.say, call]))

    @property
    def messages(self):
        """The reply and its result, as a template takes them."""
        reply = {"role": "assistant", "reasoning_content": self.think, "content": self.say}
        if not self.tool:
            return [reply]
        call = {"function": {"name": self.tool, "arguments": self.arguments}}
        return [reply | {"tool_calls": [call]}, {"role": "tool", "content": self.result}]


def read(name):
    text = Path(__file__).with_name(f"{name}.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[Turn]])["turns"]


def count_copied(turns, render, encode):
    """How many output tokens lie in a run that is in the prompt or earlier in the reply, and how many there are."""
    messages, copied, total = [{"role": "system", "content": SYSTEM}], 0, 0
    for turn in turns:
        if turn.user:
            messages.append({"role": "user", "content": turn.user})
        prompt, output = encode(render(messages, tools())), encode(turn.written)
        tokens, seen, covered = prompt + output, set(), set()
        for start in range(len(tokens) - RUN + 1):
            run = tuple(tokens[start : start + RUN])
            if start >= len(prompt) and run in seen:
                covered.update(range(start, start + RUN))
            seen.add(run)
        copied, total = copied + len(covered), total + len(output)
        messages += turn.messages
    return copied, total
