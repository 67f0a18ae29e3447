"""Which labels count, case by case, and which sample answers."""

from datetime import timedelta

import pytest

from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.results import Answer, ResultFilter, TraceFilter
from closecall.model.review import NewReview
from closecall.model.samples import Scope
from closecall.store.classifiers.catalog import publish
from closecall.store.data.deleting import delete_traces
from closecall.store.data.traces import trace_keys
from closecall.store.engine.sql import writes
from closecall.store.results.stored import Answered, add_answers, count_results
from closecall.ui.calibrate.links import RIGHT, WRONG, results_of
from closecall.workflows.floors.calibrate import calibrate, recommend
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.floors.goal import ErrorTarget
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.floors.report import report
from closecall.workflows.review.dealing import save_reviews
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import close_sample, sample_by_id
from closecall.workflows.samples.watch import overdue_samples
from support.seeding import publish_trained_by_thirds, seed
from support.worlds import DECEMBER, OCTOBER, World


@pytest.fixture
def world(store):
    return World(store)


@writes
def run_sql(sql, query):
    return sql.rows(query)


def asked(store, sample, size=None):
    return [row.trace_id for row in next_to_label(store, sample.id, size)]


def review(store, ids, label="a", reviewer="qa", **fields):
    given = [
        NewReview(trace_id=name, question="jev", reviewer=reviewer, label=label, **fields) for name in ids
    ]
    assert save_reviews(store, given).saved == len(given)


def test_the_order_is_the_same_in_any_database_and_for_any_subset(store, world):
    from hashlib import md5

    ids = world.add(200)
    in_order = sorted(ids, key=lambda name: int.from_bytes(md5(name.encode()).digest()[:4], "little"))
    assert asked(store, world.sample(size=200)) == in_order
    assert asked(store, world.sample(size=20)) == in_order[:20]


def test_a_label_given_in_view_is_asked_again_and_a_hand_picked_one_is_reused(store, world):
    world.add(300)
    first = asked(store, world.sample(size=41))
    review(store, first[:1], source="low_confidence")
    world.import_gold(first[1:2], random=False)
    sample = world.sample(size=40)
    assert asked(store, sample) == [first[0], *first[2:]]
    world.label(sample)
    assert report(store, "jev").labelled == 41


def test_a_trace_that_is_still_out_ends_the_start(store, world):
    world.add(300)
    sample = world.sample(size=100)
    ids = asked(store, sample)
    review(store, ids[:40] + ids[41:], sample=sample.id)
    assert (report(store, "jev").labelled, calibrate(store, "jev").open_sample) == (40, sample.id)
    review(store, ids[40:41], sample=sample.id)
    assert (report(store, "jev").labelled, calibrate(store, "jev").open_sample) == (100, None)


def test_holes_count_as_wrong_until_they_are_settled(store, world):
    seed(store, results=[{"trace_id": f"t{n}", "choice": "a", "confidence": 0.9} for n in range(400)])
    seed(store, results=[{"trace_id": "other", "choice": "b", "confidence": 0.1}])
    sample = world.sample(size=70)
    ids = asked(store, sample)
    review(store, ids[1:], sample=sample.id)
    review(store, ids[:1], None, skip=True, sample=sample.id, note="Unclear")
    review(store, ids[1:2], "b", "second", sample=sample.id)
    found = calibrate(store, "jev")
    assert (found.floor, found.no_floor, found.scope.holes) == (None, "too_few_labels", 2)
    assert "Label these 2 to prove a floor as low as 0.11" in found.summary
    assert sample_by_id(store, sample.id).state == "waiting"
    review(store, ids[:1], sample=sample.id)
    review(store, ids[1:2], source="settled")
    assert (calibrate(store, "jev").floor, sample_by_id(store, sample.id).state) == (0.11, "done")


