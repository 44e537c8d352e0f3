"""Other people's servers, on loopback, for as long as a test needs them."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.server import until

HAPROXY_FILE = Path(__file__).parents[2] / "docs/examples/haproxy.cfg"


def find(name):
    """Debian keeps servers off a user's PATH."""
    folders = [os.environ["PATH"], "/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin")))]
    path = shutil.which(name, path=os.pathsep.join(folders))
    assert path, f"The system tests need {name}."
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))


class PostgreSQL:
    def __init__(self):
        self._folder, self._port = Path(tempfile.mkdtemp()), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=ponder", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.control("start")

    def control(self, action):
        options = f"-p {self._port} -h 127.0.0.1 -k {self._folder}"
        self._run("pg_ctl", action, "--wait", "--log", self._folder / "log", "--options", options)

    def new_database(self):
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://ponder@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def close(self):
        self.control("stop")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [find(program), "--pgdata", self._folder / "data", *arguments]
        subprocess.run(command, check=True, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL)


@contextmanager
def haproxy(*replicas):
    """The shipped configuration, as it is. Gives the router's URL."""
    port = free_port()
    addresses = {f"REPLICA_{number}": url.removeprefix("http://") for number, url in enumerate(replicas, 1)}
    with subprocess.Popen(
        [find("haproxy"), "-f", HAPROXY_FILE], env=addresses | {"ROUTER": f"127.0.0.1:{port}"}
    ) as router:
        try:
            until(lambda: is_open(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            router.send_signal(signal.SIGTERM)
