from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as some

from closecall.model.definitions import Definition
from closecall.model.errors import ConflictError
from closecall.model.results import Answer, ResultFilter, outcome_of, score_of
from closecall.store.classifiers.catalog import find_version, list_versions, publish
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import writes
from closecall.store.results.stored import Answered, add_answers, list_results
from closecall.workflows.floors.applying import set_floor_by_hand
from support.seeding import seed

TRACE = {"id": "007", "input": "Where is my bag?"}
RESULT = {
    "trace_id": "007",
    "choice": "bags",
    "confidence": 0.8,
    "probabilities": {"bags": 0.9, "seats": 0.1},
}
LABEL = {"trace_id": "007", "label": "seats"}


def results(store, **wanted):
    return list_results(store, ResultFilter(**wanted), 1000)


@pytest.mark.parametrize("order", list(permutations(["traces", "results", "labels"])))
def test_files_join_in_any_order(store, order):
    rows = {"traces": [TRACE], "results": [RESULT], "labels": [LABEL]}
    added = [getattr(seed(store, **{part: rows[part]}), part) for part in order]
    (result,) = results(store)
    assert added == [1, 1, 1]
    assert (result.trace_id, result.preview, result.gold) == ("007", "Where is my bag?", "seats")


def test_loading_again_changes_nothing_even_after_the_labels_grew(store):
    seed(store, [TRACE], [RESULT], [LABEL])
    seed(store, results=[{"trace_id": "8", "choice": "meals", "probabilities": {"meals": 0.6, "bags": 0.4}}])
    before = results(store)
    again = seed(store, [TRACE], [RESULT], [LABEL])
    assert (again.traces, again.results, again.labels, again.duplicates, again.conflicts) == (0, 0, 0, 1, 0)
    assert results(store) == before
    assert before[1].probabilities == {"bags": 0.4, "meals": 0.6}


def test_a_conflict_stops_the_load_unless_skipped_or_replacing(store):
    seed(store, results=[RESULT])
    rows = [RESULT | {"choice": "seats"}, RESULT | {"trace_id": "8"}]
    refused = seed(store, results=rows)
    assert (refused.stored, refused.conflict_examples[0].line, len(results(store))) == (False, 1, 1)
    seed(store, results=rows, skip_conflicts=True)
    assert [result.choice for result in results(store)] == ["bags", "bags"]
    assert seed(store, results=rows, replace=True).replaced == 1
    assert [result.choice for result in results(store)] == ["seats", "bags"]


def test_trace_text_conflicts_and_metadata_fills_gaps(store):
    seed(store, [TRACE | {"metadata": {"plan": "free"}}])
    assert seed(store, [TRACE | {"input": "Other"}]).conflicts == 1
    seed(store, [{"id": "007", "output": "In Oslo.", "metadata": {"plan": "pro", "region": "eu"}}])
    (trace,) = get_traces(store, [1])
    assert (trace.input, trace.output) == ("Where is my bag?", "In Oslo.")
    assert trace.metadata == {"plan": "free", "region": "eu"}


def test_each_model_is_a_version_and_an_error_joins_the_only_one(store):
    seed(store, results=[RESULT | {"model": "m1"}, {"trace_id": "8", "error": "timeout"}])
    seed(store, results=[RESULT | {"model": "m2"}])
    assert [(v.number, v.model, v.results) for v in list_versions(store, "jev")] == [
        (1, "m1", 2),
        (2, "m2", 1),
    ]
    assert find_version(store, "jev").number == 2


def test_a_key_keeps_its_kind(store):
    seed(store, results=[RESULT])
    with pytest.raises(ConflictError, match="is a choice"):
        seed(store, results=[{"trace_id": "1", "kind": "noul", "choice": "true"}])


@pytest.mark.parametrize(
    ("floor", "recorded", "low"),
    [
        (None, None, [0.65]),
        (None, 0.9, [0.65, 0.7]),
        (None, 0, [0.65]),
        (0.0, 0.9, []),
        (0.95, None, [0.65, 0.7, 0.9]),
    ],
)
def test_low_confidence_follows_the_floor_and_floors_are_inclusive(store, floor, recorded, low):
    confidences = [0.65, 0.7, 0.9, 0.95, None]
    rows = [RESULT | {"trace_id": str(c), "confidence": c, "min_confidence": recorded} for c in confidences]
    seed(store, results=rows)
    if floor is not None:
        set_floor_by_hand(store, "jev", floor)
    assert [result.confidence for result in results(store, low_confidence=True)] == low


DEFINITIONS = [
    Definition(key="jev", prompt="Which?", options={"a": "First", "b": "Second", "c": "Third"}),
    Definition(key="jev", prompt="How good?", kind="score", levels=["a", "b", "c"]),
    Definition(key="jev", prompt="Is it?", kind="noul", criteria={"true": "It is", "false": "It is not"}),
]
STEPS = some.sampled_from([None, 0.0, 0.5, 0.8, 1.0])


@pytest.mark.parametrize("definition", DEFINITIONS, ids=lambda definition: definition.kind)
def test_imports_and_runs_agree_on_score_and_outcome(store, definition):
    labels = list(definition.labels)
    weights = some.lists(some.integers(1, 9), min_size=len(labels), max_size=len(labels))
    cases = []

    @given(some.sampled_from(labels), some.sampled_from([None, *labels]), weights, STEPS, STEPS)
    def collect(choice, expected, weights, confidence, floor):
        probabilities = {label: weight / sum(weights) for label, weight in zip(labels, weights, strict=True)}
        cases.append(
            (Answer(choice=choice, confidence=confidence, probabilities=probabilities), expected, floor)
        )

    collect()
    rows = [
        answer.model_dump(include={"choice", "confidence", "probabilities"})
        | {"trace_id": str(index), "kind": definition.kind, "expected": expected, "min_confidence": floor}
        for index, (answer, expected, floor) in enumerate(cases)
    ]
    seed(store, results=rows)
    for result, (answer, expected, floor) in zip(results(store), cases, strict=True):
        assert result.outcome == outcome_of(definition, answer, expected, floor)
        assert result.score == pytest.approx(score_of(definition, answer, expected))


def test_an_answer_replaces_an_error_and_never_an_answer(store):
    seed(store, [TRACE])
    version = publish(store, DEFINITIONS[0])
    answers = [Answer(error="timeout"), Answer(choice="a"), Answer(choice="b")]
    assert [add_answers(store, version, [Answered(1, answer)]) for answer in answers] == [1, 1, 0]
    assert [result.choice for result in results(store)] == ["a"]


def test_a_dry_run_counts_and_stores_nothing(store):
    assert seed(store, [TRACE], [RESULT], dry_run=True).results == 1
    assert writes(lambda sql: sql.value("SELECT count(*) FROM traces"))(store) == 0
