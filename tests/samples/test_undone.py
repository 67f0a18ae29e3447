"""Samples, draws and floors after an undo or a deletion, and a sample that comes before any classifier."""

import pytest

from closecall.model.imports import ImportOptions
from closecall.model.results import TraceFilter
from closecall.model.review import NewReview
from closecall.model.samples import Scope
from closecall.workflows.data.deleting import delete_traces, undo_import
from closecall.workflows.data.importing import import_records
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.floors.report import report
from closecall.workflows.review.dealing import save_review
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import all_samples, sample_by_id, start_question_sample
from support.worlds import World


def add(store, ids, options={}, **fields):  # noqa: B006
    records = [{"id": f"t{n}", "text": f"Text {n}"} | fields for n in ids]
    found = import_records(store, records, ImportOptions(**options))
    assert found.stored, found.problems
    return found.import_id


def answer(store, ids, classifier="jev", confidence=0.9, **options):
    return add(store, ids, {"classifier": classifier} | options, choice="a", confidence=confidence)


def label(store, ids, **options):
    return add(store, ids, {"question": "jev"} | options, gold="a")


def state(store, sample):
    return sample_by_id(store, sample.id).state


def test_an_undo_closes_only_the_samples_that_lose_something(store):
    answer(store, range(40))
    inside, labels = answer(store, range(40, 50)), label(store, range(0, 40, 2))
    sample = World(store).sample(size=20)
    for other in (answer(store, range(50, 60)), answer(store, range(50), "rival")):
        assert not undo_import(store, other).closed_samples
    assert "Closes sample 1." in undo_import(store, labels, dry_run=True).sentences
    assert state(store, sample) == "open"
    undo_import(store, labels)
    assert state(store, sample) == "closed"
    sample = World(store).sample(size=20)
    assert (undo_import(store, inside).closed_samples, state(store, sample)) == ([sample.id], "closed")


@pytest.mark.parametrize("undone", ["answers", "labels"])
def test_a_floor_is_stale_once_its_answers_or_labels_are_undone(store, undone):
    answer(store, range(100), confidence=0.95)
    imports = {"answers": answer(store, range(100), replace=True), "labels": label(store, range(100))}
    calibrate(store, "jev", apply=True)
    undo_import(store, answer(store, range(100, 110)))
    assert floor_in_force(store, "jev").status == "proven"
    undo_import(store, imports[undone])
    assert floor_in_force(store, "jev").status == "stale"


def test_an_undo_takes_back_a_draw_and_brings_back_one_that_was_taken_back(store):
    answer(store, range(300))
    label(store, range(100))
    vouched = label(store, range(100), random=True)
    calibrate(store, "jev", apply=True)
    later = World(store).sample(size=10)
    unvouched = label(store, range(100), not_random=True)
    assert floor_in_force(store, "jev").status == "stale"
    undo_import(store, unvouched)
    assert floor_in_force(store, "jev").status == "proven"
    assert undo_import(store, vouched).sentences[0].startswith("Took back")
    assert (floor_in_force(store, "jev").status, calibrate(store, "jev").floor) == ("stale", None)
    assert [(one.id, one.state) for one in all_samples(store)] == [(later.id, "closed")]


@pytest.mark.parametrize("by", [{}, {"reviewer": "Ada"}])
def test_undoing_the_word_that_labels_were_picked_lets_them_count_again(store, by):
    answer(store, range(100))
    add(store, range(100), {"question": "jev"}, gold="a", **by)
    picked = add(store, range(100), {"question": "jev", "not_random": True}, gold="a", **by)
    assert calibrate(store, "jev").floor is None
    undo_import(store, picked)
    assert calibrate(store, "jev").floor is not None


def test_a_new_question_is_sampled_and_its_labels_serve_a_later_classifier(store):
    add(store, range(100))
    sample = start_question_sample(store, "tone", Scope(), 30)
    undo_import(store, answer(store, range(5), "wrong", question="tone"))
    for row in next_to_label(store, sample.id):
        given = {"trace_id": row.trace_id, "question": "tone", "sample": sample.id, "reviewer": "Ada"}
        save_review(store, NewReview(**given, label="a", new_label=True))
    answer(store, range(100), question="tone")
    assert (report(store, "jev").labelled, report(store, "jev").accuracy) == (30, 1)
    more = start_question_sample(store, "tone", Scope(dataset="default"), 30)
    delete_traces(store, TraceFilter(dataset="default"))
    assert state(store, more) == "closed"
