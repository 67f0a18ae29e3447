"""One table for choosing among several classifiers."""

import pytest

from closecall.client.project import Project
from closecall.model.errors import ConflictError, InputError
from closecall.stats.verdict import mcnemar
from support.seeding import seed


@pytest.fixture
def project(store, db):
    with Project(db) as project:
        yield project


def answer(store, key, traces, wrong=(), failed=(), **fields):
    """The truth is always "a". A wrong answer is unsure."""
    rows = [
        {"trace_id": f"t{n}", "classifier": key, "question": "q", "duration_ms": n + 1}
        | (
            {"error": "Timed out"}
            if n in failed
            else {"choice": "ab"[n in wrong], "confidence": 0.5 if n in wrong else 0.9}
        )
        | fields
        for n in traces
    ]
    seed(store, results=rows)


def label(store, ids, **fields):
    seed(store, labels=[{"trace_id": name, "question": "q", "label": "a"} | fields for name in ids])


def every(count):
    return [f"t{n}" for n in range(count)]


def test_it_ranks_prices_and_ships_a_row(project, store, closecall):
    answer(store, "cheap", range(400), wrong=range(120), cost=0.0001)
    answer(store, "dear", range(400), wrong=range(20), cost=0.02)
    answer(store, "middle", range(400), wrong=range(40), cost=0.001)
    label(store, every(400))
    found = closecall("leaderboard", "cheap", "--review-cost", 0.1, "--json").json
    rows = found["rows"]
    assert (found["winner"], found["labels_needed"]) == ("dear@1", None)
    assert [(row["classifier"], row["accuracy"], row["coverage"]) for row in rows] == [
        ("dear@1", 0.95, 0.95),
        ("middle@1", 0.9, 0.9),
        ("cheap@1", 0.7, 0.7),
    ]
    assert [row["whole_cost_per_1000"] for row in rows] == pytest.approx([25, 11, 30.1])
    assert (
        rows[0]["cost_per_1000"],
        rows[0]["latency_median_ms"],
        rows[0]["latency_p95_ms"],
    ) == pytest.approx((20, 200.5, 380.05))
    assert (
        "Counting the cost of reviews, middle@1 costs the least: $11.00 per 1,000 traces." in found["summary"]
    )
    with pytest.raises(ConflictError):
        project.leaderboard(["cheap"], apply="middle", if_floor=0.2)
    assert "Winner" in closecall("leaderboard", "cheap", "--apply", "middle").out
    assert (project.floor("middle").floor, project.floor("middle").status) == (rows[1]["floor"], "proven")


def test_each_floor_is_tested_at_its_share_of_the_level(project, store):
    # With none wrong, 200 labels prove 1.6% at a level of 5%, and not at half of that.
    for key in ("one", "two"):
        answer(store, key, range(200))
    label(store, every(200))
    assert project.calibrate("one", 0.016).floor is not None
    assert [row.floor for row in project.leaderboard(["one", "two"], 0.016).rows] == [None, None]


@pytest.mark.parametrize(("third", "race"), [(6, ["best@1", "second@1", "third@1"]), (7, ["best@1"])])
def test_a_winner_beats_each_row_by_holms_rule(project, store, third, race):
    assert mcnemar(7, 0) < 0.025 < mcnemar(6, 0) < 0.05
    for key, wrong in {"best": 0, "second": 6, "third": third}.items():
        answer(store, key, range(100), wrong=range(wrong))
    label(store, every(100))
    found = project.leaderboard(["third", "second", "best"])
    assert sorted(row.classifier for row in found.rows if row.in_race) == race
    assert found.winner == (race[0] if len(race) == 1 else None)


def test_rows_share_their_traces_and_one_sample_and_an_error_is_wrong(project, store):
    answer(store, "everywhere", range(900), wrong=[*range(60), *range(300, 900)])
    answer(store, "flaky", range(300), failed=range(150))
    answer(store, "steady", range(300), wrong=range(15))
    keys = ["everywhere", "flaky", "steady"]
    found = project.leaderboard(keys)
    assert (found.traces, found.winner, found.rows[0].accuracy, bool(found.labels_needed)) == (
        300,
        None,
        None,
        True,
    )
    sample = project.leaderboard_sample(keys, 300)
    assert project.leaderboard_sample(keys, 10).id == project.leaderboard(keys).open_sample == sample.id
    label(store, list(project.next_to_label(sample.id, size=300).trace_id), sample=sample.id, reviewer="qa")
    found = project.leaderboard(keys)
    assert {row.classifier: row.accuracy for row in found.rows} == {
        "steady@1": 0.95,
        "everywhere@1": 0.8,
        "flaky@1": 0.5,
    }
    assert (found.winner, found.rows[2].coverage, found.rows[2].errors) == ("steady@1", 0.5, 150)
    assert "600 traces that everywhere@1 was asked about" in " ".join(found.notes)
    assert project.report("everywhere").accuracy is None  # The sample says nothing of the other 600.


def test_it_needs_two_versions_on_one_question(project, store):
    answer(store, "one", range(5))
    answer(store, "other", range(5), question="another")
    with pytest.raises(InputError, match="takes 2 to 20"):
        project.leaderboard(["one"])
    with pytest.raises(InputError, match="needs one question"):
        project.leaderboard(["one", "other"])


def test_a_run_on_several_connections_fills_it_and_pays_once(project, store, provider, closecall):
    seed(store, [{"id": name, "input": f"Bags {name}"} for name in every(6)])
    for name in ("small", "large"):
        project.connect(name, url=provider.url, model=name, key=provider.key, input_price=1, output_price=1)
    project.add({"key": "desk", "prompt": "Which?", "options": ["seating", "baggage"]})
    command = ["run", "desk", "--connection", "small", "--connection", "large"]
    closecall(*command, "--connection", "missing", "--yes", code=2)
    assert [one["calls"] for one in closecall(*command, "--dry-run", "--json").json] == [6, 6]
    runs = closecall(*command, "--yes", "--max-cost", 1, "--json").json
    assert [run["versions"] for run in runs] == [["desk@1"], ["desk@2"]]
    assert sum(run["request"]["max_cost"] for run in runs) == pytest.approx(1)
    assert sorted(row.classifier for row in project.leaderboard(["desk"]).rows) == ["desk@1", "desk@2"]
    paid = len(provider.requests)
    assert [one["calls"] for one in closecall(*command, "--dry-run", "--json").json] == [0, 0]
    project.run_on(["small", "large"], "desk")
    assert len(provider.requests) == paid
