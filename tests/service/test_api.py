import copy
import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.testclient import TestClient

from normwatch.dashboards.server import create_app
from normwatch.service import projects, tokens
from normwatch.service.api import bodies
from support.commands import serving
from support.histories import History, document, line, sha

BASE = "/api/v1/projects/p"
RUN = {
    "id": "ci/8841 shard 0",
    "commit": {"sha": sha(0), "parents": [], "branch": "main", "message": "optional"},
    "environment": {"device": "NVIDIA H100 80GB HBM3", "backend": "cuda", "versions": {"driver": "580.1"}},
    "results": [
        {
            "name": "layer_norm",
            "target": "mine",
            "params": {"pass": "backward", "shape": "1x5", "dtype": "float32"},
            "flags": [{"kind": "nan", "tensor": "dweight", "detail": "4 of 5 elements, first at [1]"}],
            "metrics": {"latency": {"unit": "us", "samples": [2.0, 4.0, 2.5]}},
        }
    ],
}


def bearer(database, project="p"):
    with database.writing() as session:
        return {"Authorization": f"Bearer {tokens.create(session, projects.get_or_create(session, project), 'ci')}"}


@pytest.fixture
def client(database):
    return TestClient(create_app(database), headers=bearer(database))


def test_a_run_is_stored_once_and_comes_back_in_seconds(client):
    first, again = (client.post(f"{BASE}/runs", json=RUN) for _ in range(2))
    assert (first.status_code, again.status_code, first.json()["id"]) == (201, 200, RUN["id"])
    stored = client.get(f"{BASE}/runs/{RUN['id']}").json()
    [result] = stored["results"]
    assert result["flags"] == RUN["results"][0]["flags"]
    assert [result["metrics"]["latency"][key] for key in ("unit", "samples", "value")] == [
        "s",
        [2e-6, 4e-6, 2.5e-6],
        2.5e-6,
    ]
    assert client.post(f"{BASE}/runs", json=stored).status_code == 200
    assert client.post(f"{BASE}/runs", json=RUN | {"results": []}).status_code == 409

    report = client.get(f"{BASE}/commits/{sha(0)}/report").json()
    assert report["verdict"] == "fail"
    assert [(each["kind"], each["name"], each["params"]) for each in report["findings"]] == [
        ("nan", "layer_norm", result["params"])
    ]
    page = client.get(f"{BASE}/alerts").json()
    assert ([(each["kind"], each["commit"], each["state"]) for each in page["items"]], page["next"]) == (
        [("nan", sha(0), "open")],
        None,
    )


def test_a_number_is_taken_where_its_text_is_meant(client):
    run = copy.deepcopy(RUN) | {"id": 8841}
    run["environment"]["versions"]["driver"] = 580.1
    run["results"][0]["flags"][0] |= {"got": 1.5, "expected": 1}
    assert client.post(f"{BASE}/runs", json=run).json()["id"] == "8841"
    assert client.get(f"{BASE}/runs/8841").json()["results"][0]["flags"][0]["got"] == "1.5"


