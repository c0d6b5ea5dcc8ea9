"""Add the fleet."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_MOMENT = sa.DateTime(timezone=True)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=True) for name in names]


def _keys(table: str, primary: str, foreign: str, parent: str) -> list[sa.Constraint]:
    return [
        sa.PrimaryKeyConstraint(primary, name=op.f(f"pk_{table}")),
        sa.ForeignKeyConstraint([foreign], [f"{parent}.id"], name=op.f(f"fk_{table}_{foreign}")),
    ]


def _index(table: str, *columns: str) -> None:
    op.create_index(op.f(f"ix_{table}_{'_'.join(columns)}"), table, list(columns))


def upgrade() -> None:
    op.create_table(
        "fleet_settings",
        *_required(sa.Integer, "project_id"),
        *_required(sa.Text, "config", "suite"),
        *_required(sa.Double, "time_limit"),
        *_required(sa.JSON, "hook_queues"),
        *_optional(sa.Text, "hook_secret"),
        *_keys("fleet_settings", "project_id", "project_id", "projects"),
    )
    op.create_table(
        "jobs",
        *_required(sa.Integer, "id", "project_id", "priority", "tries", "rounds"),
        *_required(sa.Text, "queue", "commit", "purpose", "cause", "state", "reason", "suite"),
        *_optional(sa.Text, "branch", "ref", "before", "approved_by", "model", "paired_with", "worker"),
        *_optional(sa.Integer, "pull_request"),
        *_required(sa.Boolean, "replaceable", "fork"),
        *_required(sa.JSON, "cases", "watched", "runs"),
        *_required(_MOMENT, "created_at", "due_at"),
        *_optional(_MOMENT, "announce_at", "ended_at"),
        *_keys("jobs", "id", "project_id", "projects"),
        sqlite_autoincrement=True,
    )
    _index("jobs", "project_id", "commit")
    _index("jobs", "project_id", "state", "queue", "priority")
    _index("jobs", "announce_at")
    op.create_table(
        "attempts",
        *_required(sa.Integer, "id", "job_id"),
        *_required(sa.Text, "worker_key", "worker", "model", "ending", "log"),
        *_required(_MOMENT, "started_at"),
        *_optional(_MOMENT, "lease_until", "ended_at"),
        *_required(sa.Boolean, "reported"),
        *_keys("attempts", "id", "job_id", "jobs"),
        sqlite_autoincrement=True,
    )
    _index("attempts", "job_id")
    _index("attempts", "lease_until")
    op.create_table(
        "workers",
        *_required(sa.Integer, "id", "project_id"),
        *_required(sa.Text, "key", "name", "queue", "model"),
        *_required(_MOMENT, "seen_at"),
        *_optional(sa.Text, "problem"),
        *_required(sa.Boolean, "stopped"),
        *_keys("workers", "id", "project_id", "projects"),
        sa.UniqueConstraint("project_id", "key", name=op.f("uq_workers_project_id_key")),
    )
    op.create_table(
        "fleet_routes",
        *_required(sa.Integer, "environment_id", "first_run", "judged_revision", "reviewed_revision"),
        *_required(sa.Text, "queue", "model"),
        *_keys("fleet_routes", "environment_id", "environment_id", "environments"),
    )
