"""One sender's turn at one channel. No transaction is open while a request is."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from ...core.errors import UnavailableError
from ..models import Project, among, now
from . import news
from .lease import Lease, LeaseLostError
from .models import Channel, Notice
from .notifier import Notifier
from .notifiers import NOTIFIERS
from .records import NoticeState, Topic
from .wire import DeliveryError, RateLimitedError, RefusedError

_log = logging.getLogger("normwatch")

# A notice's pause doubles from the first of these to the second. A channel's stops at the third, so that it soon
# notices a service that is back.
_FIRST_PAUSE, _LONGEST_PAUSE, _LONGEST_CHANNEL_PAUSE = 5.0, 3600.0, 300.0
# Long enough for a weekend's outage.
GIVE_UP_AFTER = timedelta(days=3)


@dataclass(frozen=True)
class _Batch:
    notifier: Notifier
    topic: Topic
    # By subject: the newest of its notices, which speaks for all.
    notices: dict[str, Notice]
    superseded: list[int]
    commit: news.CommitNews | None
    alerts: list[news.AlertNews]


def take_turn(lease: Lease) -> None:
    """Sends until nothing is due or the channel must pause, and then gives the lease back."""
    free_at = now()
    try:
        while free_at <= now() and (batch := _next_batch(lease)):
            free_at = _deliver(lease, batch)
    except LeaseLostError:
        return
    lease.release(free_at)


def _next_batch(lease: Lease) -> _Batch | None:
    """Read at one moment, so that the news covers every notice that it stands for."""
    with lease.database.reading() as session:
        if not (channel := session.get(Channel, lease.channel_id)):
            return None
        project, kind = session.get_one(Project, channel.project_id), NOTIFIERS[channel.kind]
        pending = select(Notice).filter_by(channel_id=channel.id, state=NoticeState.PENDING)
        due = pending.where(Notice.due_at <= now()).order_by(Notice.id.desc() if kind.newest_first else Notice.id)
        if not (first := session.scalar(due.limit(1))):
            return None
        topic, subjects = Topic(first.topic), {first.subject}
        if topic is Topic.ALERT:
            subjects |= {
                each.subject for each in session.scalars(due.filter_by(topic=topic).limit(kind.alerts_at_once))
            }
        rows = session.scalars(
            pending.filter_by(topic=topic).where(Notice.subject.in_(subjects)).order_by(Notice.id)
        ).all()
        notices = {row.subject: row for row in rows}
        return _Batch(
            kind(channel, project.name, lease),
            topic,
            notices,
            [row.id for row in rows if row is not notices[row.subject]],
            None if topic is Topic.ALERT else news.of_commit(session, project, first.subject),
            [news.of_alert(session, project, id) for id in notices if topic is Topic.ALERT],
        )


def _deliver(lease: Lease, batch: _Batch) -> datetime:
    """Returns when the channel is free for the next."""
    sent: Mapping[str, str | None] = {}
    failure = None
    try:
        sent = _send(batch)
    except DeliveryError as error:
        failure = error
    except (LeaseLostError, UnavailableError):
        raise
    except Exception as error:
        # One notice that cannot be rendered must not block those behind it.
        _log.exception("channel %s: a notice could not be sent", lease.channel_id)
        failure = DeliveryError(f"{type(error).__name__} in normwatch; see the server's log")
    with lease.renewed() as session:
        superseded = update(Notice).where(among(Notice.id, batch.superseded))
        session.execute(superseded.values(state=NoticeState.SKIPPED, finished_at=now()))
        channel = session.get_one(Channel, lease.channel_id)
        notices = session.scalars(select(Notice).where(among(Notice.id, (each.id for each in batch.notices.values()))))
        if failure:
            pause = _note_failure(channel, notices.all(), failure)
        else:
            pause = _note_success(session, channel, notices.all(), batch, sent)
    return max(now() + timedelta(seconds=pause), batch.notifier.wire.wait_until or now())


def _send(batch: _Batch) -> Mapping[str, str | None]:
    if not batch.commit:
        return batch.notifier.send_alerts(batch.alerts)
    send = batch.notifier.send_verdict if batch.topic is Topic.VERDICT else batch.notifier.send_comment
    return {batch.commit.report.commit: send(batch.commit)}


def _note_success(
    session: Session, channel: Channel, notices: Sequence[Notice], batch: _Batch, sent: Mapping[str, str | None]
) -> float:
    held = {each.id: each.until for each in batch.alerts}
    for notice in notices:
        notice.detail, notice.finished_at = sent.get(notice.subject), now()
        notice.state = NoticeState.SENT if notice.detail else NoticeState.SKIPPED
        notice.attempts += bool(notice.detail)
        if until := batch.commit.until if batch.commit else held.get(notice.subject):
            reminder = {"state": NoticeState.PENDING, "due_at": until, "detail": "waits for more results"}
            session.add(Notice(channel_id=channel.id, topic=notice.topic, subject=notice.subject, **reminder))
    if not any(sent.values()):
        return 0.0
    channel.failures, channel.problem = 0, None
    this_hour = select(func.count()).where(
        Notice.channel_id == channel.id,
        Notice.finished_at > now() - timedelta(hours=1),
        Notice.state == NoticeState.SENT,
    )
    return batch.notifier.spacing(session.scalars(this_hour).one())


def _note_failure(channel: Channel, notices: Sequence[Notice], failure: DeliveryError) -> float:
    refused = isinstance(failure, RefusedError)
    channel.failures, channel.problem = channel.failures + 1, str(failure)
    for notice in notices:
        notice.attempts, notice.detail = notice.attempts + 1, str(failure)
        if refused or now() - notice.created_at > GIVE_UP_AFTER:
            notice.state, notice.finished_at = NoticeState.FAILED, now()
        elif not isinstance(failure, RateLimitedError):
            notice.due_at = now() + timedelta(seconds=_doubled(notice.attempts, _LONGEST_PAUSE))
    outcome = "gave up" if notices and notices[0].state == NoticeState.FAILED else "will try again"
    _log.warning("channel %s (%s): %s; %s", channel.id, channel.kind, failure, outcome)
    # A refusal is often about one commit, such as one that was never pushed, and is no reason to delay the rest.
    return 1.0 if refused else _doubled(channel.failures, _LONGEST_CHANNEL_PAUSE)


def _doubled(failures: int, longest: float) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(failures - 1, 20), longest)
