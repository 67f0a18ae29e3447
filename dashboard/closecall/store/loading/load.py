"""One import as one transaction. Its steps share these tables, which only this folder reads:

- `new_traces`, `new_results`, `new_labels`: the rows given.
- `trace_keys`: the key of each trace that any row mentions.
- `conflicts`: the lines that contradict a stored or an earlier row, and why.
- `mismatched_lines`: those whose text is not the stored trace's, so their answers are about something else.
- `file_labels`: the trace, question and `draw` of each gold label given, and whether it is `plain` gold.
- `label_map`: the id of each gold label given.
"""

from itertools import compress

from closecall.model.imports import Finding, ImportOptions, Loaded, Origin
from closecall.store.data.traces import traces_like
from closecall.store.engine import cache
from closecall.store.engine.parts import last_key
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, writes
from closecall.store.loading import gold, journal
from closecall.store.loading.gold import record_draws, with_sheets_matched
from closecall.store.loading.labels import attach_waiting_labels, label_notes, load_labels
from closecall.store.loading.results import load_results
from closecall.store.loading.traces import insert_mentioned, load_traces

_EXAMPLES = 50
_WITH_TEXT = "(FROM trace_lines WHERE has_text)"


@writes
def load(
    sql: Sql,
    traces: Spool,
    results: Spool,
    labels: Spool,
    *,
    origin: Origin | None = None,
    replace: bool = False,
    skip_conflicts: bool = False,
    dry_run: bool = False,
    random: bool | None = None,
    numberings: dict[str, dict[str, str]] | None = None,
    file_ends: list[int] | None = None,
) -> Loaded:
    """Store traces, results and labels together, and return what was added.

    A row that contradicts a stored or an earlier one stops the load, unless it may replace or be skipped. `random`
    is the user's word on whether chance chose which traces have a label. With an `origin`, the load can be undone.
    `file_ends` holds each file's last line, since lines are numbered on from one file to the next.
    """
    if origin:
        journal.begin(sql)
    sql.run("CREATE OR REPLACE TEMP TABLE conflicts (line BIGINT, reason TEXT)")
    options = origin.options if origin else ImportOptions()
    given = with_sheets_matched(sql, labels, options, file_ends or []) if labels.rows else labels.dataset()
    with sql.using(new_traces=traces.dataset(), new_results=results.dataset(), new_labels=given):
        sql.run("CREATE OR REPLACE TEMP TABLE mismatched_lines (line BIGINT, key BIGINT)")
        keys = _number_traces(sql, traces.rows, results.rows, labels.rows)
        with sql.touching(keys):
            added_traces, repeated = load_traces(sql, replace) if traces.rows else (0, 0)
            if results.rows or labels.rows:
                insert_mentioned(sql, bool(traces.rows))
        added_results = added_labels = 0
        classifiers: list[str] = []
        notes: list[Finding] = []
        if results.rows:
            with sql.touching(keys):
                added_results, repeated_results, classifiers = load_results(sql, results, replace)
            repeated = repeated_results + _not_counted_yet(sql, repeated, _WITH_TEXT, "new_results")
            gold.keep_numberings(sql, numberings or {})
        if labels.rows:
            added_labels, repeated_labels = load_labels(sql, replace, notes)
            counted = ["new_results", *[_WITH_TEXT] * bool(traces.rows)]
            repeated += _not_counted_yet(sql, repeated_labels, "new_labels", *counted)
        mapped = sql.column("SELECT DISTINCT question FROM label_map") if labels.rows else []
        notes += attach_waiting_labels(sql)
        if labels.rows:
            notes += record_draws(sql, random)
        notes += label_notes(sql, classifiers, mapped, results.rows, with_labels=bool(labels.rows))

    conflicts = sql.value("SELECT count(DISTINCT line) FROM conflicts")
    first_conflicts = f"SELECT line, min(reason) FROM conflicts GROUP BY line ORDER BY line LIMIT {_EXAMPLES}"
    examples = sql.rows(first_conflicts) if conflicts and not replace else []
    stored = not dry_run and (replace or skip_conflicts or not conflicts)
    if not stored:
        sql.discard()
    loaded = Loaded(
        traces=added_traces,
        results=added_results,
        labels=added_labels,
        duplicates=repeated,
        replaced=conflicts if replace else 0,
        conflicts=0 if replace else conflicts,
        conflict_examples=[Finding(reason, line=line) for line, reason in examples],
        classifiers=classifiers,
        notes=notes,
        stored=stored,
    )
    return journal.finish(sql, origin, loaded) if origin else loaded


def _not_counted_yet(sql: Sql, repeats: int, rows: str, *counted: str) -> int:
    """Count the duplicates on lines not yet counted. A line with a trace, a result and a label is one."""
    if not repeats:
        return 0
    lines = " UNION ALL ".join(f"SELECT line FROM {table}" for table in counted)
    shared: int = sql.value(f"SELECT count(*) FROM {rows} SEMI JOIN ({lines}) USING (line)")
    return max(0, repeats - shared)


def _number_traces(sql: Sql, *rows: int) -> list[int]:
    """Give each trace that any row mentions its key, in file order, and return one key from each block."""
    sources = ("id FROM new_traces", "trace_id AS id FROM new_results", "trace_id AS id FROM new_labels")
    filled = list(compress(sources, rows)) or sources
    mentions = " UNION ALL ".join(f"SELECT dataset, line, position, {source}" for source in filled)
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_keys AS
        WITH mentioned AS (
            SELECT dataset, id, min(line * 4294967296 + position) AS first FROM ({mentions}) GROUP BY ALL
        )
        SELECT dataset, id, stored.key IS NULL AS is_new, coalesce(stored.has_text, false) AS had_text,
               coalesce(stored.key, $last + row_number() OVER (ORDER BY stored.key IS NOT NULL, first)) AS key
        FROM mentioned LEFT JOIN {traces_like(sql, mentions, sum(rows))} stored USING (dataset, id)
        """,
        last=last_key(sql),
    )
    return sql.column(f"SELECT min(key) FROM trace_keys GROUP BY key // {cache.BLOCK}")
