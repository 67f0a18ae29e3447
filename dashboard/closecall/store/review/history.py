"""Reading the labels that were given: a trace's history, the latest reviews, and what an export holds."""

from collections import defaultdict

from closecall.model.base import Model
from closecall.model.review import GivenLabel, ReviewEntry
from closecall.store.data.traces import key_list, keyed_rows
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.samples.draws import draw_marks
from closecall.store.selection import check_dataset

_EXPORT_PAGE = 5_000
_OF_QUESTION = "(question = $question OR ($question IS NULL AND question != ''))"


@reads
def label_history(sql: Sql, question: str | None, keys: list[int]) -> dict[int, list[GivenLabel]]:
    """Return every label that these traces were ever given, oldest first."""
    history = defaultdict(list)
    for trace, given in _given(sql, question, keys):
        history[trace].append(given)
    return dict(history)


@reads
def latest_labels(
    sql: Sql, question: str, dataset: str | None, trace_id: str | None, limit: int
) -> list[GivenLabel]:
    """Return the latest reviews, or with `trace_id` that trace's whole history. Newest first."""
    if trace_id is None:
        query = f"""
            SELECT trace FROM reviews WHERE question = $question AND source != 'undo' {_in_dataset(dataset)}
            ORDER BY created_at DESC LIMIT {limit:d}
        """
    else:
        query = "SELECT key FROM traces WHERE id = $trace_id AND ($dataset IS NULL OR dataset = $dataset)"
    keys = sql.column(query, question=question, dataset=dataset, trace_id=trace_id)
    given = [label for _, label in _given(sql, question, keys) if trace_id or label.reviewer]
    return given[::-1][:limit]


@reads
def standing_labels(
    sql: Sql, question: str | None, dataset: str | None, after: int, limit: int = _EXPORT_PAGE
) -> tuple[list[GivenLabel], int | None]:
    """Return a page of the labels that count somewhere, and the `after` of the next page if there is one."""
    if dataset is not None:
        check_dataset(sql, dataset)
    keys = sql.column(
        f"""
        SELECT DISTINCT trace
        FROM (SELECT trace, question FROM reviews UNION ALL SELECT trace, question FROM imported_labels)
        WHERE trace > $after AND {_OF_QUESTION} {_in_dataset(dataset)} ORDER BY trace LIMIT {limit:d}
        """,
        question=question,
        dataset=dataset,
        after=after,
    )
    page = sorted(_given(sql, question, keys), key=lambda pair: pair[0])
    return [label for _, label in page if label.stands], keys[-1] if len(keys) == limit else None


@reads
def reviews_after(
    sql: Sql, question: str | None, dataset: str | None, after: int, limit: int
) -> list[ReviewEntry]:
    """Return the reviews saved after the one with this id, in the order saved.

    Imported ones are left out: an import commits long after it takes its ids, so a reader could pass them by.
    """
    if dataset is not None:
        check_dataset(sql, dataset)
    rows = sql.records(
        f"""
        SELECT review.id, trace, review.question, today.name AS label, reviewer, source, blind, sample, note,
               request_id, via, created_at
        FROM (
            FROM reviews WHERE id > $after AND import_id IS NULL AND source != 'import'
            AND {_OF_QUESTION} {_in_dataset(dataset)} ORDER BY id LIMIT {limit:d}
        ) review LEFT JOIN current_labels today ON today.id = review.label ORDER BY review.id
        """,
        question=question,
        dataset=dataset,
        after=after,
    )
    keys = [row.pop("trace") for row in rows]
    found = sql.rows(f"FROM {keyed_rows('key, id, dataset', 'traces', 'key', keys)}")
    traces = {key: {"trace_id": trace_id, "dataset": name} for key, trace_id, name in found}
    gold = f"SELECT trace, gold.question, name FROM gold JOIN labels ON id = label WHERE {key_list('trace', keys)}"
    standing = {(key, asked): name for key, asked, name in (sql.rows(gold) if keys else [])}
    return [
        ReviewEntry(**row, **traces[key], final_label=standing.get((key, row["question"])))
        for key, row in zip(keys, rows, strict=True)
    ]


def _in_dataset(dataset: str | None) -> str:
    return "" if dataset is None else "AND trace IN (SELECT key FROM traces WHERE dataset = $dataset)"


