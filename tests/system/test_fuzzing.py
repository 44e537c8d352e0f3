"""Schemathesis, against the server's own OpenAPI document."""

import subprocess
import sys
from pathlib import Path

import pytest

from app.store.postgres import Postgres
from tests.scripted import WORKER, Script
from tests.server import Server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.mark.parametrize("seed, database", [(1, "sqlite"), (2, "postgresql")])
def test_no_request_gets_a_500_or_an_answer_that_is_not_described(
    scripted_folder, postgresql, tmp_path, seed, database
):
    script = Script(scripted_folder)
    script.clear()
    script.say("<think>Hm.</think>Noted.")
    server = Server(
        scripted_folder, tmp_path if database == "sqlite" else Postgres(postgresql.new_database(), "a"), WORKER
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", CHECKS]
    options = ["--seed", str(seed), "--max-examples", "60", "--request-timeout", "60", "--suppress-health-check", "all"]
    try:
        result = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True, timeout=500)
    finally:
        server.close()
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert len(script.prompts) > 100
