"""The measures by name. Each takes the arena and yields figures, and raises if a server's output is wrong."""

from tests.bench.measures import agent, arguments, completion, decoding, history, requests, streaming, sweep

USUAL = {
    "editing": agent.editing,
    "mixed": agent.mixed,
    "drafting": decoding.drafting,
    "throughput": streaming.throughput,
    "token-cpu": streaming.token_cpu,
    "tiny": requests.tiny,
    "follow-up": history.follow_up,
    "stall": history.stall,
    "arguments": arguments.arguments,
    "schema": streaming.schema,
    "memory": requests.memory,
    "cpu-path": decoding.cpu_path,
    "sweep": sweep.features,
    "start-up": sweep.start_up,
}
ALL = USUAL | {"unscripted": decoding.unscripted, "guarantees": completion.guarantees}
