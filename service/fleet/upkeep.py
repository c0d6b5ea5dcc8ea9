"""Keeps jobs moving."""

from ..database import Database


def tend(database: Database) -> None:
    pass
