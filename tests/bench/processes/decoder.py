"""Greedy decoding with no server: a bare ExLlamaV3 generator loop, or transformers' `generate` in a given dtype.

Each line on stdin holds prompts and a token limit, and is answered with the tokens written and the seconds taken.
"""

import json
import sys
import time
from pathlib import Path

import torch

from config.settings import EngineSettings
from tests.bench.processes.worker import load_model


def bare_generator(folder):
    loaded = load_model(folder, EngineSettings())
    from exllamav3 import ArgmaxSampler, Generator, Job

    generator = Generator(loaded.model, loaded.cache, loaded.tokenizer, max_chunk_size=loaded.chunk_size)

    def decode(prompts, limit, may_stop):
        stops = loaded.tokenizer.config.eos_token_id_list if may_stop else []
        for prompt in prompts:
            generator.enqueue(Job(torch.tensor([prompt]), limit, sampler=ArgmaxSampler(), stop_conditions=stops))
        written = 0
        while generator.num_remaining_jobs():
            for result in generator.iterate():
                if result["eos"]:
                    written += result["new_tokens"] - (result["eos_reason"] == "stop_token")
        return written

    return decode


def transformers_generate(folder, dtype):
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(max(torch.get_num_threads() - 1, 1))  # as many as the CPU adapter takes
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)

    def decode(prompts, limit, may_stop):
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        model.generate(ids, attention_mask=mask, do_sample=False, min_new_tokens=limit, max_new_tokens=limit)
        return limit * len(prompts)

    return decode


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr  # the libraries print
    folder, *dtype = sys.argv[1:]
    decode = transformers_generate(folder, *dtype) if dtype else bare_generator(Path(folder))
    for line in sys.stdin:
        order, began = json.loads(line), time.perf_counter()
        written = decode(**order)
        print(json.dumps([written, time.perf_counter() - began]), file=answers, flush=True)
