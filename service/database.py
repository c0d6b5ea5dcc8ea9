"""Opens the database, brings its tables up to date, and hands out transactions."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url, text
from sqlalchemy.orm import Session

from ..core.errors import InputError, UnavailableError

_MIGRATIONS = Path(__file__).parents[1] / "migrations"
# Any number that no other program sharing the database locks.
_MIGRATION_LOCK = 0x6E6F726D
_BUSY_SECONDS = 120


class Database:
    def __init__(self, url: str) -> None:
        parsed = _parse(url)
        self.title = parsed.render_as_string(hide_password=True).partition("?")[0]
        self._sqlite = parsed.get_backend_name() == "sqlite"
        try:
            self.engine = _sqlite_engine(parsed) if self._sqlite else create_engine(parsed, pool_pre_ping=True)
            self._migrate()
        except ImportError:
            raise UnavailableError('PostgreSQL needs psycopg; install normwatch with its "postgres" extra') from None
        except (exc.DBAPIError, OSError) as error:
            raise self._unavailable(error) from None

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Sees the database as it was at one moment."""
        with self._session({} if self._sqlite else {"isolation_level": "REPEATABLE READ"}) as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Commits at the end, or stores nothing."""
        with self._session({"writing": True}) as session:
            yield session
            session.commit()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _session(self, options: dict[str, Any]) -> Iterator[Session]:
        try:
            with Session(self.engine.execution_options(**options), expire_on_commit=False) as session:
                yield session
        except (exc.OperationalError, exc.TimeoutError) as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> UnavailableError:
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return UnavailableError(f"the database {self.title} cannot be used: {reason}")

    def _migrate(self) -> None:
        config = alembic_config()
        scripts = ScriptDirectory.from_config(config)
        with self.engine.connect() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision == scripts.get_current_head():
            return
        if revision and revision not in {script.revision for script in scripts.walk_revisions()}:
            raise UnavailableError(f"the database {self.title} was written by a newer normwatch; upgrade this one")
        with self.engine.execution_options(writing=True).begin() as connection:
            if not self._sqlite:
                connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


def _parse(url: str) -> URL:
    try:
        parsed: URL | None = make_url(url)
    except (exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.get_backend_name() in ("postgres", "postgresql"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed and parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return parsed.set(drivername="sqlite")
    raise InputError("NORMWATCH_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")


def _sqlite_engine(url: URL) -> Engine:
    Path(url.database or "").parent.mkdir(parents=True, exist_ok=True)
    engine = create_engine(url, connect_args={"timeout": _BUSY_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # transactions are begun below, not by the driver
        _use_wal(connection)
        connection.execute("PRAGMA foreign_keys = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A reader that later writes fails at once if another wrote meanwhile, so writers queue up front.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine


def _use_wal(connection: sqlite3.Connection) -> None:
    """Switching a new file to WAL does not wait for other processes doing the same."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
