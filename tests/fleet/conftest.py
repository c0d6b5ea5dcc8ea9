import os
import tempfile
from contextlib import closing

import pytest

from normwatch.service.database import Database
from support.fleet import Desk, Redis, Site


@pytest.fixture(autouse=True)
def no_broker(monkeypatch):
    for name in ("NORMWATCH_BROKER_URL", "NORMWATCH_LEASE_SECONDS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def desk(database):
    return Desk(database)


@pytest.fixture
def light_desk(own_database):
    """On SQLite alone."""
    with closing(Database(os.environ["NORMWATCH_DATABASE_URL"])) as database:
        yield Desk(database)


@pytest.fixture
def broker(no_broker, monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="redis-") as folder:
        server = Redis(folder)
        server.start()
        monkeypatch.setenv("NORMWATCH_BROKER_URL", server.url)
        yield server
        server.kill()


@pytest.fixture
def site(database, broker, tmp_path):
    with Site(database, tmp_path, broker, suite="checks") as opened:
        yield opened
