"""Sends what is in the outbox, each channel in a thread of its own, so that a dead one delays no other."""

import logging
import threading
import time
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, exists, func, select

from ..database import Database
from ..models import now
from .lease import Lease
from .models import Channel, Notice, Told
from .outbox import RECENT
from .records import NoticeState, Topic
from .turn import take_turn

_log = logging.getLogger("normwatch")

# More channels than this wait for the next poll.
_MAX_SENDERS = 64
# `flush` sits out pauses up to this long, which are those between messages and not those after failures.
_BRIEF = timedelta(seconds=2)


def deliver_pending(database: Database) -> list[threading.Thread]:
    """Starts a sender for each free channel with something due, and does not wait for them."""
    with database.reading() as session:
        ready = select(Channel.id).where(Channel.free_at <= now(), _has_due()).order_by(Channel.free_at)
        ids = session.scalars(ready.limit(_MAX_SENDERS)).all()
    senders = []
    for id in ids:
        if (lease := Lease(database, id)).claim():
            senders.append(threading.Thread(target=_send, args=(lease,), name=f"channel {id}", daemon=True))
            senders[-1].start()
    return senders


def flush(database: Database) -> None:
    """Sends what can be sent now, and waits for it."""
    while True:
        for sender in deliver_pending(database):
            sender.join()
        with database.reading() as session:
            free_at = session.scalar(select(func.min(Channel.free_at)).where(_has_due()))
        if not free_at or free_at > now() + _BRIEF:
            return
        time.sleep(max((free_at - now()).total_seconds(), 0))


def _has_due() -> ColumnElement[bool]:
    return exists().where(Notice.state == NoticeState.PENDING, Notice.channel_id == Channel.id, Notice.due_at <= now())


def _send(lease: Lease) -> None:
    try:
        _forget_old(lease)
        take_turn(lease)
    except Exception:
        _log.exception("channel %s failed, and will be tried again when its lease runs out", lease.channel_id)


def _forget_old(lease: Lease) -> None:
    """Pull requests and alerts can be open for longer, so what was said of those is kept."""
    old = now() - RECENT
    with lease.database.writing() as session:
        session.execute(delete(Notice).where(Notice.channel_id == lease.channel_id, Notice.finished_at < old))
        session.execute(delete(Told).filter_by(channel_id=lease.channel_id, topic=Topic.VERDICT).where(Told.at < old))
