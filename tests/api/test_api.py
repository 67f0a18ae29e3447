import pytest

from closecall.model.connections import Connection
from closecall.model.limits import MAX_REQUEST_BYTES
from closecall.store.engine.project import ProjectStore
from closecall.workflows.runs.connections import save_connection
from support.fake_provider import FakeProvider
from support.serving import Server, wait_for

TRACES = [{"id": "1", "input": "My baggage is lost"}, {"id": "2", "input": "Change my seating"}]
LABELS = [{"name": "baggage", "definition": "Lost bags"}, {"name": "seating", "definition": "Seat changes"}]


@pytest.fixture(scope="module")
def provider():
    with FakeProvider() as provider:
        yield provider


@pytest.fixture(scope="module")
def http(tmp_path_factory, provider):
    db = tmp_path_factory.mktemp("api") / "api.duckdb"
    for name, model in (("jev", "typesafe/jev-1.13"), ("chat", "small-chat")):
        save_connection(ProjectStore(db), Connection(name=name, url=provider.url, model=model), provider.key)
    with Server(db) as server:
        server.http.post("/api/traces", json={"traces": TRACES}).raise_for_status()
        yield server.http
    assert "Traceback" not in server.log


def judge(**changes):
    definition = {"method": "classification", "target_type": "trace", "taxonomy_source": "inline"}
    definition |= {"metric_key": "desk", "required_data": ["input", "output"], "labels": LABELS} | changes
    return {
        "name": "Desk",
        "type": "classifier",
        "scope": "trace",
        "level": "project",
        "definition": definition,
    }


def finished_run(http, key):
    run = http.post("/api/runs", json={"classifiers": [key], "traces": {"dataset": "default"}}).json()
    wait_for(lambda: http.get(f"/api/runs/{run['id']}").json()["status"] == "finished")
    return http.get("/api/results", params={"classifier": key}).json()["results"]


def test_a_neens_classifier_is_created_run_and_skips_what_fits_no_label(http, provider, monkeypatch):
    created = http.post("/api/judges", json=judge())
    assert (created.status_code, created.json()["id"]) == (201, "desk")
    monkeypatch.setattr(
        provider, "decide", lambda text, _, labels: "baggage" if "lost" in text else labels[-1]
    )
    results = finished_run(http, "desk")
    assert [(row["choice"], row["outcome"], row["score"]) for row in results] == [
        ("baggage", "classified", None),
        (None, "skipped", None),
    ]
    assert "questions" in provider.requests[-1]  # `typesafe/` picked the decisions engine.
    bills = http.get("/api/spending", params={"since": "1h"}).json()
    assert [bill["calls"] for bill in bills if bill["purpose"] == "run"] == [2]
    again = http.post("/api/judges", json=judge())
    assert (again.status_code, "already taken" in again.json()["error"]["message"]) == (422, True)


def test_a_neens_classifier_on_the_failure_modes(http):
    body = judge(metric_key="modes", taxonomy_source="failure_modes", labels=None, engine="decisions")
    assert http.post("/api/judges", json=body).status_code == 201
    assert {"none", "stuck_in_loop"} <= set(finished_run(http, "modes")[0]["probabilities"])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"labels": []}, "needs labels"),
        ({"engine": "auto"}, "engine: Input should be"),
        ({"metric_key": "issue_class"}, "reserved"),
        ({"metric_key": "Not a slug"}, "slug"),
        ({"labels": LABELS + LABELS}, "same name"),
    ],
)
def test_a_bad_neens_classifier_is_told_what_to_fix(http, changes, words):
    reply = http.post("/api/judges", json=judge(**{"metric_key": "other"} | changes))
    assert (reply.status_code, reply.json()["error"]["type"]) == (422, "invalid_input")
    assert words in reply.json()["error"]["message"]


@pytest.mark.parametrize(("connection", "field"), [(None, "questions"), ("chat", "messages")])
def test_a_test_run_uses_the_connection_and_stores_nothing(http, provider, connection, field):
    before = http.get("/api/classifiers").json()
    body = judge(metric_key="unsaved") | {"connection_id": connection, "dataset": "default"}
    reply = http.post("/api/judges/test-run", json=body)
    assert [row["error"] for row in reply.json()["results"]] == [None, None]
    assert field in provider.requests[-1]
    assert http.get("/api/classifiers").json() == before


