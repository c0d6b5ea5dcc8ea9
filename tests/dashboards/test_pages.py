from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import sync_playwright

from normwatch.runners.demo.history import STEPS, build_repository
from support.commands import normwatch, serving
from support.histories import History, document, line, sha
from support.needs import need_program

MARKUP = "<a href='/x'>x</a></script><img src=x onerror=alert(1)>{{7*7}}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def browsing(address, **context):
    """Fails on a console error, or on a request to any other site."""
    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=QUIET)
        page = browser.new_context(**context).new_page()
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda request: request.url.startswith(address.split("/projects")[0]) or problems.append(request.url),
        )
        page.goto(address)
        yield page
        browser.close()
    assert problems == []


def test_the_demo_names_exactly_the_four_bad_commits_and_serves_them(tmp_path):
    need_program("chromium")
    shas = build_repository(tmp_path / "expected")
    bad = [each for each, step in zip(shas, STEPS, strict=True) if step.bad]
    with serving("demo", cwd=tmp_path) as (address, _):
        assert address.startswith("http://127.0.0.1:")
        alerts = httpx.get(address.replace("/projects", "/api/v1/projects") + "/alerts").json()["items"]
        assert {(bad.index(each["commit"]), each["kind"], each["state"]) for each in alerts} == {
            (0, "nan", "resolved"),
            (0, "out_of_bounds", "resolved"),
            (1, "uninitialized", "resolved"),
            (2, "dtype", "resolved"),
            (3, "slowdown", "open"),
        }
        with browsing(address) as page:
            assert page.locator(".chart .main-svg").count() >= 2
            assert "emulated, not GPU time" in page.inner_text("main")
            box = page.locator(".scatterlayer .point").nth(shas.index(bad[0])).bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=100)
            page.wait_for_url(f"**/commits/{bad[0]}")
            page.wait_for_selector(".chart .barlayer")
            assert "dweight: 4 of 5 elements, first at [1]" in page.inner_text("#findings")


def test_users_text_stays_text_and_a_private_project_opens_with_its_token(database, tmp_path):
    bad = document(MARKUP, [0], {MARKUP: "nan", f"{MARKUP}2": 3}, device=MARKUP, build={"ok": False, "log": MARKUP})
    bad["results"][2]["flags"][0]["detail"] = MARKUP
    History(database).send(document(0, [], {f"{MARKUP}2": 1}, device=MARKUP), bad)
    token = normwatch(tmp_path, "token", "create", "--project", "p").stdout.strip()
    with serving() as (address, _):
        assert httpx.get(f"{address}/projects/p").headers["WWW-Authenticate"].startswith("Basic")
        assert "/projects/p" not in httpx.get(address).text
        credentials = {"http_credentials": {"username": "", "password": token}}
        with browsing(f"{address}/projects/p", **credentials) as page:
            for path in ("", f"/commits/{sha(MARKUP)}"):
                page.goto(f"{address}/projects/p{path}")
                page.wait_for_selector(".chart .main-svg")
                assert MARKUP in page.inner_text("main")
                assert page.locator("main img, .chart a, a[href='/x']").count() == 0
            assert MARKUP in page.locator(".chart .ytick").first.text_content()


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("empty", 200, "No results yet"),
        ("p", 200, "feature"),
        (f"p/commits/{sha(2)}", 200, "had no result to compare"),
        (f"p/commits/{sha('x')}", 404, "no results for commit"),
        ("p?environment=99", 404, "no such environment"),
        ("p?environment=x", 422, "nvironment"),
    ],
)
def test_unusual_projects_and_addresses(database, path, status, text):
    from fastapi.testclient import TestClient

    from normwatch.dashboards.server import create_app

    history = History(database).send(*line([1, "nan", "skip"]), document("b", [1], branch="feature"))
    for each in (history, History(database, "empty")):
        each.change(lambda session, project: setattr(project, "public", True))
    reply = TestClient(create_app(database)).get(f"/projects/{path}")
    assert (reply.status_code, reply.headers["Content-Type"]) == (status, "text/html; charset=utf-8")
    assert text in reply.text
