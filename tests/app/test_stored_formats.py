"""What any version has stored opens, whole. Each sample is a dump of a database and what its client was told."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.scripted import WORKER
from tests.server import Server, frames

SAMPLES = sorted(Path(__file__).with_name("stored").glob("*.sql"))


@pytest.mark.parametrize("dump", SAMPLES, ids=lambda path: path.stem)
def test_a_stored_format_still_opens(dump, scripted_folder, script, tmp_path, monkeypatch):
    told = json.loads(dump.with_suffix(".json").read_text(encoding="utf-8"))
    monkeypatch.setenv("PONDER_SECRET", told["secret"])
    with closing(sqlite3.connect(tmp_path / "ponder.db")) as db:
        db.executescript(dump.read_text(encoding="utf-8"))
    with closing(Server(scripted_folder, tmp_path, WORKER, server={"retention_days": None})) as server:
        first, background, compacted = told["responses"]
        for response in told["responses"]:
            assert server.http.get(f"/v1/responses/{response['id']}").json().items() >= response.items()
        assert len(frames(server.http.get(f"/v1/responses/{background['id']}?stream=true").text)) > 8
        assert server.sdk.conversations.items.list(told["conversation"]["id"]).data[0].content[0].text == "A seed."
        if crashed := told.get("crashed"):
            events = frames(server.http.get(f"/v1/responses/{crashed}?stream=true").text)
            assert (events[-2]["type"], events[-1]["type"]) == ("response.output_text.delta", "response.failed")

        server.use("tagged")
        sealed = {"type": "reasoning", "encrypted_content": first["output"][0]["encrypted_content"]}
        for body, texts in (
            ({"previous_response_id": background["id"]}, ("A question.", "A first thought.", "A result.", "Done.")),
            ({"previous_response_id": compacted["id"]}, ("A summary.",)),
            ({"input": [sealed, {"role": "user", "content": "So?"}]}, ("A first thought.",)),
        ):
            server.respond(**{"input": "So?", "enable_thinking": False} | body)
            assert all(text in script.decode(script.prompts[-1]) for text in texts)
