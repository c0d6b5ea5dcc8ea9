"""Runs history in the background of a server."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .database import Database
from .judging.review import review_pending

_log = logging.getLogger("normwatch")

# The database says what is pending, so polling also catches up after a restart and after other processes.
_POLL_SECONDS = 2.0


@contextmanager
def reviewing(database: Database) -> Iterator[None]:
    stop = threading.Event()

    def loop() -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                review_pending(database)
            except Exception:
                _log.exception("the history review failed, and will be tried again")

    thread = threading.Thread(target=loop, name="history", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        # A review is one transaction, so one that is cut short is simply done again.
        thread.join(_POLL_SECONDS)