def test_the_least_that_a_run_can_be(client):
    least = {"commit": {"sha": "A" * 64}, "environment": {"device": "x"}, "results": [{"name": "n"}]}
    assert [client.post(f"{BASE}/runs", json=least).status_code for _ in range(2)] == [201, 200]
    assert client.get(f"{BASE}/commits/aaaaaaa/report").json()["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("commit.sha", "abc", "commit.sha: must be a full commit hash"),
        ("commit.parents", [sha(0)], "cannot be its own parent"),
        ("commit.message", "a\0b", "commit.message: must not contain a NUL"),
        ("commit.message", "\ud800", "JSON"),
        ("environment", {}, "environment.device: is required"),
        ("results.0.flag", [], "results[0].flag: is not a known key"),
        ("results.0.flags.0.kind", "weird", 'results[0].flags[0].kind: unknown "weird"'),
        ("results.0.params", {"a": [1]}, "results[0].params.a"),
        ("results.0.metrics.latency.samples", [float("nan")], "samples[0]: input should be a finite number"),
        ("results.0.metrics.latency.samples", [1e308, 1e308], "samples[0]: must be 1e+100 or less"),
        ("results.0.metrics.latency.samples", [-1], "a time cannot be negative"),
        ("results.0.metrics.latency.samples", [], "needs samples or a value"),
        ("results", RUN["results"] * 2, "results[1] is the same case as results[0]"),
    ],
)
def test_a_bad_run_is_refused_by_field_and_stores_nothing(client, path, value, message):
    run = at = copy.deepcopy(RUN)
    *keys, last = path.split(".")
    for key in keys:
        at = at[int(key) if key.isdigit() else key]
    at[last] = value
    reply = client.post(f"{BASE}/runs", content=json.dumps(run))
    assert reply.status_code == 422
    assert message in reply.json()["detail"]
    assert client.get(f"{BASE}/commits/{sha(0)}/report").status_code == 404


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff\xfe", b"[" * 100_000], ids=lambda body: repr(body[:4]))
def test_a_body_that_is_no_run_is_refused(client, body):
    assert client.post(f"{BASE}/runs", content=body).status_code == 422


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(client, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BYTES", 100)
    assert [client.post(f"{BASE}/runs", content=body).status_code for body in (b" " * 101, iter([b" " * 60] * 2))] == [
        413,
        413,
    ]


@pytest.mark.parametrize(
    "path",
    ["runs/none", "runs/%00", "commits/xyz/report", "commits/%00/report", f"alerts/{10**30}", "alerts?commit=%25"],
)
def test_what_does_not_exist_is_a_404(client, path):
    assert client.get(f"{BASE}/{path}").status_code == 404


def test_every_route_refuses_no_token_and_another_projects(client, database):
    client.post(f"{BASE}/runs", json=RUN)
    stranger, other = TestClient(client.app), bearer(database, "other")
    paths = client.get("/openapi.json").json()["paths"]
    routes = [
        (method, path.format(project="p", id=1, sha=sha(0)))
        for path in paths
        if "{project}" in path
        for method in paths[path]
    ]
    routes += [("get", "/projects/p"), ("get", f"/projects/p/commits/{sha(0)}")]
    assert len(routes) > 10
    for method, path in routes:
        for headers in ({}, {"Authorization": "Bearer nw_wrong"}, other):
            assert stranger.request(method, path, headers=headers).status_code in (401, 403), (method, path)

    with database.writing() as session:
        projects.get(session, "p").public = True
    refused = {(method, path) for method, path in routes if stranger.request(method, path).status_code == 401}
    assert refused == {("post", f"{BASE}/runs"), ("patch", f"{BASE}/alerts/1"), ("get", f"{BASE}/access")}
    assert stranger.get("/healthz").json() == {"status": "ok"}


def test_one_projects_token_cannot_reach_anothers_alert_by_its_number(client, database):
    client.post(f"{BASE}/runs", json=RUN)
    reply = client.patch(
        "/api/v1/projects/other/alerts/1", json={"state": "accepted"}, headers=bearer(database, "other")
    )
    assert reply.status_code == 404


def test_alerts_are_paged_filtered_and_triaged(client):
    for run in line([1, "nan", 1, "inf", 1, "nan"]):
        client.post(f"{BASE}/runs", json=run)
    first = client.get(f"{BASE}/alerts?limit=2").json()
    assert [len(page["items"]) for page in (first, client.get(first["next"]).json())] == [2, 1]
    assert [
        len(client.get(f"{BASE}/alerts?{query}").json()["items"])
        for query in ("state=open", "kind=nan", f"commit={sha(3)}")
    ] == [1, 2, 1]
    assert (
        client.get(f"{BASE}/alerts?state=odd").status_code == client.get(f"{BASE}/alerts?kind=odd").status_code == 422
    )
    changed = client.patch(
        f"{BASE}/alerts/{first['items'][0]['id']}", json={"state": "acknowledged", "note": "seen", "by": "tester"}
    ).json()
    assert (changed["state"], changed["events"][-1]["by"], changed["events"][-1]["note"]) == (
        "acknowledged",
        "tester (token ci)",
        "seen",
    )


def test_every_reference_in_the_openapi_document_resolves(client):
    text = client.get("/openapi.json").text
    names = {part.partition('"')[0] for part in text.split("#/components/schemas/")[1:]}
    assert {"Run", "Triage"} <= names <= set(json.loads(text)["components"]["schemas"])


def test_concurrent_uploads_lose_and_repeat_nothing(database):
    headers, runs = bearer(database), line([1] * 8 + ["nan"] * 8)
    with serving() as (address, _), ThreadPoolExecutor(16) as pool:
        replies = list(
            pool.map(lambda run: httpx.post(f"{address}{BASE}/runs", json=run, headers=headers, timeout=60), runs * 2)
        )
    assert sorted(reply.status_code for reply in replies) == [200] * 16 + [201] * 16
    assert History(database).send(*runs).alerts() == ["nan 8 open"]


def test_a_server_catches_up_on_history_after_a_start(database):
    history = History(database).send(*line([1] * 40 + [1.08] * 30, noise=0.015))
    assert history.alerts() == []
    with serving():
        deadline = time.monotonic() + 60
        while not history.alerts() and time.monotonic() < deadline:
            time.sleep(0.2)
    assert history.alerts() == ["slowdown 40 open"]


def test_a_large_run_with_many_flags_is_stored(client):
    results = [
        {"name": f"n{at}", "flags": [{"kind": "nan"}] * (at % 2), "metrics": {"m": {"value": 1}}} for at in range(5000)
    ]
    assert client.post(f"{BASE}/runs", json=document(0) | {"results": results}).status_code == 201
    assert client.get(f"{BASE}/alerts").json()["items"][0]["cases"] == 2500
