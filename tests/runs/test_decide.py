"""`decide`, in Python and over HTTP."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import closecall as package
from closecall.model.base import now
from closecall.model.errors import ConflictError
from support.worlds import World


@pytest.fixture
def project(store, db):
    with package.open(db) as project:
        yield project


def test_it_asks_stores_and_follows_the_floor(project, store, prepare, provider, closecall):
    prepare(store, traces=0)
    unset = project.decide("desk", input="My baggage is lost")
    assert (unset.action, unset.choice, unset.floor, unset.status) == ("review", "baggage", None, None)
    assert unset.reason == "no_floor"
    for floor, action in ((0.8, "accept"), (0.81, "review")):  # Its confidence is 0.8.
        closecall("floor", "desk", floor)
        found = project.decide(
            "desk", messages=[{"role": "user", "content": "Baggage?"}], metadata={"app": "web"}
        )
        assert (found.action, found.floor, found.status) == (action, floor, "by_hand")
    stored = project.results("desk", low_confidence=True).set_index("trace_id").loc[found.trace_id]
    assert (stored.input, stored.min_confidence, stored.model) == ("Baggage?", 0.81, "jev-1.13.0")
    assert [(one.purpose, one.calls) for one in project.spending()] == [("decide", 3)]


def test_an_error_goes_to_review_and_a_repeat_is_paid_for_once(project, store, prepare, provider):
    prepare(store, traces=1)
    provider.fail("refusal", times=1)
    ask = {"trace_id": "one", "input": "My baggage is lost"}
    failed = project.decide("desk", **ask)
    assert (failed.action, failed.choice, bool(failed.error)) == ("review", None, True)
    assert [project.decide("desk", **ask).choice for _ in range(2)] == ["baggage"] * 2
    assert project.decide("desk", trace_id="t0").choice == "baggage"  # A stored trace needs only its id.
    assert (len(provider.requests), len(project.results("desk"))) == (3, 2)
    with pytest.raises(ConflictError, match="other text"):
        project.decide("desk", trace_id="one", input="Something else")
    with pytest.raises(package.InputError, match="nothing to classify"):
        project.decide("desk")


def test_a_bad_key_goes_to_review_until_it_is_mended(project, store, prepare, connect):
    prepare(store, traces=0, key="wrong-key-12345678")
    project.floor("desk", 0.5)
    assert project.decide("desk", input="baggage").reason == "error"
    connect(store)
    assert project.decide("desk", input="baggage").action == "accept"


def test_a_given_answer_is_stored_as_its_import_would_be(project):
    rows = [
        {"choice": "a", "confidence": 0.9, "probabilities": {"a": 0.9, "b": 0.1}, "model": "m1"},
        {"choice": "c", "confidence": 0.4, "probabilities": {"a": 0.4, "c": 0.6}, "model": "m1"},
        {"choice": "b", "confidence": 0.9, "probabilities": {"b": 1.0}, "model": "m2"},
    ]
    traces = [{"input": f"Text {n}", "timestamp": "2026-12-01", "trace_id": f"t{n}"} for n in range(3)]
    project.import_rows([traces[0] | rows[0]], classifier="decided")
    for trace, row in zip(traces, rows, strict=True):
        project.decide("decided", **trace, answer=row | {"type": "choice"})
        project.import_rows([trace | row], classifier="imported")
    decided, imported = (
        [
            row | {"classifier": None}
            for n in (1, 2)
            for row in project.results(f"{key}@{n}").to_dict("records")
        ]
        for key in ("decided", "imported")
    )
    assert (len(decided), repr(decided)) == (3, repr(imported))


def test_a_given_answer_is_checked(project, store, prepare):
    prepare(store, traces=0)
    for key in ("rude", "desk"):
        project.floor(key, 0.7)
    assert project.decide("rude", answer={"noul": 0.1}).choice == "false"
    assert project.decide("rude", answer={"noul": 0.6}).reason == "below_floor"
    assert project.decide("desk", answer={"choice": "baggage"}).reason == "no_confidence"
    for key, answer, cause in [
        ("desk", {"choice": "bags", "confidence": 1}, "not a label"),
        ("desk", {"confidence": 1}, "give its choice"),
        ("desk", {"choice": "baggage", "confidence": 85}, "confidence"),
        ("rude", {"choice": "yes", "noul": 0.1}, "probability is under 0.5"),
    ]:
        with pytest.raises(package.InputError, match=cause):
            project.decide(key, answer=answer)


def test_its_traffic_reaches_the_watch_and_a_break_sends_everything_to_review(project, store):
    world = World(store)
    world.add(400, gold=True, start=now() - timedelta(30))
    assert project.calibrate("jev", 0.05, apply=True).applied

    def decide(n, choice="a", **answer):
        return project.decide("jev", input=f"New {n}", answer={"choice": choice, "confidence": 0.99} | answer)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: decide(n, "ab"[n % 2]), range(40)))
    assert {(one.action, one.status) for one in found} == {("accept", "proven")}
    watch = project.sample("jev", size=30, every="7d")
    for row in project.next_to_label(watch.id).itertuples():
        project.review(row.trace_id, question="jev", label="a", reviewer="qa", sample=row.sample)
    broken = decide(40)
    assert (broken.action, broken.status) == ("review", "broken")


def test_a_floor_set_by_hand_refuses_another_model(project, store, prepare, provider, closecall):
    prepare(store, traces=0)
    project.decide("desk", input="baggage")
    closecall("floor", "desk", 0.5)
    provider.resolved_model = "jev-2.0.0"
    assert project.decide("desk", input="baggage").reason == "other_model"


def test_it_locks_nobody_out_and_goes_through_a_server(db, project_store, prepare, serve):
    prepare(project_store, traces=0)
    with package.open(db) as project:
        project.decide("desk", input="baggage")
        other = subprocess.Popen([sys.executable, "-m", "closecall", "floor", "desk", "0.9"])
        while other.poll() is None:
            project.decide("desk", input="baggage")
        assert (other.returncode, project.decide("desk", input="baggage").floor) == (0, 0.9)
        project.close()
        server = serve()
        here = project.decide("desk", input="baggage", trace_id="a").model_dump(mode="json")
    posted = server.http.post("/api/decide", json={"classifier": "desk", "input": "baggage", "trace_id": "b"})
    assert posted.json() == here | {"trace_id": "b"}
    assert server.http.post("/api/decide", json={"classifier": "desk"}).status_code == 422
