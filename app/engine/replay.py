"""A job that can read cached pages again without taking them out of the cache.

A recurrent model resumes only from a checkpoint, so it replays the pages that are cached beyond the last one.
"""

from typing import Any

from exllamav3 import Job

from app.engine.sizing import PAGE


class ReplayingJob(Job):
    def prefill(self, results: list[dict[str, Any]], chunk_size: int | None = None) -> None:
        """The library marks the page after each chunk as empty. Were the replay to stop there, every other
        conversation with that page would lose all that follows it, checkpoints included."""
        (sequence,) = self.sequences
        replays = self.recurrent_state is not None and not self.is_prefill_done()
        full = [page for page in sequence.allocated_pages if page.kv_position == PAGE] if replays else []
        super().prefill(results, chunk_size)
        for page in full:
            page.kv_position = PAGE
