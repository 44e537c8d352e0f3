"""SmolLM2-135M on the CPU, in fp32."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from app.models.locate import locate
from tests.bench import guarantees
from tests.reading import message
from tests.server import WAYS, Server

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "What is the capital of France?",
    "Write a Python function that adds two numbers.",
    "Count from one to five.",
    "Say 你好 and Grüße.",
    "Why is the sky blue?",
    "List three fruits.",
    "Hi",
    "Summarise this: " + "The tide comes in and the tide goes out. " * 30,
]
LIMIT = 24


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        server = Server(locate(SMALL, None, {}).path, tmp_path_factory.mktemp("home"))
    yield server
    server.close()


@pytest.fixture(scope="module")
def expected(real):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(real.folder)
    model = AutoModelForCausalLM.from_pretrained(real.folder, dtype=torch.float32)

    def greedy(question):
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
        )
        written = model.generate(**inputs, do_sample=False, max_new_tokens=LIMIT)[0, inputs["input_ids"].shape[1] :]
        return [message(tokenizer.decode(written, skip_special_tokens=True))]

    return [greedy(question) for question in QUESTIONS]


def ask(server, way, question):
    return server.ask(way, question, temperature=0, max_output_tokens=LIMIT)[0]


def test_greedy_text_alone_is_that_of_transformers(real, expected):
    real.use()
    assert [ask(real, way, question) for way, question in zip(WAYS, QUESTIONS, strict=False)] == expected[: len(WAYS)]


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_greedy_text_in_a_batch_of_eight_is_that_of_transformers(real, expected, api):
    real.use()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda i: ask(real, (api, i % 2 == 0), QUESTIONS[i]), range(8))) == expected


def test_constrained_requests_complete_and_are_valid_at_temperature_one(real):
    assert guarantees.completed(real, 16) >= 15
