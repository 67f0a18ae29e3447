"""A page of traces, answered or not, and all that is known of one."""

import re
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
_AROUND_MATCH = 40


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
    labels_differ: bool  # Reviewers are tied, so there is no gold label.
    note: str | None  # The latest.
    match: tuple[str, str, str] | None  # What a search found, between the text before and after it.


class TracePage(Model):
    total: int
    labelled: int  # Of those that the filter finds, whatever `is_labelled` is.
    unlabelled: int
    page: int
    rows: list[ListedTrace]


class OpenTrace(Model):
    trace: StoredTrace
    answers: list[StoredResult]  # The first trial of each classifier's newest version that answered it.
    labels: list[GivenLabel]  # On every question, oldest first, without those that were taken back.
    request_ids: dict[UtcTime, str]  # Of the reviews that can be taken back, by when they were saved.


@cached_read
def browse_traces(
    sql: Sql, wanted: TraceFilter, question: str, is_labelled: bool | None, page: int
) -> TracePage:
    """Return a page of traces, newest first. A page number past the end gives the last page."""
    conditions, values = trace_conditions(sql, wanted, in_notes=True)
    values |= {"question": question, "wanted": is_labelled}
    labelled = (
        "FROM gold WHERE question = $question UNION ALL BY NAME FROM disputes WHERE question = $question"
    )
    found = f"""
        SELECT key, {TRACE_TIME} AS time, key IN (SELECT trace FROM ({labelled})) AS is_labelled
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
    rows = _listed(sql, keys, question, wanted.search)
    return TracePage(total=total, labelled=counts[True], unlabelled=counts[False], page=page, rows=rows)


def _listed(sql: Sql, keys: list[int], question: str, search: str | None) -> list[ListedTrace]:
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
    differing = set(sql.column(f"SELECT trace FROM disputes {asked}", question=question)) - gold.keys()
    matches = _matches(sql, keys, search) if search else {}
    return [
        ListedTrace(
            **rows[key],
            answers=answers[key],
            gold=gold.get(key),
            labels_differ=key in differing,
            note=notes.get(key),
            match=matches.get(key),
        )
        for key in keys
    ]


def _matches(sql: Sql, keys: list[int], search: str) -> dict[int, tuple[str, str, str]]:
    """Return where each trace, or else a note on it, first holds the text."""
    texts: list[tuple[int, str, str | None]] = []
    for trace in get_traces(sql, keys):
        texts += [(trace.key, "", trace.input), (trace.key, "Reply: ", trace.output)]
        for message in trace.conversation:
            texts.append((trace.key, f"{message.role.capitalize()}: ", message.content))
            texts += [
                (trace.key, "Tool call: ", f"{call.name} {call.arguments}") for call in message.tool_calls
            ]
    texts += sql.rows(f"SELECT trace, 'Note: ', note FROM given_reviews WHERE {key_list('trace', keys)}")
    matches, pattern = {}, re.compile(re.escape(search), re.IGNORECASE)
    for key, where, text in texts:
        if key not in matches and text and (hit := pattern.search(text)):
            start = max(hit.start() - _AROUND_MATCH, 0)
            before = where + "…" * (start > 0) + text[start : hit.start()]
            matches[key] = (before, hit[0], text[hit.end() :][: 4 * _AROUND_MATCH])
    return matches


@reads
def open_trace(sql: Sql, trace_id: str, dataset: str) -> OpenTrace | None:
    keys = sql.column(
        "SELECT key FROM traces WHERE id = $id AND dataset = $dataset", id=trace_id, dataset=dataset
    )
    if not keys:
        return None
    answered = sql.column(f"SELECT version FROM results WHERE {key_list('trace', keys)}")
    versions = default_versions([version for version in list_versions(sql) if version.id in answered])
    kept = dict(sql.rows(f"SELECT created_at, request_id FROM given_reviews WHERE {key_list('trace', keys)}"))
    labels = label_history(sql, None, keys).get(keys[0], [])
    return OpenTrace(
        trace=get_traces(sql, keys)[0],
        answers=[results_for_traces(sql, version, keys)[0] for version in versions],
        labels=[one for one in labels if one.stands or one.earlier_text or one.created_at in kept],
        request_ids={saved: request for saved, request in kept.items() if request},
    )
