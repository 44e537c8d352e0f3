import pytest

from tests.corpus import OWN_FILES, OWN_STOPS
from tests.scripted import WORKER, Script, make_model
from tests.server import WAYS, Server

ADDED = ("<think>", "</think>", "<tool_call>", "</tool_call>", "<|q|>")
SPECIAL = ("<|im_start|>", "<|start|>", "<|end|>", "<|message|>", "<|channel|>", "<|constrain|>", "<|pad|>")


@pytest.fixture(scope="session")
def scripted_folder(tmp_path_factory):
    template = OWN_FILES["envelope"].read_text(encoding="utf-8")
    return make_model(tmp_path_factory.mktemp("model"), template, ADDED, SPECIAL, OWN_STOPS, context=32768)


@pytest.fixture(scope="session")
def running_server(scripted_folder, tmp_path_factory):
    server = Server(scripted_folder, tmp_path_factory.mktemp("home"), WORKER)
    yield server
    server.close()


@pytest.fixture
def server(running_server):
    running_server.use("envelope")
    return running_server


@pytest.fixture
def script(scripted_folder):
    script = Script(scripted_folder)
    script.clear()
    return script


@pytest.fixture(params=WAYS, ids=lambda way: way[0] + "-streamed" * way[1])
def way(request):
    return request.param
