from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.results import Answer, ResultFilter
from closecall.model.review import NewReview
from closecall.model.samples import Scope
from closecall.store.classifiers.catalog import find_classifier, publish
from closecall.store.classifiers.relabelling import merge_labels
from closecall.store.engine.sql import writes
from closecall.store.results.stored import Answered, add_answers, count_results
from closecall.store.review.reviews import append_reviews
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.calibration_data import FloorCurves, load_calibration_data
from closecall.workflows.floors.goal import ErrorTarget, ReviewBudget, read_goal
from closecall.workflows.floors.overlap import overlapping_labels
from closecall.workflows.floors.recheck import recheck
from closecall.workflows.floors.report import report
from support.seeding import seed


def add(store, prefix, count, confidence, gold=None, **fields):
    """Results that choose "a". `gold` labels them all."""
    ids = [f"{prefix}{number}" for number in range(count)]
    results = [{"trace_id": name, "choice": "a", "confidence": confidence} | fields for name in ids]
    where = {"question": "jev", "dataset": fields.get("dataset", "default")}
    labels = [{"trace_id": name, "label": gold} | where for name in ids if gold]
    seed(store, results=results, labels=labels)


@pytest.fixture
def separable(store):
    """80% are sure and right; the rest are unsure and wrong."""
    add(store, "sure", 160, 0.9)
    add(store, "unsure", 40, 0.4)
    gold = [(f"sure{n}", "a") for n in range(160)] + [(f"unsure{n}", "b") for n in range(40)]
    seed(store, labels=[{"trace_id": name, "question": "jev", "label": label} for name, label in gold])


@writes
def run_sql(sql, query):
    return sql.rows(query)


def review(store, ids, label, **fields):
    given = [NewReview(trace_id=name, question="jev", reviewer="r", label=label, **fields) for name in ids]
    assert append_reviews(store, given).saved == len(given)


def test_recommends_the_lowest_floor_that_passes(store, separable):
    assert calibrate(store, "jev", 0.05).summary.startswith(
        "Use a floor of 0.41. It accepts 80.0% of results, and at most 5% of the accepted ones are wrong "
        "(95% confidence). 40 of 200 go to review. Based on 200 imported labels, for the 200 results "
        "in default added on "
    )
    assert find_classifier(store, "jev").floor is None


def test_targeted_labels_never_move_an_estimate(store, separable):
    add(store, "bare", 10, 0.9)
    before = calibrate(store, "jev").summary, report(store, "jev").accuracy
    review(store, ["sure0", "sure1", "bare0"], "b", source="low_confidence")
    seed(store, labels=[{"trace_id": "bare1", "question": "jev", "label": "b", "picked": True}])
    found = calibrate(store, "jev")
    assert (found.summary, report(store, "jev").accuracy) == before
    assert (found.labels_used, found.labels_left_out) == (200, 2)


def test_repeated_trials_are_not_more_labels(store):
    for trial in range(5):
        add(store, "t", 30, 0.9, "a", trial=trial, choice="b" if trial == 4 else "a")
    found, figures = calibrate(store, "jev"), report(store, "jev")
    assert (found.no_floor, found.labels_used) == ("too_few_labels", 30)
    assert (figures.results, figures.graded, figures.accuracy) == (150, 30, 1)
    assert figures.left_out == ["120 repeated trials, as each trace counts once"]


def test_everything_left_out_is_counted(store, separable):
    add(store, "failed", 3, None, "a", choice=None, error="Timed out")
    add(store, "skipped", 2, None, choice=None, outcome="skipped")
    add(store, "score", 4, None, choice=None, score=0.5)
    add(store, "silent", 50, None, "b")
    found, figures = calibrate(store, "jev"), report(store, "jev", floor=0)
    assert (figures.results, figures.errors, figures.skipped, figures.no_confidence) == (259, 3, 2, 50)
    assert (figures.labelled, figures.kept, figures.wrong) == (250, 200, 40)
    assert len(figures.left_out) == 3
    assert (found.labels_used, found.coverage, found.to_review) == (200, 0.8, 40)
    assert any("50 results with no confidence" in note for note in found.notes)


def test_says_what_it_does_not_cover(store, separable):
    add(store, "live", 50, 0.9, dataset="production")
    assert calibrate(store, "jev").summary.endswith("It does not cover the other 50, which may differ.")
    assert calibrate(store, "jev", scope=Scope(dataset="production")).no_floor == "too_few_labels"
    assert calibrate(store, "jev", scope=Scope(dataset="default")).uncovered == 0


