"""A scripted model with room for an agent's prompts, and a record of what reaches the server."""

import copy

import pytest

from app.http import chat, responses, websocket
from tests.clients.launch import CONTEXT
from tests.conftest import ADDED, SPECIAL
from tests.corpus import OWN_FILES, OWN_STOPS
from tests.scripted import make_model

PARSERS = {
    "http": (responses, "parse_request"),
    "websocket": (websocket, "parse_request"),
    "chat": (chat, "parse_chat_request"),
}


@pytest.fixture(scope="session")
def scripted_folder(tmp_path_factory):
    template = OWN_FILES["envelope"].read_text(encoding="utf-8")
    return make_model(tmp_path_factory.mktemp("model"), template, ADDED, SPECIAL, OWN_STOPS, context=CONTEXT)


@pytest.fixture
def received(monkeypatch):
    """The bodies of the requests, under each transport that was used."""
    bodies = {}

    def recording(transport, parse):
        def record(body):
            bodies.setdefault(transport, []).append(copy.deepcopy(body))
            return parse(body)

        return record

    for transport, (module, name) in PARSERS.items():
        monkeypatch.setattr(module, name, recording(transport, getattr(module, name)))
    return bodies
