"""What those who run a server watch."""

from fastapi import FastAPI
from sqlalchemy import select

from ..database import Database


def add_operations(app: FastAPI, database: Database) -> None:
    @app.get("/healthz")
    def health() -> dict[str, str]:
        with database.reading() as session:
            session.execute(select(1))
        return {"status": "ok"}
