"""Reading the labels that were given: a trace's history, the latest reviews, and what an export holds."""

from collections import defaultdict

from closecall.model.review import GivenLabel
from closecall.store.data.traces import key_list, keyed_rows
from closecall.store.engine.sql import Sql, reads
from closecall.store.samples.draws import draw_marks
from closecall.store.selection import check_dataset

_EXPORT_PAGE = 5_000
_OF_QUESTION = "(question = $question OR ($question IS NULL AND question != ''))"


@reads
def label_history(sql: Sql, question: str | None, keys: list[int]) -> dict[int, list[GivenLabel]]:
    """Every label that these traces were ever given, oldest first."""
    history = defaultdict(list)
    for trace, given in _given(sql, question, keys):
        history[trace].append(given)
    return dict(history)


@reads
def latest_labels(
    sql: Sql, question: str, dataset: str | None, trace_id: str | None, limit: int
) -> list[GivenLabel]:
    """The latest reviews, or with `trace_id` that trace's whole history. Newest first."""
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
    sql: Sql, question: str | None, dataset: str | None, after: int
) -> tuple[list[GivenLabel], int | None]:
    """A page of the labels that count somewhere, and the `after` of the next page if there is one."""
    if dataset is not None:
        check_dataset(sql, dataset)
    keys = sql.column(
        f"""
        SELECT DISTINCT trace
        FROM (SELECT trace, question FROM reviews UNION ALL SELECT trace, question FROM imported_labels)
        WHERE trace > $after AND {_OF_QUESTION} {_in_dataset(dataset)} ORDER BY trace LIMIT {_EXPORT_PAGE}
        """,
        question=question,
        dataset=dataset,
        after=after,
    )
    page = sorted(_given(sql, question, keys), key=lambda pair: pair[0])
    return [label for _, label in page if label.stands], keys[-1] if len(keys) == _EXPORT_PAGE else None


def _in_dataset(dataset: str | None) -> str:
    return "" if dataset is None else "AND trace IN (SELECT key FROM traces WHERE dataset = $dataset)"


def _given(sql: Sql, question: str | None, keys: list[int]) -> list[tuple[int, GivenLabel]]:
    """A blind label that was later relabelled in view of the model still stands, for estimates."""
    these = f"{key_list('trace', keys)} AND {_OF_QUESTION}"
    given = (
        f"SELECT 1 FROM reviews WHERE {these} UNION ALL SELECT 1 FROM imported_labels WHERE {these} LIMIT 1"
    )
    if not sql.rows(given, question=question):  # As for most of a review queue.
        return []
    standing = f"""
        SELECT id FROM standing_reviews(false) WHERE {these} UNION SELECT id FROM standing_reviews(true) WHERE {these}
        UNION SELECT id FROM kept_reviews ANTI JOIN gold USING (trace, question) WHERE {these} AND source = 'skipped'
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
        )
        SELECT given.* EXCLUDE (id) REPLACE (today.name AS label), t.id AS trace_id, t.dataset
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