def test_a_classifier_is_posted_in_any_shape_that_a_file_may_have(http):
    def save(**fields):
        return http.post("/api/classifiers", json={"key": "shapes"} | fields)

    plain = save(prompt="Which desk?", options={label["name"]: label["definition"] for label in LABELS})
    listed = save(instructions="Which desk?", labels=LABELS)
    assert (plain.json()["version"], listed.json()["version"]) == (1, 1)

    twice = save(prompt="Which desk?", options=["baggage", "baggage"])
    assert twice.status_code == 422
    assert twice.json()["error"]["message"] == "options: 'baggage' is given twice; keep one"


def test_batches_are_whole_and_safe_to_repeat_and_feed_the_figures(http):
    def rows(wrong):
        return [
            {"trace_id": f"b{n}", "choice": "no" if n < wrong else "yes", "confidence": 0.9}
            for n in range(150)
        ]

    gold = [{"trace_id": f"b{n}", "label": "yes"} for n in range(150)]
    for key, wrong in (("good", 0), ("poor", 30)):
        body = {"results": rows(wrong), "classifier": key, "question": "ok", "dataset": "b"}
        assert [http.post("/api/results", json=body).json()["results"] for _ in range(2)] == [150, 0]
    body = {"labels": gold, "question": "ok", "dataset": "b"}
    assert [http.post("/api/labels", json=body).json()["labels"] for _ in range(2)] == [150, 0]
    assert http.post("/api/traces", json=TRACES).json()["duplicates"] == 2

    clash = http.post("/api/results", json={"results": rows(1), "classifier": "good", "dataset": "b"})
    assert (clash.status_code, clash.json()["error"]["type"]) == (409, "conflict")
    bad = [
        {"trace_id": "x", "choice": "yes", "confidence": 0.5},
        {"trace_id": "y", "choice": "yes", "confidence": -3},
    ]
    refused = http.post("/api/results", json={"results": bad, "classifier": "good"})
    assert (refused.status_code, "row 2" in refused.json()["error"]["message"]) == (422, True)

    seen, query = [], {"classifier": "good", "limit": 60}
    while query.get("cursor", "") is not None:
        page = http.get("/api/results", params=query).json()
        seen += page["results"]
        query["cursor"] = page["next_cursor"]
    assert [row["trace_id"] for row in seen] == [f"b{n}" for n in range(150)]
    assert "trace_key" not in seen[0]
    assert http.get("/api/report", params={"classifier": "poor"}).json()["accuracy"] == 0.8
    assert http.get("/api/compare", params={"a": "good", "b": "poor"}).json()["only_a_right"] == 30
    assert http.post("/api/calibrate", json={"classifier": "poor", "max_error": 0.05}).json()["floor"] is None
    assert http.post("/api/calibrate", json={"classifier": "good", "max_error": 0.05}).json()["coverage"] == 1


def test_taxonomy(http):
    def names(reply):
        return {mode["name"] for mode in reply.raise_for_status().json()}

    assert "a/b" in names(http.post("/api/taxonomy", json={"name": "a/b", "definition": "Too slow."}))
    assert "slow" in names(
        http.put("/api/taxonomy/modes/a/b", json={"name": "slow", "definition": "Too slow."})
    )
    assert "slow" not in names(
        http.post("/api/taxonomy/merge", json={"source": "slow", "target": "tool_failure"})
    )
    assert "unsafe_response" not in names(http.delete("/api/taxonomy/modes/unsafe_response"))


def test_errors_are_typed(http):
    replies = {
        "not_found": http.get("/api/report", params={"classifier": "nobody"}),
        "method_not_allowed": http.delete("/api/results"),
        "invalid_input": http.post("/api/traces", content="{", headers={"Content-Type": "application/json"}),
        "too_large": http.post("/api/traces", content=b" " * (MAX_REQUEST_BYTES + 1)),
    }
    assert {name: reply.json()["error"]["type"] for name, reply in replies.items()} == {n: n for n in replies}


def test_a_judge_takes_the_failure_modes_unless_it_has_labels(http):
    for definition, source in [({}, "failure_modes"), ({"labels": LABELS}, "inline")]:
        reply = http.post("/api/judges", json={"name": f"Default {source}", "definition": definition})
        assert (reply.status_code, reply.json()["definition"]["taxonomy_source"]) == (201, source)