def _given(sql: Sql, question: str | None, keys: list[int]) -> list[tuple[int, GivenLabel]]:
    """Return these traces' labels, oldest first. A blind one still stands after a relabel in view of the model."""
    these = f"{key_list('trace', keys)} AND {_OF_QUESTION}"
    tables = (f"{twin}{table}" for twin in ("", "replaced_") for table in ("reviews", "imported_labels"))
    given = " UNION ALL ".join(f"SELECT 1 FROM {table} WHERE {these}" for table in tables) + " LIMIT 1"
    if not sql.rows(given, question=question):  # As for most of a review queue.
        return []
    standing = f"""
        SELECT id FROM standing_reviews(false) WHERE {these} UNION SELECT id FROM standing_reviews(true) WHERE {these}
        UNION SELECT id FROM kept_reviews ANTI JOIN gold USING (trace, question) WHERE {these} AND source = 'skipped'
        UNION SELECT id FROM kept_reviews WHERE {these} AND source = 'note'
    """
    rows = sql.records(
        f"""
        WITH given AS (
            SELECT trace, question, label, reviewer, source, blind, picked, note, created_at, id,
                   id IN ({standing}) AS stands
            FROM reviews WHERE {these} AND source != 'undo'
            -- A save and its retry may both get in when they race.
            QUALIFY request_id IS NULL OR id = max(id) OVER (PARTITION BY trace, request_id)
            UNION ALL BY NAME
            SELECT * EXCLUDE (superseded, import_id), 'import' AS source, NOT superseded AS stands
            FROM imported_labels WHERE {these}
            UNION ALL BY NAME
            SELECT trace, question, label, reviewer, coalesce(source, 'import') AS source, blind, picked, note,
                   created_at, id, false AS stands, true AS earlier_text
            FROM (FROM replaced_reviews WHERE source != 'undo' UNION ALL BY NAME FROM replaced_imported_labels)
            WHERE {these}
        )
        SELECT given.* EXCLUDE (id) REPLACE (today.name AS label, earlier_text IS true AS earlier_text),
               t.id AS trace_id, t.dataset
        FROM given
        JOIN {keyed_rows("key, id, dataset", "traces", "key", keys)} t ON t.key = given.trace
        LEFT JOIN current_labels today ON today.id = given.label
        ORDER BY given.created_at, given.id
        """,
        question=question,
    )
    draws = draw_marks(sql, keys)
    marked = [(row.pop("trace"), row) for row in rows]
    return [
        (trace, GivenLabel(**row, draw=draws.get((trace, row["question"])) or draws.get((trace, ""))))
        for trace, row in marked
    ]


_MOST_PAIRS = 200


class ReviewerPair(Model):
    first: str
    second: str
    counts: list[tuple[int, int, int]]  # The first's label, the second's, and on how many traces.


class Agreement(Model):
    shared: int  # Traces that two or more reviewers labelled.
    unanimous: int
    pairs: list[ReviewerPair]  # Those who share the most come first.


@cached_read
def reviewer_agreement(sql: Sql, question: str, dataset: str | None) -> Agreement:
    """Count how often reviewers' latest labels agree, outvoted ones included and settlements left out."""
    in_dataset = "" if dataset is None else "AND trace IN (SELECT key FROM traces WHERE dataset = $dataset)"
    latest = f"""
        WITH own AS (
            SELECT trace, lower(reviewer) AS who, min(reviewer) AS name, arg_max_null(label, (created_at, id)) AS id
            FROM kept_reviews WHERE question = $question AND source NOT IN ('skipped', 'note', 'settled') {in_dataset}
            GROUP BY trace, who
        ),
        latest AS MATERIALIZED (
            SELECT trace, who, own.name, current_id AS label FROM own JOIN current_labels USING (id)
        )
    """
    ((shared, unanimous),) = sql.rows(
        f"""
        {latest} SELECT count(*), count(*) FILTER (same)
        FROM (SELECT min(label) = max(label) AS same FROM latest GROUP BY trace HAVING count(*) > 1)
        """,
        question=question,
        dataset=dataset,
    )
    pairs = sql.records(
        f"""
        {latest} SELECT min(a_name) AS first, min(b_name) AS second, list([a_label, b_label, traces]) AS counts
        FROM (
            SELECT a.who AS a, b.who AS b, min(a.name) AS a_name, min(b.name) AS b_name,
                   a.label AS a_label, b.label AS b_label, count(*) AS traces
            FROM latest a JOIN latest b ON a.trace = b.trace AND a.who < b.who GROUP BY ALL
        )
        GROUP BY a, b ORDER BY sum(traces) DESC, a, b LIMIT {_MOST_PAIRS}
        """,
        question=question,
        dataset=dataset,
    )
    return Agreement(shared=shared, unanimous=unanimous, pairs=[ReviewerPair(**pair) for pair in pairs])
