from contextlib import closing

import pytest

from tests.system.programs import PostgreSQL


@pytest.fixture(scope="session")
def postgresql():
    with closing(PostgreSQL()) as server:
        yield server
