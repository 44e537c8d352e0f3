"""Prompts get the tokenizer's own ids, whatever its kind, and users' text gets no control token."""

import random

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from app.prompt.shield import Shield
from app.prompt.vocabulary import Vocabulary
from tests.scripted.folder import CORPUS

CONTROLS = [
    AddedToken("<s>", special=True),
    AddedToken("<|end|>", special=True, rstrip=True),
    AddedToken("<mask>", special=True, lstrip=True),
    AddedToken("</think>", normalized=False),
]
WORDS = ["the", " weather", " ", "\n", "  ", "é", "你", "<", "|", ">", *(token.content for token in CONTROLS)]


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.train_from_iterator([CORPUS], trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet()))
    return tokenizer


def sentencepiece():
    """Its merges can spell `</think>` whole."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    trainer = trainers.BpeTrainer(special_tokens=[f"<0x{byte:02X}>" for byte in range(256)])
    tokenizer.train_from_iterator([CORPUS, "a</think> b</think> c</think> " * 50], trainer)
    fresh = Tokenizer(tokenizer.model)
    fresh.pre_tokenizer, fresh.decoder = tokenizer.pre_tokenizer, tokenizer.decoder
    return fresh


@pytest.fixture(scope="module", params=[byte_level, sentencepiece])
def both(request, tmp_path_factory):
    tokenizer, folder = request.param(), tmp_path_factory.mktemp("tokenizer")
    tokenizer.add_tokens([*CONTROLS, AddedToken("    ", normalized=False)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return tokenizer, Vocabulary(folder)


def texts(words):
    chance = random.Random(1)
    return ["".join(chance.choices(words, k=chance.randint(1, 12))) for _ in range(300)]


def test_a_prompt_gets_the_ids_of_a_fresh_encode(both):
    tokenizer, vocabulary = both
    for text in texts(WORDS) * 2:
        assert vocabulary.encode(text) == tokenizer.encode(text).ids, text


def test_shielded_text_is_all_there_and_none_of_it_is_a_control_token(both):
    _, vocabulary = both
    shield = Shield(vocabulary.controls)
    for text in texts([*WORDS, "⸘", "1"]):
        first, *ids = vocabulary.encode("<s>" + shield.hide(text), shield.reveal)
        assert first == vocabulary.controls["<s>"]
        assert not set(ids) & set(vocabulary.controls.values()), text
        assert b"".join(map(vocabulary.bytes_of, ids)).decode() == text


def test_added_whitespace_is_no_control_token(both):
    assert set(both[1].controls) == {token.content for token in CONTROLS}


def test_a_continuation_gains_no_space(both):
    _, vocabulary = both
    for text in ("the", "\n</think>\n\n", " 你"):
        assert b"".join(map(vocabulary.bytes_of, vocabulary.encode_continuation(text))).decode() == text
