"""The command, Python and HTTP read what is typed alike, and give one answer."""

import json
from datetime import timedelta

import pytest
from fastapi.testclient import TestClient

import closecall as package
from closecall.api.app import create_api
from closecall.model.base import now
from support.engine_helpers import DESK


@pytest.fixture
def http(store):
    api = create_api()
    api.state.store = store
    return TestClient(api)


@pytest.fixture
def project(store, db):
    project = package.open(db)
    rows = [
        {
            "id": f"t{n:03}",
            "text": f"My baggage {n}" if n % 2 else f"My seating {n}",
            "timestamp": (now() - timedelta(days=n, hours=12)).isoformat(),
            "choice": "baggage",
            "gold": "seating" if n < 10 else "baggage",
            "confidence": 0.5 if n < 20 else 0.9,
        }
        for n in range(200)
    ]
    project.import_rows(rows, classifier="jev")
    return project


@pytest.mark.parametrize("floor", ["0.8", "0,8", "80%", " 80 % "])
def test_a_share(closecall, project, http, floor):
    printed = closecall("report", "jev@1", "--floor", floor, "--json").json
    assert printed["kept"] == 180
    assert project.report("jev@1", floor=floor).model_dump(mode="json") == printed
    assert http.get("/api/report", params={"classifier": "jev@1", "floor": floor}).json() == printed


def test_a_calibration(closecall, project, http):
    printed = closecall("calibrate", "jev", "--max-error", "0,05", "--json").json
    assert printed["floor"] is not None
    assert project.calibrate("jev", "5%").model_dump(mode="json") == printed
    assert http.post("/api/calibrate", json={"classifier": "jev", "max_error": "5%"}).json() == printed


@pytest.mark.parametrize(("since", "count"), [("7d", 7), ("2 weeks", 14), ("2001-01-01", 200)])
def test_a_time(closecall, project, http, since, count):
    printed = [row["trace_id"] for row in closecall("results", "--since", since, "--format", "jsonl").rows]
    assert len(printed) == count
    assert list(project.results(since=since).trace_id) == printed
    page = http.get("/api/results", params={"since": since, "limit": 500}).json()
    assert [row["trace_id"] for row in page["results"]] == printed


@pytest.mark.parametrize(
    ("field", "typed", "said"),
    [
        ("floor", "80", "80 is not a share"),
        ("since", "6M", "6M is not a time"),
        ("classifier", "jev@two", "jev@two does not name a version"),
    ],
)
def test_a_refusal(closecall, project, http, field, typed, said):
    named = field == "classifier"
    assert said in closecall("results", *([typed] if named else [f"--{field}", typed]), code=2).err
    with pytest.raises(package.InputError, match=said):
        project.results(**{"key" if named else field: typed})
    assert said in http.get("/api/results", params={field: typed}).json()["error"]["message"]


def test_presets_and_a_new_url_that_inherits_no_key(closecall, project):
    for options in ({"model": "nimble"}, {"model": "nimble", "url": "http://127.0.0.1:9"}):
        closecall("connect", "openrouter", *(f"--{name}={value}" for name, value in options.items()))
        (printed,) = closecall("connections", "--json").json
        assert printed["key_env"] == (None if "url" in options else "OPENROUTER_API_KEY")
        assert project.connect("openrouter", **options).model_dump(mode="json") == printed


def test_trying_a_classifier(closecall, project, provider, monkeypatch):
    monkeypatch.setenv("FAKE_KEY", provider.key)
    project.connect("fake", url=provider.url, model="jev-1.13.0", key_env="FAKE_KEY")
    project.add(DESK)
    printed, frame = closecall("test", "desk", "--json").json, project.test("desk")
    assert list(frame.columns) == list(printed[0])
    assert (
        list(frame.choice) == [row["choice"] for row in printed] == ["seating", "baggage"] * 2 + ["seating"]
    )


def all_pages(http, name, **query):
    rows, cursor = [], {}
    while True:
        page = http.get(f"/api/{name}", params=query | cursor).json()
        rows += page[name]
        if page["next_cursor"] is None:
            return rows
        cursor = {"cursor": page["next_cursor"]}


