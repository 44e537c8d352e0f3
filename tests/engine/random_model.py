"""Small models with random weights, and transformers' own view of what they should write."""

import json
import random

import pytest
import torch
import transformers

from tests.corpus import OWN_FILES
from tests.scripted import Script, make_model

SHAPE = {
    "vocab_size": 640,  # wider than the tokenizer, as most models' heads are
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "max_position_embeddings": 4096,
    "initializer_range": 0.06,  # enough for every logit to depend on the context
    "tie_word_embeddings": False,
}


def prompt_of(length, seed):
    return random.Random(seed).choices(range(500), k=length)


class RandomModel:
    def __init__(self, folder, model_type="qwen3", chats=False, **options):
        self.template = OWN_FILES["envelope"]
        chat = self.template.read_text(encoding="utf-8"), ["<think>", "</think>", "<tool_call>"], ["<|im_start|>"]
        self.folder = make_model(folder, *(chat if chats else [""]))
        self.vocabulary = Script(folder).tokenizer.get_vocab_size()
        self.stop = json.loads((self.folder / "config.json").read_text())["eos_token_id"]
        tokens = {"eos_token_id": self.stop, "bos_token_id": None, "pad_token_id": None}
        config = transformers.AutoConfig.for_model(model_type, **SHAPE | tokens | options)
        torch.manual_seed(0)
        self.network = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
        for weight in self.network.parameters():  # a GPU casts them to half precision, and loses nothing
            weight.data = weight.data.half().float()
        self.network.eval().save_pretrained(folder)

    @torch.inference_mode()
    def logprobs(self, prompt, tokens):
        """One row for each of `tokens`, given all before it."""
        logits = self.network(torch.tensor([prompt + tokens]), use_cache=False).logits
        return logits[0, len(prompt) - 1 : -1, : self.vocabulary].log_softmax(-1)

    def check(self, prompt, result, tolerance):
        """Compares log probabilities, not tokens: half precision may break a near tie the other way."""
        assert result.ending == "length", result.error
        rows = self.logprobs(prompt, result.tokens).tolist()
        for token, odds, row in zip(result.tokens, result.odds, rows, strict=True):
            assert odds.logprob == pytest.approx(row[token], abs=tolerance)
            assert [value for _, value in odds.top] == pytest.approx(
                [row[other] for other, _ in odds.top], abs=tolerance
            )
            assert odds.top[0][1] == pytest.approx(max(row), abs=tolerance)