def test_floors_are_inclusive_and_exact(store):
    values = [0.07, 0.29, 0.57, 0.58, 0.8099999999999999, 0.81, 0.835, 1.0]
    seed(store, results=[{"trace_id": str(value), "choice": "a", "confidence": value} for value in values])
    kept = load_calibration_data(store, "jev").chooser.whole.results.tolist()
    assert kept == [sum(value >= step / 100 - 1e-9 for value in values) for step in range(101)]
    assert [report(store, "jev", floor=floor).kept for floor in (0.835, 0.836)] == [2, 1]


def test_says_which_kind_of_no_floor_it_is(store):
    add(store, "failed", 1, None, choice=None, error="Timed out")
    assert calibrate(store, "jev").no_floor == "no_results"
    add(store, "silent", 1, None)
    assert calibrate(store, "jev").no_floor == "no_confidence"
    add(store, "bare", 500, 0.9)
    found = calibrate(store, "jev")
    assert (found.no_floor, found.lowest_error) == ("too_few_labels", None)
    assert found.labels_needed > 59
    figures = report(store, "jev")
    assert (figures.accuracy, figures.ece, figures.brier, figures.auroc) == (None, None, None, None)
    seed(
        store, labels=[{"trace_id": f"bare{n}", "question": "jev", "label": "ab"[n < 60]} for n in range(500)]
    )
    assert calibrate(store, "jev").no_floor == "out_of_reach"


def test_labels_that_add_to_an_import_get_the_stricter_test(store):
    add(store, "known", 60, 0.9, "a")
    assert (calibrate(store, "jev").floor, calibrate(store, "jev").confidence) == (0, 0.95)
    add(store, "second", 60, 0.9, "a")
    add(store, "third", 60, 0.9, "a")
    found = calibrate(store, "jev")
    assert (found.floor, found.confidence, found.labels_used) == (0.9, 0.925, 180)


def test_a_review_budget_picks_the_floor_and_bounds_its_error(store, separable):
    roomy, tight = (calibrate(store, "jev", review_budget=budget) for budget in ("20%", 0.19))
    assert (roomy.floor, roomy.to_review, roomy.max_error) == (0.9, 40, 0.019)
    assert (tight.floor, tight.to_review, tight.max_error) == (0.4, 0, 0.253)
    with pytest.raises(InputError, match="weekly"):
        calibrate(store, "jev", review_budget="20/week")

    start = datetime(2026, 3, 2, tzinfo=UTC)
    ids = [f"sure{number}" for number in range(160)] + [f"unsure{number}" for number in range(40)]
    seed(
        store,
        [{"id": name, "input": name, "timestamp": start + timedelta(n % 14)} for n, name in enumerate(ids)],
    )
    assert "About 20 a week go to review" in calibrate(store, "jev", review_budget="20/week").summary
    assert calibrate(store, "jev", review_budget="19/week").to_review == 0


def test_goals_are_read_as_people_type_them():
    assert read_goal("2.9 %", None) == read_goal(0.029, None) == ErrorTarget(0.029)
    assert read_goal(None, "500 / Week") == ReviewBudget(500, weekly=True)
    for bad in ("5", "0", "1", "-0.1", "nan", "inf", "", "five", "1e999999999"):
        with pytest.raises(InputError, match="such as"):
            read_goal(bad, None)
    for bad in ("10", "100%", "5/day", "5%/week", "-1/week"):
        with pytest.raises(InputError, match="such as"):
            read_goal(None, bad)
    assert read_goal(0.05, 0.1) == ErrorTarget(0.05)  # With both, the target sets the floor.


def test_resolved_models_are_never_pooled_and_the_floor_stays_with_its_own(store):
    definition = Definition(key="jev", prompt="Which?", options={"a": None, "b": None})
    version = publish(store, definition)
    ids = [f"t{number}" for number in range(100)]
    seed(store, [{"id": name, "input": name} for name in ids])
    seed(store, labels=[{"trace_id": name, "question": "jev", "label": "a"} for name in ids])
    keys = [key for (key,) in run_sql(store, "SELECT key FROM traces")]

    def answer(which, choice, model):
        add_answers(
            store,
            version,
            [Answered(key, Answer(choice=choice, confidence=0.9, model=model)) for key in which],
        )

    answer(keys[:80], "a", "jev-1")
    assert calibrate(store, "jev", apply=True).applied
    assert report(store, "jev").stale is None
    answer(keys[80:], "b", "jev-2")
    figures = report(store, "jev")
    assert (figures.model, figures.labelled, figures.accuracy) == ("jev-2", 20, 0)
    assert "chosen on jev-1" in figures.stale
    assert report(store, "jev", model="jev-1").accuracy == 1
    assert (recheck(store, "jev").model, recheck(store, "jev").floor_status) == ("jev-1", "proven")
    publish(store, definition.model_copy(update={"prompt": "Which one?"}))
    assert "chosen on version 1" in report(store, "jev@2").stale


