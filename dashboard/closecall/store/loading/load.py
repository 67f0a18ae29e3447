"""Stores an import: joins its rows to what is there, and commits all of it or none."""

from closecall.model.batches import Loaded, RowProblem
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, writes
from closecall.store.loading.labels import attach_waiting_labels, load_labels
from closecall.store.loading.notes import label_notes
from closecall.store.loading.results import load_results
from closecall.store.loading.traces import load_traces

_EXAMPLES = 50
_WITH_TEXT = "(FROM trace_lines WHERE has_text)"


@writes
def load(
    sql: Sql,
    traces: Spool,
    results: Spool,
    labels: Spool,
    *,
    replace: bool = False,
    skip_conflicts: bool = False,
    dry_run: bool = False,
) -> Loaded:
    """A row that contradicts a stored or an earlier one stops the load, unless it may replace or be skipped.

    Each step reads its `new_*` rows and `trace_keys`, notes its conflicts in `clashes`, and returns
    how many rows it added and how many it already had.
    """
    with sql.using(new_traces=traces.dataset(), new_results=results.dataset(), new_labels=labels.dataset()):
        sql.run("CREATE OR REPLACE TEMP TABLE clashes (line BIGINT, reason TEXT)")
        # Rows whose text is not that of the stored trace. Their answers and labels are about something else.
        sql.run("CREATE OR REPLACE TEMP TABLE strangers (line BIGINT, key BIGINT)")
        _number_traces(sql)
        added_traces, repeated = load_traces(sql, replace)
        added_results = added_labels = 0
        classifiers: list[str] = []
        if results.rows:
            added_results, repeated_results, classifiers = load_results(sql, results, replace)
            repeated = repeated_results + _not_counted_yet(sql, repeated, _WITH_TEXT, "new_results")
        if labels.rows:
            added_labels, repeated_labels = load_labels(sql, replace)
            repeated += _not_counted_yet(sql, repeated_labels, "new_labels", "new_results", _WITH_TEXT)
        attach_waiting_labels(sql)

    clashes = sql.value("SELECT count(DISTINCT line) FROM clashes")
    examples = sql.records(
        f"SELECT line, min(reason) AS reason FROM clashes GROUP BY 1 ORDER BY 1 LIMIT {_EXAMPLES}"
    )
    notes = label_notes(sql, bool(labels.rows), classifiers)
    stored = not dry_run and (replace or skip_conflicts or not clashes)
    if not stored:
        sql.discard()
    return Loaded(
        traces=added_traces,
        results=added_results,
        labels=added_labels,
        duplicates=repeated,
        replaced=clashes if replace else 0,
        conflicts=0 if replace else clashes,
        conflict_examples=[] if replace else [RowProblem(**example) for example in examples],
        classifiers=classifiers,
        notes=notes,
        stored=stored,
    )


def _not_counted_yet(sql: Sql, repeats: int, rows: str, *counted: str) -> int:
    """A line that holds a trace, a result and a label is one duplicate, not three."""
    if not repeats:
        return 0
    lines = " UNION ALL ".join(f"SELECT line FROM {table}" for table in counted)
    shared: int = sql.value(f"SELECT count(*) FROM {rows} SEMI JOIN ({lines}) USING (line)")
    return max(0, repeats - shared)


def _number_traces(sql: Sql) -> None:
    """Give each trace that any row mentions its key. New keys follow the order of the file."""
    sql.run(
        """
        CREATE OR REPLACE TEMP TABLE trace_keys AS
        WITH mentioned AS (
            SELECT dataset, id, min(place) AS place
            FROM (
                SELECT dataset, id, line * 4294967296 + position AS place FROM new_traces
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_results
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_labels
            )
            GROUP BY ALL
        )
        SELECT dataset, id, stored.key IS NULL AS is_new, coalesce(stored.has_text, false) AS had_text,
               coalesce(stored.key, $last + row_number() OVER (ORDER BY stored.key IS NOT NULL, place)) AS key
        FROM mentioned LEFT JOIN traces stored USING (dataset, id)
        """,
        last=sql.value("SELECT last_trace_key()"),
    )
