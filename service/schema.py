"""The revisions of the tables, and the way from one to another."""

from functools import cache
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, MetaData, create_engine, text

_MIGRATIONS = Path(__file__).parents[1] / "migrations"
# Any number that no other program sharing the database locks.
_LOCK = 0x6E6F726D


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    return config


@cache
def revisions() -> list[str]:
    """Those that this program knows, oldest first."""
    return [script.revision for script in ScriptDirectory.from_config(alembic_config()).walk_revisions()][::-1]


def revision_of(connection: Connection) -> str | None:
    """None before the first migration."""
    return "+".join(MigrationContext.configure(connection).get_current_heads()) or None


def lock(connection: Connection) -> None:
    """Others that would change the tables wait until this transaction ends. On SQLite, any writer does."""
    if connection.dialect.name == "postgresql":
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _LOCK})


def upgrade(connection: Connection, revision: str = "head") -> None:
    config = alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


@cache
def tables_at(revision: str) -> MetaData:
    """The models describe only the newest revision, and a backup can be of any."""
    engine, tables = create_engine("sqlite://"), MetaData()
    with engine.begin() as connection:
        upgrade(connection, revision)
        tables.reflect(connection)
    engine.dispose()
    tables.remove(tables.tables["alembic_version"])
    return tables