def test_recheck_exits_1_only_when_newer_labels_break_the_floor(store, separable, closecall):
    assert "`closecall calibrate jev`" in closecall("recheck", "jev", code=2).err
    assert "minConfidence: 0.41" in closecall("calibrate", "jev", "--apply").err
    assert "No results have come" in closecall("recheck", "jev").out
    add(store, "later", 70, 0.9, "a")
    assert closecall("recheck", "jev", "--json").json["status"] == "holds"
    add(store, "slip", 1, 0.9, "b")
    add(store, "unlabelled", 200, 0.9)
    assert closecall("recheck", "jev", "--json").json["status"] == "undecided"
    seed(
        store,
        labels=[{"trace_id": f"unlabelled{n}", "question": "jev", "label": "ab"[n < 40]} for n in range(200)],
    )
    assert "40 of 200" in closecall("recheck", "jev", code=1).out


def test_corrected_labels_can_break_a_floor(store, separable):
    calibrate(store, "jev", apply=True)
    seed(
        store,
        labels=[{"trace_id": f"sure{n}", "question": "jev", "label": "b"} for n in range(30)],
        replace=True,
    )
    found = recheck(store, "jev")
    assert (found.status, found.wrong, found.kept_labelled) == ("broken", 30, 160)


def test_a_floor_is_set_and_cleared_by_hand(store, separable, closecall):
    assert "floor of 0, set by hand" in closecall("floor", "jev", 0).out
    assert "--max-error" in closecall("recheck", "jev", code=2).err
    closecall("recheck", "jev", "--max-error", "5%", code=1)
    assert closecall("floor", "jev", "80%", "--json").json["floor"] == 0.8
    assert closecall("calibrate", "jev", "--max-error", "0,05", "--json").json["max_error"] == 0.05
    assert "from 0 to 1" in closecall("floor", "jev", 80, code=2).err
    assert closecall("floor", "jev", "--clear").out == "jev has no floor, so every trace goes to review.\n"


def test_a_report_never_overwrites_the_database(store, separable, closecall, db):
    assert "is the database" in closecall("calibrate", "jev", "--html", db, "--apply", code=2).err
    assert find_classifier(store, "jev").floor is None


def test_warns_of_a_floor_above_the_usual_confidence(store, separable):
    evidence = FloorCurves(load_calibration_data(store, "jev"), None)
    assert evidence.too_high_warning(0.9) is None
    assert "about 0.90. It would send 100.0% of results to review" in evidence.too_high_warning(0.91)


def test_overlap_is_two_labels_sharing_the_probability_until_they_are_merged(store):
    add(store, "torn", 5, 0.3, "b", dataset="torn", probabilities={"a": 0.5, "b": 0.45, "c": 0.03, "d": 0.02})
    add(store, "lost", 9, 0.1, probabilities={"a": 0.3, "b": 0.2, "c": 0.28, "d": 0.22})
    add(store, "sure", 6, 0.9, probabilities={"a": 0.9, "d": 0.1})
    (overlap,) = overlapping_labels(store, load_calibration_data(store, "jev"))
    assert (overlap.labels, overlap.split, overlap.share) == (("a", "b"), 5, 0.25)
    assert count_results(store, ResultFilter(classifier="jev", split=overlap.labels)) == 5

    merge_labels(store, "jev", "b", "a")
    assert [pair.labels for pair in overlapping_labels(store, load_calibration_data(store, "jev"))] == [
        ("a", "c")
    ]
    figures = report(store, "jev", Scope(dataset="torn"))
    assert (figures.accuracy, figures.ece) == (1, pytest.approx(0.05))


def test_finds_the_demos_overlapping_pair_without_gold_labels(store, closecall):
    closecall("import", Path(__file__).parents[2] / "data" / "demo" / "topic.jsonl", "--classifier", "topic")
    evidence = load_calibration_data(store, "topic")
    assert evidence.on_labelled.labelled == 0
    assert overlapping_labels(store, evidence)[0].labels == ("billing", "refund")