def test_traces(closecall, project, http):
    said = [{"role": "user", "content": "Where is it?"}, {"role": "assistant", "content": "In Oslo."}]
    project.import_rows([{"id": "a/b", "messages": said, "metadata": {"app": "web"}}])
    printed = closecall("traces", "--format", "jsonl").rows
    assert len(printed) == 201
    assert all_pages(http, "traces", limit=67) == printed
    assert list(project.traces().id) == [row["id"] for row in printed]

    assert closecall("traces", "--metadata", "app=web", "--format", "jsonl").rows == printed[-1:]
    assert (
        all_pages(http, "traces", metadata="app=web")
        == all_pages(http, "traces", trace_id="a/b")
        == printed[-1:]
    )
    assert "app: web\n\nuser: Where is it?\n\nassistant: In Oslo." in closecall("traces", "a/b").out
    assert "No trace with the id nope" in closecall("traces", "nope", code=2).err


def test_labels(closecall, project, http):
    printed = [
        (row["trace_id"], row["label"]) for row in closecall("labels", "jev", "--format", "jsonl").rows
    ]
    assert len(printed) == 200
    assert [
        (row["trace_id"], row["label"]) for row in all_pages(http, "labels", classifier="jev", limit=64)
    ] == printed
    assert list(project.labels("jev")[["trace_id", "label"]].itertuples(index=False, name=None)) == printed


def test_the_feed_of_reviews_has_corrections_and_undos(closecall, project, http):
    empty = http.get("/api/reviews").json()
    assert empty["reviews"] == []  # Imported labels are not reviews.
    flags = ["--question", "jev", "--reviewer", "ana", "--label", "baggage", "--note", "Plain", "--json"]
    assert closecall("review", "t001", *flags).json["saved"] == 1
    project.review("t001", question="jev", reviewer="ana", label="seating")
    third = {"trace_id": "t002", "question": "jev", "reviewer": "bo", "request_id": "r1"}
    http.post("/api/reviews", json={"reviews": [third | {"label": "seating"}, third | {"undo": True}]})

    first = http.get("/api/reviews", params={"cursor": empty["next_cursor"], "limit": 3}).json()
    rest = http.get("/api/reviews", params={"cursor": first["next_cursor"]}).json()
    entries = first["reviews"] + rest["reviews"]
    assert [(one["trace_id"], one["label"], one["source"], one["note"]) for one in entries] == [
        ("t001", "baggage", "api", "Plain"),
        ("t001", "seating", "api", None),
        ("t002", "seating", "api", None),
        ("t002", None, "undo", None),
    ]
    assert (
        closecall("reviews", "--json").json["reviews"]
        == project.reviews().model_dump(mode="json")["reviews"]
        == entries
    )
    caught_up = http.get("/api/reviews", params={"cursor": rest["next_cursor"]}).json()
    assert caught_up == {"reviews": [], "next_cursor": rest["next_cursor"]}


def test_a_decision(closecall, project, http):
    project.floor("jev", 0.8)
    answer = {"choice": "baggage", "confidence": 0.85}
    flags = ["--input", "My bag", "--trace-id", "d1", "--metadata", "app=web", "--answer", json.dumps(answer)]
    printed = closecall("decide", "jev", *flags, "--json").json
    assert printed["action"] == "accept"
    assert project.traces("d1").metadata[0] == {"app": "web"}
    assert project.decide("jev", trace_id="d1", answer=answer).model_dump(mode="json") == printed
    assert (
        http.post("/api/decide", json={"classifier": "jev", "trace_id": "d1", "answer": answer}).json()
        == printed
    )
    assert "--answer takes JSON" in closecall("decide", "jev", "--answer", "{choice", code=2).err


def test_a_batch_takes_a_kind_and_a_dry_run(project, http):
    batch = {"classifier": "rude", "kind": "noul", "results": [{"trace_id": "t001", "score": 0.9}]}
    assert not http.post("/api/results", json=batch | {"dry_run": True}).json()["stored"]
    assert "rude" not in [one.key for one in project.classifiers()]
    http.post("/api/results", json=batch)
    assert {one.key: one.kind for one in project.classifiers()}["rude"] == "noul"


def test_alerts_and_deletion(closecall, project, http):
    rule = {"classifier": "jev", "figure": "low_confidence", "above": "5%", "window": "30d"}
    added = http.post("/api/alerts", json=rule).json()
    assert added["firing"]
    assert (
        closecall("alerts", "list", "--json").json["alerts"]
        == project.alerts().model_dump()["alerts"]
        == [added]
    )
    assert http.delete(f"/api/alerts/{added['id']}").status_code == 204

    counted = http.post("/api/delete", json={"before": "100d", "dry_run": True}).json()
    assert (counted["traces"], counted["deleted"], len(project.traces())) == (100, False, 200)
    assert project.delete(before="100d").deleted
    assert len(project.traces()) == 100
