"""What a git host is told while a commit's jobs have no results."""

import pytest

from normwatch.service.notifications.delivery import deliver_pending
from support.fleet import until
from support.stand_ins import GitHub, add_channel


@pytest.fixture
def desk(light_desk, monkeypatch):
    monkeypatch.setenv("NORMWATCH_PUBLIC_URL", "https://normwatch.invalid")
    monkeypatch.setattr("normwatch.service.notifications.github._QUICK_SECONDS", 0)
    with GitHub() as light_desk.host:
        add_channel(light_desk.database, "p", light_desk.host, comments=False)
        yield light_desk


def told(desk, commit):
    until(lambda: not [sender.join() for sender in deliver_pending(desk.database)])
    return desk.host.states(commit)


def test_a_job_that_fails_gives_its_commit_a_status_and_one_that_is_superseded_gives_none(desk):
    c = desk.line([1] * 3)
    desk.push(c[0], c[1]), desk.push(c[1], c[2])
    desk.end(desk.claim(), "failed", reason="it ran past the time limit")
    assert told(desk, c[2]) == ["error"]
    [status] = desk.host.statuses
    assert status["description"] == "Job 2 on q failed: it ran past the time limit"
    assert status["target_url"] == "https://normwatch.invalid/projects/p/fleet/jobs/2"

    desk.call("POST", "/jobs/2/retry")
    desk.measure(desk.claim())
    assert told(desk, c[2]) == ["error", "pending"]  # for its baseline
    desk.enqueue(c[1])
    desk.call("POST", "/jobs/5/cancel")
    desk.drain()
    assert (told(desk, c[2]), told(desk, c[1])) == (["error", "pending", "success"], [])


@pytest.mark.parametrize(("ending", "last"), [("failed", "error"), ("measured", "success"), ("cancelled", "success")])
def test_a_commit_does_not_succeed_on_one_queue_while_another_has_yet_to_measure_it(desk, ending, last):
    c = desk.line([1, 1])
    desk.enqueue(c[0])
    desk.drain()
    desk.call("PATCH", "/fleet/settings", {"hook_queues": ["q", "slow", "unserved"]}, headers=desk.admin)
    desk.push(c[0], c[1])
    slow = desk.claim("other", queue="slow")
    desk.drain()
    assert told(desk, c[1]) == ["pending"]
    if ending == "measured":
        desk.measure(slow)
    elif ending == "failed":
        desk.end(slow, ending, reason="no luck")
    else:
        desk.call("POST", f"/jobs/{slow['job']}/cancel")
    assert told(desk, c[1]) == ["pending", last]