def test_holes_never_make_a_goal_hopeless(store, world):
    world.add(2_000, error=0)
    sample = world.label(world.sample(max_error=0.05), batch=100, skip=lambda row: row["confidence"] > 0.96)
    assert (sample.state, sample.floor) == ("waiting", None)


def test_under_95_percent_of_an_import_is_not_complete(store, world):
    world.import_gold(world.add(1_000)[:949])
    assert report(store, "jev").labelled < 949


def test_95_percent_of_an_import_is_complete_and_the_rest_are_holes(store, world):
    world.import_gold(world.add(1_000)[:990])
    found = calibrate(store, "jev")
    assert (found.scope.labels, found.scope.holes, found.confidence) == (990, 10, 0.95)


def test_a_vouched_draw_counts_for_its_own_pool_until_it_is_taken_back(store, world):
    october = world.add(1_000, start=OCTOBER)
    world.add(300, error=0.3, start=DECEMBER)
    drawn = world.random.choice(october, 300, replace=False).tolist()
    world.import_gold(drawn)
    assert calibrate(store, "jev").floor is None
    for _ in range(2):
        world.import_gold(drawn, random=True)
    found = calibrate(store, "jev", apply=True)
    assert (found.scope.results, found.scope.labels, found.uncovered, found.confidence) == (
        1_000,
        300,
        300,
        0.95,
    )

    wider = world.sample(size=40)
    assert not set(asked(store, wider)) & set(october)  # December catches up first.
    world.label(wider)
    assert (report(store, "jev").scope.results, calibrate(store, "jev", sample=wider.id).confidence) == (
        1_300,
        0.925,
    )

    world.import_gold(drawn, random=False)
    assert floor_in_force(store, "jev").status == "stale"
    assert calibrate(store, "jev").floor is None


def test_a_draw_survives_an_export_only_whole_and_with_its_pool(store, world, closecall, tmp_path):
    ids = world.add(600)
    world.import_gold(ids[::3], random=True)
    world.add(100)
    results, labels = (
        closecall("results", "--format", "jsonl").raw,
        closecall("labels", "--format", "csv").raw,
    )
    (tmp_path / "results.jsonl").write_bytes(results)
    for name, content in {"whole": labels, "part": b"".join(labels.splitlines(True)[:-9])}.items():
        (tmp_path / "labels.csv").write_bytes(content)
        copy = tmp_path / f"{name}.duckdb"
        closecall("import", tmp_path / "results.jsonl", "--db", copy)
        notes = closecall("import", tmp_path / "labels.csv", "--db", copy).err
        figures = closecall("report", "jev", "--db", copy, "--json").json
        assert (figures["labelled"], "not all of it is here" in notes) == (
            (200, False) if name == "whole" else (0, True)
        )


def test_a_sample_with_a_goal_answers_only_that_goal(store, world):
    world.add(3_000)
    sample = world.label(world.sample(max_error=0.05), most=200)
    found = calibrate(store, "jev")
    assert (found.floor, found.confidence, sample.labelled) == (sample.floor, 0.95, 200)
    assert report(store, "jev").accuracy is None


def test_a_goal_never_shows_how_one_label_came_out(store, world):
    world.add(2_000, error=0)
    world.add(1, error=1)
    sample = world.sample(max_error=0.05)
    assert sample.remaining == 95
    seen = []
    for label in "abaaaaaaaa":
        review(store, asked(store, sample, 1), label, sample=sample.id)
        seen.append(sample_by_id(store, sample.id).remaining)
    assert seen == [*range(94, 85, -1), 134 - 10]


def test_a_goal_says_when_it_is_hopeless(store, world):
    world.add(3_000, error=0.25)
    sample = world.label(world.sample(max_error=0.05), batch=30)
    assert (sample.state, sample.floor) == ("hopeless", None)
    assert sample.labelled <= 90
    assert calibrate(store, "jev").no_floor == "out_of_reach"
    world.add(500, error=0, start=DECEMBER + timedelta(400))
    world.label(world.sample(max_error=0.05, since=DECEMBER + timedelta(400)), most=150)
    assert any("1 earlier sample proved no floor" in note for note in calibrate(store, "jev").notes)


