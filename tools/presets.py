"""Call syntaxes under the names that vLLM and TabbyAPI give them. Learning needs none of the names."""

from tools.syntax import Syntax

_ENVELOPE = '{"name": "{name}", "arguments": {arguments}}'

HERMES = Syntax(call=f"<tool_call>\n{_ENVELOPE}\n</tool_call>", separator="\n")


def _array(start: str, end: str = "", call: str = _ENVELOPE) -> Syntax:
    return Syntax(start=f"{start}[", call=call, separator=", ", end=f"]{end}")


def _pythonic(start: str, separator: str, end: str) -> Syntax:
    return Syntax(
        start=start,
        call="{name}({arguments})",
        separator=separator,
        end=end,
        argument="{key}={value}",
        argument_separator=", ",
        quote='"',
    )


def _function_tags(tag: str, framing: str) -> Syntax:
    return Syntax(
        call=f"<{tag}>\n<function={{name}}>\n{{arguments}}</function>\n</{tag}>",
        separator="\n",
        argument=f"<parameter={{key}}>{framing}{{value}}{framing}</parameter>\n",
    )


def _key_tags(gap: str) -> Syntax:
    return Syntax(
        call=f"<tool_call>{{name}}{gap}{{arguments}}</tool_call>",
        separator=gap,
        argument=f"<arg_key>{{key}}</arg_key>{gap}<arg_value>{{value}}</arg_value>{gap}",
    )


def _invoke_tags(group: str, prefix: str = "", flagged: bool = False) -> Syntax:
    def argument(flag: str) -> str:
        return f'<{prefix}parameter name="{{key}}"{flag}>{{value}}</{prefix}parameter>\n'

    return Syntax(
        start=f"<{group}>\n",
        call=f'<{prefix}invoke name="{{name}}">\n{{arguments}}</{prefix}invoke>\n',
        end=f"</{group}>",
        argument=argument(' string="true"' if flagged else ""),
        typed_argument=argument(' string="false"') if flagged else "",
    )


def _deepseek(call: str, separator: str) -> Syntax:
    return Syntax(
        start="<｜tool▁calls▁begin｜>",
        call=f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>",
        separator=separator,
        end="<｜tool▁calls▁end｜>",
    )


HARMONY = Syntax(
    call=" to=functions.{name}<|channel|>commentary json<|message|>{arguments}",
    other_heads=("<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",),
)

_MUSE = _invoke_tags("atem:function_calls", "atem:")

_MISTRAL = (
    Syntax(call="[TOOL_CALLS]{name}[ARGS]{arguments}"),
    Syntax(call="[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]{arguments}"),
    _array("[TOOL_CALLS]"),
)

_FAMILIES = {
    "hermes qwen3_json": HERMES,
    "llama llama3_json llama4_json": Syntax(call='{"name": "{name}", "parameters": {arguments}}'),
    "pythonic llama4_pythonic": _pythonic("[", ", ", "]"),
    "olmo3": _pythonic("<function_calls>", "\n", "</function_calls>"),
    "lfm2": _pythonic("<|tool_call_start|>[", ", ", "]<|tool_call_end|>"),
    "openai harmony": HARMONY,
    "qwen3_coder qwen3_xml qwen3_5 qwen4 step3p5 step3_5 step3_7": _function_tags("tool_call", "\n"),
    "seed_oss": _function_tags("seed:tool_call", ""),
    "glm45 glm4_5 glm4_6 ling3": _key_tags("\n"),
    "glm47 glm4_7 laguna poolside_v1": _key_tags(""),
    "hy_v3 hy3": Syntax(
        start="<tool_calls:opensource>\n",
        call="<tool_call:opensource>{name}<tool_sep:opensource>\n{arguments}</tool_call:opensource>\n",
        end="</tool_calls:opensource>",
        argument="<arg_key:opensource>{key}</arg_key:opensource>\n"
        "<arg_value:opensource>{value}</arg_value:opensource>\n",
    ),
    "minimax_m2 minimax_m2_1 minimax_m2_5": _invoke_tags("minimax:tool_call"),
    "deepseek_v3": _deepseek("function<｜tool▁sep｜>{name}\n```json\n{arguments}\n```", "\n"),
    "deepseek_v31": _deepseek("{name}<｜tool▁sep｜>{arguments}", ""),
    "deepseek_v32": _invoke_tags("｜DSML｜function_calls", "｜DSML｜", flagged=True),
    "deepseek_v4 dsv4": _invoke_tags("｜DSML｜tool_calls", "｜DSML｜", flagged=True),
    "deepseek_v41": _invoke_tags("｜DSML｜ calls", "｜DSML｜ ", flagged=True),
    "kimi_k2": Syntax(
        start="<|tool_calls_section_begin|>",
        call="<|tool_call_begin|>functions.{name}:{index}<|tool_call_argument_begin|>{arguments}<|tool_call_end|>",
        end="<|tool_calls_section_end|>",
    ),
    "mistral": _MISTRAL[0],
    "mistral_old": _MISTRAL[-1],
    "granite": _array("<|tool_call|>"),
    "hunyuan_a13b": _array("<tool_calls>", "</tool_calls>"),
    "apertus": _array("<|tools_prefix|>", call='{"{name}": {arguments}}'),
    "cohere_command3 cohere_command4": _array(
        "<|START_ACTION|>",
        "<|END_ACTION|>",
        '{"tool_call_id": "{index}", "tool_name": "{name}", "parameters": {arguments}}',
    ),
    "gemma4": Syntax(
        call="<|tool_call>call:{name}{{arguments}}<tool_call|>",
        argument="{key}:{value}",
        argument_separator=",",
        quote='<|"|>',
    ),
    "muse_glimmer muse glimmer": Syntax(
        call=f" to={{name}}<|message|>{_MUSE.start}{_MUSE.call}{_MUSE.end}",
        separator="<|eom|><|start|>assistant",
        argument=_MUSE.argument,
    ),
    "inkling": Syntax(
        call='<|message_model|>{name}<|content_invoke_tool_json|>{"name":"{name}","args":{arguments}}<|end_message|>'
    ),
}

PRESETS = {name: syntax for names, syntax in _FAMILIES.items() for name in names.split()}

# vLLM has one name for all of a family's generations. The template tells which of them is meant.
GENERATIONS = {"mistral": _MISTRAL}
