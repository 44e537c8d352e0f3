"""Reasoning formats under the names that vLLM gives them. Learning needs none of the names."""

from reasoning.format import DEFAULT_PAIRS, HARMONY, THINK, Channels, Pair, ReasoningFormat

_KNOWN = {pair.opener: pair for pair in DEFAULT_PAIRS}


def _channels(start: str, reasoning: str, answer: str, end: str) -> ReasoningFormat:
    return ReasoningFormat(channels=Channels(start, reasoning, answer, end), defaults=())


_FAMILIES = {
    "basic deepseek_r1 deepseek_v3 deepseek_v4 deepseek_v41 qwen3 qwen4 exaone4 glm45 glm47 kimi_k2 ling3 "
    "minimax_m2 nemotron_v3 olmo3 poolside_v1 step3 step3p5": ReasoningFormat(learnt=THINK),
    "ernie45 granite": ReasoningFormat(learnt=THINK, wrappers=(Pair("<response>", "</response>"),)),
    "hunyuan_a13b": ReasoningFormat(learnt=THINK, wrappers=(Pair("<answer>\n", "\n</answer>"),)),
    "hy_v3": ReasoningFormat(learnt=Pair("<think:opensource>", "</think:opensource>")),
    "seed_oss": ReasoningFormat(learnt=_KNOWN["<seed:think>"]),
    "mistral": ReasoningFormat(learnt=_KNOWN["[THINK]"]),
    "gemma4": ReasoningFormat(learnt=_KNOWN["<|channel>thought"]),
    "apertus": ReasoningFormat(learnt=_KNOWN["<|inner_prefix|>"], calls_inside=True),
    "cohere_command3 cohere_command4": ReasoningFormat(
        learnt=_KNOWN["<|START_THINKING|>"], wrappers=(Pair("<|START_RESPONSE|>", "<|END_RESPONSE|>"),)
    ),
    "openai_gptoss harmony": ReasoningFormat(channels=HARMONY, defaults=()),
    "muse_glimmer muse": _channels("<|start|>assistant", " to=self<|message|>", " to=user<|message|>", "<|eom|>"),
    "inkling": _channels("<|message_model|>", "<|content_thinking|>", "<|content_text|>", "<|end_message|>"),
}

PRESETS = {name: format for names, format in _FAMILIES.items() for name in names.split()}
