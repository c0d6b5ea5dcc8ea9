import os
import uuid
from contextlib import closing

import pytest
from sqlalchemy import create_engine, make_url, text

from normwatch.service.database import Database
from support.needs import need


@pytest.fixture(scope="session")
def build_cache(tmp_path_factory):
    """Empty at the start, and shared by the workers so that each kernel is compiled once."""
    base = tmp_path_factory.getbasetemp()
    return (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"


@pytest.fixture(autouse=True, scope="session")
def isolated_session(build_cache):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("NORMWATCH_SERVER", "NORMWATCH_TOKEN", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "GITLAB_CI"):
            patch.delenv(name, raising=False)
        patch.setenv("NORMWATCH_CACHE_DIR", str(build_cache))
        patch.setenv("NORMWATCH_RETRY_SECONDS", "1")
        patch.setenv("NORMWATCH_DEVICE", "emulated")
        patch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
        yield


@pytest.fixture(autouse=True)
def own_database(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("NORMWATCH_DATABASE_URL", f"sqlite:///{tmp_path_factory.mktemp('database')}/normwatch.db")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, own_database, monkeypatch):
    if request.param == "sqlite":
        yield os.environ["NORMWATCH_DATABASE_URL"]
        return
    server = os.environ.get("NORMWATCH_TEST_POSTGRES")
    need(server, "PostgreSQL: run `scripts/with-postgres make test`, or set NORMWATCH_TEST_POSTGRES")
    name = f"normwatch_test_{uuid.uuid4().hex}"
    engine = create_engine(make_url(server).set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        url = make_url(server).set(database=name).render_as_string(hide_password=False)
        monkeypatch.setenv("NORMWATCH_DATABASE_URL", url)
        yield url
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    engine.dispose()


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as opened:
        yield opened
