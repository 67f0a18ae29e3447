"""A page of traces, answered or not, and all that is known of one."""

from collections import defaultdict

from closecall.model.base import Model, UtcTime
from closecall.model.results import StoredResult, TraceFilter
from closecall.model.review import GivenLabel
from closecall.model.traces import StoredTrace
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.data.traces import PREVIEW, get_traces, key_list, keyed_rows
from closecall.store.engine.parts import counts_by, first_rows
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.results.stored import results_for_traces
from closecall.store.review.history import label_history
from closecall.store.selection import TRACE_TIME, trace_conditions

PAGE_SIZE = 25


class ListedTrace(Model):
    key: int
    id: str
    dataset: str
    time: UtcTime
    preview: str | None
    turns: int
    tool_calls: int
    tool_errors: int
    answers: dict[str, str | None]  # Each classifier's label.
    gold: str | None
    note: str | None  # The latest.


class TracePage(Model):
    total: int
    labelled: int  # Of those that the filter finds, whatever `is_labelled` is.
    unlabelled: int
    page: int
    rows: list[ListedTrace]


class OpenTrace(Model):
    trace: StoredTrace
    answers: list[StoredResult]  # The first trial of each classifier's newest version that answered it.
    labels: list[GivenLabel]  # On every question, oldest first.


@cached_read
def browse_traces(
    sql: Sql, wanted: TraceFilter, question: str, is_labelled: bool | None, page: int
) -> TracePage:
    """Return a page of traces, newest first. A page number past the end gives the last page."""
    conditions, values = trace_conditions(sql, wanted)
    values |= {"question": question, "wanted": is_labelled}
    found = f"""
        SELECT key, {TRACE_TIME} AS time, key IN (SELECT trace FROM gold WHERE question = $question) AS is_labelled
        FROM traces t WHERE {" AND ".join(conditions) or "true"}
    """
    if wanted.search:  # Too slow to do twice.
        sql.run(f"CREATE OR REPLACE TEMP TABLE found AS {found}", **values)
        found = "FROM found"
    counts = defaultdict(int, counts_by(sql, "is_labelled", f"FROM ({found})", **values))
    total = sum(counts.values()) if is_labelled is None else counts[is_labelled]
    page = max(1, min(page, -(-total // PAGE_SIZE)))
    listed = f"SELECT key, time FROM ({found}) WHERE is_labelled = coalesce($wanted, is_labelled)"
    keys = [
        row[0] for row in first_rows(sql, listed, "time DESC, key", PAGE_SIZE, (page - 1) * PAGE_SIZE, values)
    ]
    rows = _listed(sql, keys, question)
    return TracePage(total=total, labelled=counts[True], unlabelled=counts[False], page=page, rows=rows)


def _listed(sql: Sql, keys: list[int], question: str) -> list[ListedTrace]:
    these = key_list("trace", keys)
    versions = key_list("version", [version.id for version in default_versions(list_versions(sql))])
    answers: defaultdict[int, dict[str, str | None]] = defaultdict(dict)
    for trace, classifier, label in sql.rows(
        f"""
        SELECT trace, classifier, name FROM results JOIN versions v ON v.id = version
        LEFT JOIN current_labels chosen ON chosen.id = choice WHERE {these} AND {versions} ORDER BY v.id, trial
        """
    ):
        answers[trace].setdefault(classifier, label)
    asked = f"WHERE {these} AND question = $question"
    gold = dict(
        sql.rows(f"SELECT trace, name FROM (FROM gold {asked}) JOIN labels ON id = label", question=question)
    )
    latest_notes = f"SELECT trace, arg_max(note, created_at) FROM kept_reviews {asked} GROUP BY ALL"
    notes = dict(sql.rows(latest_notes, question=question))
    columns = f"key, id, dataset, {TRACE_TIME} AS time, {PREVIEW} AS preview, turns, tool_calls, tool_errors"
    rows = {row["key"]: row for row in sql.records(f"FROM {keyed_rows(columns, 'traces t', 'key', keys)}")}
    return [
        ListedTrace(**rows[key], answers=answers[key], gold=gold.get(key), note=notes.get(key))
        for key in keys
    ]


@reads
def open_trace(sql: Sql, trace_id: str, dataset: str) -> OpenTrace | None:
    keys = sql.column(
        "SELECT key FROM traces WHERE id = $id AND dataset = $dataset", id=trace_id, dataset=dataset
    )
    if not keys:
        return None
    answered = sql.column(f"SELECT version FROM results WHERE {key_list('trace', keys)}")
    versions = default_versions([version for version in list_versions(sql) if version.id in answered])
    return OpenTrace(
        trace=get_traces(sql, keys)[0],
        answers=[results_for_traces(sql, version, keys)[0] for version in versions],
        labels=label_history(sql, None, keys).get(keys[0], []),
    )
