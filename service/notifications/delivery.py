"""Sends what is in the outbox."""

from ..database import Database


def deliver_pending(database: Database) -> None:
    pass
