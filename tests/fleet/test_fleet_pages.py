import re

from fastapi.testclient import TestClient

from normwatch.dashboards.server import create_app

PAGE = "/projects/p/fleet"
MARKUP = "<script>alert(1)</script>"


def post(browser, page, action, **fields):
    proof = re.search(r'name="proof" value="(.*?)"', browser.get(page).text)[1]
    return browser.post(action, data={"proof": proof, **fields})


def signed_in(desk, header):
    browser = TestClient(create_app(desk.database))
    assert browser.get(PAGE).status_code == 401
    post(browser, "/sign-in", "/sign-in", token=header["Authorization"].split()[1])
    return browser


def test_the_pages_show_workers_queues_and_logs_as_text(light_desk):
    desk = light_desk
    desk.call("PATCH", "/fleet/settings", {"repo": "https://bot:hunter2@git.invalid/k"}, headers=desk.admin)
    desk.enqueue(*desk.line([1] * 52), branch=MARKUP)
    desk.beat(MARKUP, attempt=desk.claim(MARKUP)["attempt"], log=f"building {MARKUP}")
    browser = signed_in(desk, desk.writer)
    fleet, older, job = (browser.get(PAGE + path).text for path in ("", "?page=2", "/jobs/1"))
    assert "51 queued" in fleet
    assert "1 running, 1 worker in service" in fleet
    assert [f"{PAGE}/jobs/2" + '"' in each for each in (fleet, older)] == [False, True]
    assert "building &lt;script&gt;" in job
    assert not re.search("<script>alert|hunter2", fleet + older + job)
    assert "No failed jobs" in browser.get(f"{PAGE}?state=failed").text
    assert [browser.get(PAGE + path).status_code for path in ("/jobs/99999999999", "?state=x")] == [404, 422]


def test_forms_cancel_and_repeat_jobs_and_only_an_admin_approves(light_desk):
    desk = light_desk
    desk.pull_request(desk.line([1])[0], fork=True)
    writer, admin = signed_in(desk, desk.writer), signed_in(desk, desk.admin)
    assert ["Approve" in each.get(f"{PAGE}/jobs/1").text for each in (writer, admin)] == [False, True]
    assert post(writer, PAGE, f"{PAGE}/jobs/1/approve").status_code == 403
    assert admin.post(f"{PAGE}/jobs/1/approve").status_code == 403
    assert "Cancelled by token ci" in post(writer, PAGE, f"{PAGE}/jobs/1/cancel").text
    assert post(writer, PAGE, f"{PAGE}/jobs/1/retry").url.path == f"{PAGE}/jobs/2"
    post(admin, PAGE, f"{PAGE}/jobs/2/approve")
    assert desk.claim()["job"] == 2
