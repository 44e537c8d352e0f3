import signal
import socket
import subprocess
import sys

import openai
import pytest
from click.testing import CliRunner

from app.cli import main
from tests import corpus
from tests.app.test_real_model import SMALL
from tests.process import PONDER, serving


def ponder(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def test_serve_loads_a_hub_model_says_where_and_answers_the_sdk(tmp_path):
    with serving([*PONDER, "serve", SMALL, "--port", 0], tmp_path) as server:
        with openai.OpenAI(base_url=server.url, api_key="unused") as client:
            answer = client.responses.create(model=SMALL, input="What is the capital of France?", temperature=0)
        server.send_signal(signal.SIGINT)
        server.wait(30)
        log = server.log()
    assert "Paris" in answer.output_text
    assert all(word in server.greeting for word in ("CPU", "8,192 tokens", f"curl {server.url}/responses"))
    assert "Traceback" not in log and "France" not in log
    assert server.returncode == 0


def test_the_servers_process_never_imports_torch():
    check = "import sys, app.cli.serve, app.cli.inspect; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_port_in_use_is_said_before_any_loading(scripted_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = ponder("serve", scripted_folder, "--port", taken.getsockname()[1])
    assert (result.exit_code, "Cannot listen on 127.0.0.1" in result.output) == (1, True)


def test_a_failed_self_check_is_said_at_start_up_with_yaml_to_try(scripted_folder, caplog, tmp_path, monkeypatch):
    monkeypatch.setenv("PONDER_HOME", str(tmp_path))
    result = ponder("serve", scripted_folder, "--port", 0, "--tool-call-parser", "pythonic")
    assert "self-check" in caplog.text and "tools:\n  syntax:" in caplog.text
    assert (result.exit_code, "There is no *.safetensors" in result.output) == (1, True)


def test_inspect_shows_the_dialect_its_origins_a_prompt_and_the_self_check(scripted_folder):
    result = ponder("inspect", scripted_folder, "--reasoning-parser", "deepseek_r1")
    assert result.exit_code == 0
    for text in (
        "the preset deepseek_r1",
        "Tool calls, from the template's rendering",
        "shape: envelope",
        "Rain, 9 °C",
    ):
        assert text in result.output
    assert result.output.endswith("Self-check passed\n")


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("--tool-call-parser", "hermes"), 1)])
def test_inspect_takes_a_lone_template(flags, code):
    result = ponder("inspect", corpus.OWN_FILES["channels"], *flags)
    assert (result.exit_code, "<|channel|>analysis" in result.output) == (code, True)


def test_an_unknown_parser_lists_the_valid_ones():
    result = ponder("inspect", corpus.OWN_FILES["plain"], "--tool-call-parser", "nope")
    assert (result.exit_code, "hermes" in result.output, "Traceback" in result.output) == (1, True, False)


def test_without_a_key_the_server_stays_on_loopback(scripted_folder, monkeypatch):
    monkeypatch.delenv("PONDER_API_KEYS", raising=False)
    result = ponder("serve", scripted_folder, "--host", "0.0.0.0")
    assert (result.exit_code, "Set PONDER_API_KEYS" in result.output) == (1, True)