def test_this_weeks_sample_spends_none_of_last_weeks_confidence(store, world):
    world.add(1_000, start=OCTOBER)
    world.label(world.sample(size=300))
    first = calibrate(store, "jev")
    more = world.sample(size=20)
    world.label(more)
    assert calibrate(store, "jev", sample=more.id).confidence == 0.925
    assert calibrate(store, "jev").floor <= first.floor  # What the exact test proved stands.
    world.add(600, start=DECEMBER)
    world.label(world.sample(size=300, since=DECEMBER))
    found = calibrate(store, "jev")
    assert (first.confidence, found.confidence, found.scope.results, found.uncovered) == (
        0.95,
        0.95,
        600,
        1_000,
    )


def test_a_closed_sample_asks_for_nothing_and_still_answers(store, world):
    world.add(2_000, error=0)
    sample = world.sample(size=1_000)
    world.label(sample, most=500)
    late = asked(store, sample, 1)
    assert close_sample(store, sample.id).state == "closed"
    assert asked(store, sample) == []
    review(store, late, sample=sample.id)
    found = calibrate(store, "jev", apply=True)
    assert (found.applied, found.confidence, found.scope.labels) == (True, 0.925, 501)


def test_a_deletion_closes_a_sample_and_leaves_a_proof(store, world):
    world.add(1_500, error=0, start=OCTOBER, days=30)
    sample = world.sample(max_error=0.05)
    world.label(sample, most=300)
    calibrate(store, "jev", 0.2, apply=True)
    delete_traces(store, TraceFilter(until=OCTOBER + timedelta(1)))
    assert (sample_by_id(store, sample.id).state, floor_in_force(store, "jev").status) == ("closed", "proven")
    delete_traces(store, TraceFilter(until=OCTOBER + timedelta(29.5)))
    assert floor_in_force(store, "jev").status == "proven"


def answer_all(store, version, choice="a"):
    answer = Answer(choice=choice, confidence=0.9)
    add_answers(store, version, [Answered(key, answer) for key in trace_keys(store, TraceFilter())])


DEFINITION = Definition(key="jev", prompt="Which?", options={"a": None, "b": None})


def test_an_edit_needs_labels_past_those_that_it_could_have_been_fitted_to(store, world):
    seed(store, [{"id": f"t{n}", "input": f"Text {n}"} for n in range(600)])
    world.rows = {f"t{n}": {"dataset": "default"} for n in range(600)}
    answer_all(store, publish(store, DEFINITION))
    first = world.sample(size=100)
    seen = asked(store, first)
    world.label(first)
    answer_all(store, publish(store, DEFINITION.model_copy(update={"model": "other"})))
    assert calibrate(store, "jev").floor == 0  # Another model is fitted to nothing.

    answer_all(store, publish(store, DEFINITION.model_copy(update={"prompt": "Which, mended?"})))
    assert calibrate(store, "jev").no_floor == "fitted"
    assert report(store, "jev").on_labelled.right == 100
    fresh = world.sample(size=80)
    assert not set(asked(store, fresh)) & set(seen)
    world.label(fresh)
    found = calibrate(store, "jev")
    assert (found.floor, found.labels_used, found.confidence) == (0, 80, 0.95)

    answer_all(store, publish(store, DEFINITION.model_copy(update={"prompt": "Which, tidied?"})))
    assert calibrate(store, "jev").no_floor == "fitted"
    assert calibrate(store, "jev", not_fitted=True).floor == calibrate(store, "jev").floor == 0


