"""Serves the API and the pages together."""

import socket

import uvicorn
from fastapi import FastAPI

from ..core.errors import InputError
from ..service.api.app import create_api
from ..service.database import Database
from .pages import add_pages


def create_app(database: Database) -> FastAPI:
    app = create_api(database)
    add_pages(app)
    return app


def listen(host: str, port: int, or_any_port: bool = False) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        # An empty host would mean every interface.
        return socket.create_server((host or "127.0.0.1", port), family=family)
    except OSError as error:
        if or_any_port:
            return listen(host, 0)
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise InputError(
            f"cannot listen on {host} port {port}: {reason}; choose another with --host or --port"
        ) from None


def serve(database: Database, listener: socket.socket, landing: str) -> None:
    host, port = listener.getsockname()[:2]
    # Accepted connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(create_app(database), log_level="warning"))
    print(f"Serving http://{f'[{host}]' if ':' in host else host}:{port}{landing} (Ctrl-C stops it)", flush=True)
    server.run([listener])
