"""What the store does for speed must give the answers of the plain way."""

from datetime import UTC, datetime

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from closecall.model.imports import trace_rows
from closecall.model.results import Result, ResultFilter
from closecall.model.traces import Trace
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.relabelling import merge_labels
from closecall.store.data.traces import NewSpan, keyed_rows, save_spans
from closecall.store.engine.sql import reads
from closecall.store.monitoring.trends import extent
from closecall.store.results import exporting
from closecall.store.results.browsing import browse
from closecall.store.results.stored import count_results, list_results
from closecall.store.samples import surveys
from closecall.workflows.data import export
from closecall.workflows.floors.report import report
from support.seeding import seed
from support.worlds import World

MAY, JUNE = datetime(2026, 5, 1, tzinfo=UTC), datetime(2026, 6, 1, tzinfo=UTC)


def browsed(store, page=1, label_page=1, **wanted):
    return browse(store, find_version(store, "jev"), ResultFilter(**wanted), "stored", page, label_page)


def test_results_follow_their_trace_when_its_time_arrives_or_changes(store):
    def time_of_result():
        (result,) = list_results(store, ResultFilter(), 10)
        assert count_results(store, ResultFilter(since=result.timestamp, dataset="default")) == 1
        assert count_results(store, ResultFilter(until=result.timestamp)) == 0
        return result.timestamp, extent(store, ResultFilter(), [find_version(store, "jev")]).is_timed

    seed(store, results=[{"trace_id": "1", "choice": "a"}])
    assert not time_of_result()[1]
    seed(store, [{"id": "1", "input": "Hello", "timestamp": MAY}])
    assert time_of_result() == (MAY, True)
    seed(store, [{"id": "1", "input": "Hello", "timestamp": JUNE}], replace=True)
    assert time_of_result() == (JUNE, True)
    save_spans(
        store,
        [NewSpan("1", "root", True, "{}")],
        trace_rows([(1, Trace(id="1", input="Hello", timestamp=MAY))]),
    )
    assert time_of_result() == (MAY, True)


@pytest.mark.parametrize(("imported", "most", "counted"), [(150, 120, 60), (150, 40, 40), (300, 40, 300)])
def test_with_more_labels_than_are_read_one_by_one_only_the_prefix_counts(
    store, imported, most, counted, monkeypatch
):
    world = World(store)
    ids = world.add(300, error=0.1)
    world.label(world.sample(size=60))
    world.import_gold(ids[:imported])
    monkeypatch.setattr(surveys, "_ONE_BY_ONE", most)

    found = report(store, "jev")

    first = reads(lambda sql: sql.column(f"SELECT id FROM traces ORDER BY place LIMIT {counted}"))(store)
    assert found.labelled == counted
    assert found.accuracy == pytest.approx(sum(not world.rows[name]["wrong"] for name in first) / counted)


@settings(max_examples=12)
@given(keys=some.lists(some.integers(0, 300_000), max_size=12), spread=some.booleans())
def test_rows_are_found_by_key_however_the_keys_are_spread(keys, spread):
    keys = [*keys, *range(0, 250_000, 1_000)] if spread else keys
    query = f"FROM {keyed_rows('key', 'range(250000) numbers(key)', 'key', keys)} ORDER BY key"
    found = [key for (key,) in duckdb.sql(query).fetchall()]
    assert found == sorted({key for key in keys if key < 250_000})


def test_every_hundredth_is_in_its_bin_and_an_unreported_one_in_none(store):
    rows = [
        {"trace_id": str(n), "choice": "a", "confidence": n / 100, "probabilities": {"a": n / 100}}
        for n in range(101)
    ]
    seed(store, results=[*rows, {"trace_id": "bare", "choice": "b"}])
    charts = browsed(store).charts
    assert charts.probabilities == {"a": [5] * 19 + [6], "b": [0] * 20}
    assert list(map(sum, zip(*charts.confidence, strict=True))) == [5] * 19 + [6]
    assert [browsed(store, confidence_bin=index).total for index in (0, 7, 19)] == [5, 5, 6]


@pytest.mark.parametrize(
    "wanted",
    [
        {"search": "BAG"},
        {"search": "bag", "since": JUNE, "low_confidence": True},
        {"metadata": {"region": "1"}, "labels": ["l3"], "dataset": "default"},
        {"search": ""},
    ],
)
def test_searching_once_finds_what_each_query_would(store, wanted):
    traces = [
        {"id": str(n), "input": ["bag", "seat"][n % 2], "timestamp": [MAY, JUNE][n > 30]}
        | {"metadata": {"region": str(n % 3)}}
        for n in range(90)
    ]
    results = [{"trace_id": str(n), "choice": f"l{n % 10}", "confidence": n / 100} for n in range(90)]
    seed(store, traces, results)
    expected = list_results(store, ResultFilter(**wanted), 100)
    found = browsed(store, page=99, label_page=99, **wanted)
    assert found.total == len(expected) > 0
    assert found.rows == expected[(found.page - 1) * 25 :]
    assert len(found.charts.probabilities) == 2
    last = list(browsed(store, label_page=2).charts.probabilities)[-1]
    for label_page in (2, None):  # As after a click there, and on following a link.
        assert last in browsed(store, label_page=label_page, labels=[last]).charts.probabilities


@pytest.mark.parametrize("limit", [None, 0, 4, 99])
def test_an_export_in_batches_holds_what_the_pages_do(store, monkeypatch, limit):
    monkeypatch.setattr(exporting, "_CELLS_AT_ONCE", 100)
    answers = [
        {"classifier": key, "trace_id": str(n), "trial": trial, "choice": "a", "probabilities": given}
        for key, given in (("jev", {"a": 0.5, "b": 0.25, "c": 0.125}), ("other", None))
        for n in range(5)
        for trial in range(2)
    ]
    seed(store, results=answers, labels=[{"trace_id": "1", "question": "jev", "label": "c"}])
    merge_labels(store, "jev", "c", "a")
    exported = list(export.result_rows(export.result_tables(store, ResultFilter(), limit)))
    listed = list_results(store, ResultFilter(), 99)[:limit]
    assert [{name: row[name] for name in Result.model_fields} for row in exported] == [
        result.model_dump(include=set(Result.model_fields)) for result in listed
    ]
    if limit is None:
        labelled = [row for row in exported if (row["trace_id"], row["trial"]) == ("1", 0)]
        assert [(row["probabilities"], row["gold"]) for row in labelled] == [
            ({"a": 0.625, "b": 0.25}, "a"),
            ({}, None),
        ]
