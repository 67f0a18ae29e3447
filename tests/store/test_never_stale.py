"""Whatever has happened, what is cached, whole or in parts, equals the same work done afresh in one go."""

import os
import random
from contextlib import nullcontext, suppress
from datetime import timedelta

import duckdb
import pytest
from pydantic_core import to_jsonable_python

from closecall.model.compare import PairFilter
from closecall.model.errors import ClosecallError
from closecall.model.imports import ImportOptions
from closecall.model.monitoring import Figure
from closecall.model.results import Answer, ResultFilter, TraceFilter
from closecall.model.review import NewReview
from closecall.model.samples import FrozenScope, SampleRequest
from closecall.server import warming
from closecall.store.classifiers.catalog import find_version, list_classifiers, list_versions, set_status
from closecall.store.classifiers.labels import question_labels
from closecall.store.classifiers.relabelling import merge_labels, rename_label
from closecall.store.compare.pairs import paired_traces
from closecall.store.data.browsing import browse_traces
from closecall.store.data.imports import list_imports
from closecall.store.data.traces import get_traces, list_datasets, trace_keys
from closecall.store.engine import cache, parts
from closecall.store.engine.sql import Operation, Sql, cached_read, reads, writes
from closecall.store.monitoring.trends import extent, label_counts, measure
from closecall.store.results.browsing import browse
from closecall.store.results.stored import Answered, add_answers
from closecall.workflows.compare.comparing import compare
from closecall.workflows.data.deleting import delete_traces, undo_import
from closecall.workflows.data.importing import import_records
from closecall.workflows.floors.applying import set_floor_by_hand
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.floors.report import report
from closecall.workflows.rates.estimating import rates
from closecall.workflows.review.dealing import save_review
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import start_sample
from support.worlds import OCTOBER

WEEK = 7 * 86_400


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, store):
    store.is_served = True
    monkeypatch.setattr(cache, "BLOCK", 32)
    monkeypatch.setattr(parts, "_BLOCKS", 3)


class Afresh:
    """A store that caches nothing, since only a transaction that cannot write is cached or cut into parts."""

    def __init__(self, store):
        self.store, self.path, self.hold = store, store.path, nullcontext

    def execute(self, operation, arguments):
        return self.store.execute(Operation(operation.body, "appends"), arguments)


class Team:
    def __init__(self, store, seed):
        self.store, self.random, self.traces = store, random.Random(seed), 0
        self.traffic(130, gold=True)

    def labels(self):
        return question_labels(self.store, "topic") or ["a", "b", "c", "d"]

    def send(self, numbers, gold=False, **options):
        labels, rows = self.labels(), []
        for number in numbers:
            truth = labels[number % len(labels)]
            for key in ("jev", "nano"):
                sure = self.random.choice([0.55, 0.7, 0.95])
                choice = truth if self.random.random() < sure else self.random.choice(labels)
                rest = round((1 - sure) / (len(labels) - 1), 4)
                rows.append(
                    {"id": f"t{number}", "text": f"Text {number}", "classifier": key, "choice": choice}
                    | {"confidence": sure, "probabilities": dict.fromkeys(labels, rest) | {choice: sure}}
                    | {"time": OCTOBER + timedelta(hours=3 * number), "region": "nsew"[number % 4]}
                    | ({"gold": truth} if gold else {})
                )
        import_records(self.store, rows, ImportOptions(question="topic", **options))

    def traffic(self, count=12, gold=False):
        self.send(range(self.traces, self.traces + count), gold)
        self.traces += count

    def stored(self, count):
        return get_traces(self.store, self.random.sample(trace_keys(self.store, TraceFilter()), count))

    def replace(self):
        self.send([int(trace.id[1:]) for trace in self.stored(3)], replace=True)

    def answer_again(self):
        answer = Answer(choice=self.labels()[0], confidence=0.4)
        add_answers(self.store, find_version(self.store, "jev"), [Answered(self.stored(1)[0].key, answer, 1)])

    def label(self, trace_id, **fields):
        label = self.random.choice(self.labels())
        save_review(
            self.store, NewReview(trace_id=trace_id, question="topic", label=label, reviewer="qa", **fields)
        )

    def review(self):
        self.label(self.stored(1)[0].id, blind=True)

    def sample(self):
        sample = start_sample(self.store, SampleRequest(classifier="jev", size=4))
        for row in next_to_label(self.store, sample.id):
            self.label(row.trace_id, sample=sample.id)

    def rename(self):
        rename_label(self.store, "topic", self.labels()[0], f"name{self.random.randrange(999)}")

    def merge(self):
        if len(self.labels()) > 2:
            merge_labels(self.store, "topic", *self.random.sample(self.labels(), 2))

    def floor(self):
        if not calibrate(self.store, "jev", 0.3, apply=True).applied or self.random.random() < 0.3:
            set_floor_by_hand(self.store, "jev", 0.6)

    def undo(self):
        if (latest := list_imports(self.store, 1)[0].id) > 1:
            undo_import(self.store, latest)

    def delete(self):
        delete_traces(self.store, TraceFilter(trace_id=self.stored(1)[0].id))