def test_an_edit_after_a_fully_labelled_set_is_sampled_on_other_traces(store, world):
    def traces(name, count):
        return [{"id": f"{name}{n}", "input": f"{name} {n}"} for n in range(count)]

    publish(store, DEFINITION)
    seed(
        store,
        traces("old", 100),
        labels=[{"trace_id": f"old{n}", "question": "jev", "label": "a"} for n in range(100)],
    )
    version = publish(store, DEFINITION.model_copy(update={"prompt": "Which, mended?"}))
    answer_all(store, version)
    with pytest.raises(InputError, match="not-fitted"):
        world.sample(max_error=0.05)
    seed(store, traces("new", 150))
    answer_all(store, version)
    assert world.sample(max_error=0.05).population == 150


def test_a_trained_version_is_graded_on_the_held_out_third_and_on_new_texts(store, world):
    def add(dataset, prefix, count):
        traces = [{"id": f"{dataset}{n}", "dataset": dataset, "input": f"{prefix} {n}"} for n in range(count)]
        gold = [
            {"trace_id": trace["id"], "dataset": dataset, "question": "jev", "label": "a"} for trace in traces
        ]
        seed(store, traces, labels=gold)

    add("default", "Text", 300)
    ((held_out,),) = run_sql(store, "SELECT count(*) FROM traces WHERE text_hash % 3 = 0")
    learned = [key for (key,) in run_sql(store, "SELECT key FROM traces WHERE text_hash % 3 <> 0 LIMIT 50")]
    version = publish_trained_by_thirds(store, DEFINITION, learned)
    add("again", "Text", 300)
    add("new", "Other", 40)
    answer_all(store, version)
    graded = {name: report(store, "jev", Scope(dataset=name)).graded for name in ("default", "again", "new")}
    assert graded == {"default": held_out, "again": 250, "new": 40}


def test_a_count_and_its_link_use_one_filter(store, world):
    world.add(1_500, error=0.02)
    world.label(world.sample(size=60))
    world.label(world.sample(max_error=0.1), most=150)
    world.import_gold(list(world.rows)[:200])
    world.add(200)
    floors = recommend(load_calibration_data(store, "jev"), ErrorTarget(0.1)).curves
    effect = floors.effect(92)

    def linked(**narrowing):
        return count_results(store, ResultFilter.parse(results_of(floors, narrowing).as_query()))

    assert linked(kept_at=92) == effect.accepted
    assert linked(kept_at=92, **WRONG) == effect.kept.wrong > 0
    assert linked(low_confidence=True, floor=0.92, **RIGHT) == effect.right_but_failed > 0


def test_a_narrower_request_filters_a_wider_sample(store, world):
    world.add(300, dataset="web")
    world.add(300, dataset="app", error=0.4)
    world.label(world.sample(size=200))
    web, app = (report(store, "jev", Scope(dataset=name)) for name in ("web", "app"))
    assert (web.labelled + app.labelled, web.scope.results, web.uncovered) == (200, 300, 0)
    assert web.accuracy > app.accuracy_interval[1]


def test_a_watch_feeds_no_floor_and_is_overdue_after_a_period(store, world, closecall):
    world.add(400, gold=True, start=OCTOBER)
    calibrate(store, "jev", apply=True)
    world.add(300, start=DECEMBER)
    watch = world.sample(size=20, every="7d")
    assert overdue_samples(store, "jev") == []
    run_sql(store, "UPDATE samples SET created_at = created_at - INTERVAL 8 DAY")
    assert "is overdue" in closecall("recheck", "jev", "--strict", code=1).err
    world.label(watch)
    assert "No break found" in closecall("recheck", "jev", "--strict").out
    assert calibrate(store, "jev").scope.results == 400


def test_a_question_can_be_sampled_before_any_classifier_answers(store, world):
    seed(store, [{"id": f"t{n}", "input": f"Text {n}"} for n in range(100)])
    world.rows = {f"t{n}": {"dataset": "default"} for n in range(100)}
    version = publish(store, DEFINITION)
    assert world.label(world.sample(size=40)).classifier is None
    answer_all(store, version)
    assert (report(store, "jev").labelled, report(store, "jev").accuracy) == (40, 1)
