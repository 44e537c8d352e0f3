"""The store's own tests, on PostgreSQL, and what is particular to sharing one."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from app.store import chains, conversations
from app.store.postgres import Postgres
from app.store.store import Store
from config.errors import ConfigError
from responses.conversation import Conversation
from responses.items import Message
from tests.app.test_background import *  # noqa: F403
from tests.app.test_store import *  # noqa: F403
from tests.scripted import WORKER
from tests.server import Server


@pytest.fixture(scope="module")
def running_server(scripted_folder, postgresql):
    with closing(Server(scripted_folder, Postgres(postgresql.new_database(), "secret"), WORKER)) as server:
        yield server


def test_this_is_postgresql(server):
    assert server.store.backend.reading.dialect.name == "postgresql"


def test_only_the_first_secret_is_accepted_until_its_proof_is_deleted(postgresql):
    url = postgresql.new_database()
    for secret in ("first", "first"):
        Store(Postgres(url.replace("postgresql:", "postgres:"), secret), 30).close()
    with closing(Postgres(url, "second")) as backend, pytest.raises(ConfigError, match="PONDER_SECRET is not the one"):
        Store(backend, 30)
    with psycopg.connect(url) as db:
        db.execute("DELETE FROM secret")
    Store(Postgres(url, "second"), 30).close()


@pytest.mark.parametrize(
    ("url", "secret", "cause"),
    [
        ("{url}", "", "needs PONDER_SECRET"),
        ("mysql://a:hunter2@127.0.0.1/b", "a", "must look like"),
        ("hunter2", "a", "must look like"),
        ("{url}_absent?password=hunter2", "a", "cannot be opened.*does not exist"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_without_its_password(postgresql, url, secret, cause):
    url = url.format(url=postgresql.new_database())
    with pytest.raises(ConfigError, match=cause) as caught, closing(Postgres(url, secret)) as backend:
        Store(backend, 30)
    assert "hunter2" not in str(caught.value)


def test_replicas_that_build_and_delete_the_same_chains_at_once_lose_and_leave_nothing(postgresql):
    def churn(number):
        items = [Message("user", f"Shared {turn}.", id=f"msg_{turn}") for turn in range(5)]
        with closing(Postgres(url, "secret")) as backend:
            for turn in range(25):
                id = f"conv_{number}_{turn}"
                for work, *arguments in [
                    (conversations.create, "", Conversation(id, 0, {}), items),
                    (conversations.append, "", "conv_all", [Message("user", id)]),
                    (conversations.remove, "", id),
                ]:
                    with backend.writing.begin() as db:
                        work(db, *arguments)

    url = postgresql.new_database()
    with closing(Store(Postgres(url, "secret"), 30)) as store, ThreadPoolExecutor(4) as pool:
        with store.backend.writing.begin() as db:
            conversations.create(db, "", Conversation("conv_all", 0, {}), [])
        list(pool.map(churn, range(4)))
        with store.backend.reading.begin() as db:
            assert len(conversations.items(db, "", "conv_all")) == 100
            assert chains.find_items(db, "", ["msg_0"]) == {}
