"""Writes a model folder without weights, with a small byte-level BPE tokenizer."""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

# ASCII only, so that every other character takes several tokens. Merges such as ".</" and "><" give
# tokens that reach across the edge of a marker.
CORPUS = """
The user asks about the weather in Paris, so I should think first and then call a tool for the answer.
You are a helpful assistant. Here is the system message, with some functions that you may use when needed.
Let me check what this result means: it is sunny today, and there will be rain in other cities tomorrow.
Hello world! One, two, three, four. What do we know? Nothing more than reasoning, analysis and final text.
<think>Done.</think><tool_call>{"name": "get_weather", "arguments": {"city": "Paris"}}</tool_call>
<function=search><parameter=query>value</parameter></function> [{"type": "string", "description": ""}]

"""


def make_model(
    folder,
    template,
    added_tokens=(),
    special_tokens=(),
    stop_tokens=("<|im_end|>",),
    context=8192,
    state=None,
    sees=False,
):
    """`added_tokens` are single tokens but not special. Stop tokens are special, and the first is the EOS.

    A `state` of "linear" or "window" makes the model recurrent.
    """
    tokenizer = _train()
    special = dict.fromkeys([*stop_tokens, *special_tokens])
    tokenizer.add_special_tokens([AddedToken(text, normalized=False) for text in special])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in added_tokens if text not in special])
    stop_ids = [tokenizer.token_to_id(text) for text in stop_tokens]
    files = {
        "config.json": {
            "architectures": ["ScriptedForCausalLM"],
            "vocab_size": tokenizer.get_vocab_size(),
            "max_position_embeddings": context,
            "eos_token_id": stop_ids[0],
            "scripted_state": state,
            "vision_config": {"scripted": True} if sees else None,
        },
        "generation_config.json": {"eos_token_id": stop_ids},
        "tokenizer_config.json": {"chat_template": template, "eos_token": stop_tokens[0]},
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return folder


def _train():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([CORPUS], trainer)
    return tokenizer