def figures(store):
    jev, nano, everything = find_version(store, "jev"), find_version(store, "nano"), ResultFilter()
    found = {
        "versions": list_versions(store),
        "datasets": list_datasets(store),
        "extent": extent(store, everything, [jev, nano]),
        "trend": measure(store, everything, [jev], [Figure(metric="low_confidence")], WEEK),
        "mix": sorted(label_counts(store, everything, jev, WEEK), key=str),
        "results": browse(store, jev, everything, "least_sure", 2, None),
        "traces": browse_traces(store, TraceFilter(), "topic", True, 1),
        "floor": floor_in_force(store, "jev"),
        "calibrate": calibrate(store, "jev", 0.3),
        "report": report(store, "jev", by="region"),
        "rates": rates(store, "jev"),
        "compare": compare(store, "jev", "nano"),
        "pairs": paired_traces(store, jev, nano, FrozenScope(), PairFilter(), 3, 2),
    }
    return rounded(to_jsonable_python(found))


def rounded(value):
    """Sums of parts differ in their last digits."""
    if isinstance(value, dict):
        return {name: rounded(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return round(value, 9) if isinstance(value, float) else value


ACTS = [
    "traffic",
    "traffic",
    "replace",
    "answer_again",
    "review",
    "sample",
    "rename",
    "merge",
    "floor",
    "undo",
    "delete",
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEQUENCES", "1"))))
def test_each_figure_equals_a_fresh_computation(store, seed, monkeypatch):
    monkeypatch.setattr(parts, "_are_sparse", lambda _: seed % 2 == 0)
    team, done = Team(store, seed), []
    figures(store)
    for act in team.random.sample(ACTS, len(ACTS)):
        with suppress(ClosecallError):  # Nothing to sample, or already undone.
            getattr(team, act)()
            done.append(act)
        assert figures(store) == figures(Afresh(store)), done
    assert len(done) >= len(ACTS) - 2


def test_only_the_parts_that_were_written_are_read_again(store, monkeypatch):
    monkeypatch.setattr(parts, "_are_sparse", lambda _: True)
    team, read = Team(store, 0), []
    team.traffic()
    figures(store)
    table = Sql.table
    monkeypatch.setattr(
        Sql, "table", lambda sql, query, **values: read.append(query) or table(sql, query, **values)
    )
    figures(store)
    assert not read
    team.traffic(5)
    figures(store)
    assert any("trace >= 128 AND" in query for query in read)
    # The latest week moves with the traffic, and its dates alone rule out the older rows.
    assert not [query for query in read if "trace >= 0 AND" in query and "$since" not in query]


def test_a_warmed_cache_holds_what_the_pages_ask_first(store, monkeypatch):
    monkeypatch.setattr(warming, "_FEWEST_RESULTS", 0)
    Team(store, 0)
    warming.warm_cache(store)
    monkeypatch.setattr(Sql, "table", lambda *_, **__: pytest.fail("It read the results again."))
    assert (
        calibrate(store, "jev").summary
        and rates(store, "jev").labels
        and compare(store, "jev", "nano").paired
    )


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE classifiers SET name = 'New'",
        "UPDATE main.classifiers SET name = 'New'",
        "UPDATE main . classifiers SET name = 'New'",
        """UPDATE "classifiers" SET name = 'New'""",
        "UPDATE CLASSIFIERS SET NAME = 'New'",
        "UPDATE /* labels */ classifiers SET name = 'New'",
        "DELETE FROM label_maps; update\nclassifiers SET name = 'New'",
        "WITH changed AS (UPDATE classifiers SET name = 'New') SELECT 0",
        "MERGE INTO classifiers USING (SELECT 1) ON true WHEN MATCHED THEN UPDATE SET name = 'New'",
        "CREATE OR REPLACE TABLE classifiers AS SELECT * REPLACE ('New' AS name) FROM classifiers",
    ],
)
def test_a_write_is_noticed_however_it_is_spelled(store, statement):
    @cached_read
    def names(sql):
        return sql.column("SELECT name FROM MAIN.CLASSIFIERS")

    assert names(store) == [list_classifiers(store)[0].name] != ["New"]
    writes(lambda sql: sql.run(statement))(store)
    assert names(store) == [list_classifiers(store)[0].name] == ["New"]


@pytest.mark.parametrize(
    "write", [lambda sql: sql.run("DELETE FROM classifiers"), lambda sql: set_status(sql, 1, "proven")]
)
def test_a_write_inside_a_read_raises(store, write):
    before = list_classifiers(store)
    with pytest.raises(duckdb.TransactionException, match="read-only"):
        reads(write)(store)
    assert list_classifiers(Afresh(store)) == before
