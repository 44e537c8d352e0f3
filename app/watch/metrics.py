"""Counts what is served, for Prometheus, and writes each request's line in the log."""

import logging
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from app.models.pool import Pool
from responses.errors import ApiError, Unavailable
from responses.response import Response, Usage

log = logging.getLogger(__name__)

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.registry = registry = CollectorRegistry()
        self._responses = Counter("ponder_responses", "Responses that ended", ["model", "status"], registry=registry)
        self._refusals = Counter("ponder_errors", "Requests answered with an error", ["status"], registry=registry)
        self._tokens = Counter("ponder_tokens", "Tokens in responses' usage", ["model", "kind"], registry=registry)
        self._first_token, self._duration = (
            Histogram(f"ponder_{name}_seconds", about, ["model"], buckets=_SECONDS, registry=registry)
            for name, about in [("first_token", "From a request to its first token"), ("response", "And to its end")]
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def ended(self, response: Response, usage: Usage, arrived_at: float, first_token_at: float | None) -> None:
        now, model = time.monotonic(), response.model
        status = "disconnected" if response.status == "in_progress" else response.status
        tokens = {
            "input": usage.input_tokens,
            "cached": usage.input_tokens_details.cached_tokens,
            "output": usage.output_tokens,
            "reasoning": usage.output_tokens_details.reasoning_tokens,
        }
        fields: dict[str, object] = {"model": model, "status": status, **tokens, "seconds": round(now - arrived_at, 3)}
        self._responses.labels(model, status).inc()
        self._duration.labels(model).observe(now - arrived_at)
        for kind, count in tokens.items():
            self._tokens.labels(model, kind).inc(count)
        if first_token_at is not None:
            self._first_token.labels(model).observe(first_token_at - arrived_at)
            fields["first_token"] = round(first_token_at - arrived_at, 3)
            fields["tokens_per_second"] = round(max(usage.output_tokens - 1, 0) / max(now - first_token_at, 1e-6), 1)
        if response.error:
            fields |= _cause(response.error.code, response.error.message)
        log.info("response", extra={"fields": fields | {"id": response.id}})

    def refused(self, error: ApiError) -> None:
        self._refusals.labels(error.status).inc()
        log.info("error", extra={"fields": {"status": error.status, **_cause(error.problem.code, str(error))}})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        pool = self._pool
        engines = [engine for slot in pool.slots.values() if (engine := slot.running)]
        yield GaugeMetricFamily("ponder_requests_waiting", "For a model to load", len(pool.waiting))
        yield GaugeMetricFamily("ponder_requests_running", "On a model that is loaded", len(pool.granted))
        yield GaugeMetricFamily("ponder_jobs", "In the engines, queued or not", sum(e.job_count for e in engines))
        loaded = GaugeMetricFamily("ponder_model_loaded", "1 while a model's engine runs", labels=["model"])
        for name, entry in pool.catalog.entries.items():
            slot = pool.slots.get(entry.card.source.weights) if entry.card else None
            loaded.add_metric([name], bool(slot and slot.running))
        yield loaded


def _cause(code: str, message: str) -> dict[str, object]:
    """Any other message may quote the request, so it stays out of the log."""
    return {"code": code, "cause": message if code == Unavailable.code else None}
