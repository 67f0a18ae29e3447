"""One import as one transaction. Its steps share these tables, which only this folder reads:

- `new_traces`, `new_results`, `new_labels`: the rows given.
- `trace_keys`: the key of each trace that any row mentions.
- `conflicts`: the lines that contradict a stored or an earlier row, and why.
- `mismatched_lines`: those whose text is not the stored trace's, so their answers are about something else.
- `file_labels`: the trace, question and `draw` of each gold label given, and whether it is `plain` gold.
- `label_map`: the id of each gold label given.
"""

from closecall.model.imports import Finding, Loaded, Origin
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, writes
from closecall.store.loading import gold, journal
from closecall.store.loading.fairness import settle_draws
from closecall.store.loading.labels import load_labels
from closecall.store.loading.results import load_results
from closecall.store.loading.sheets import with_sheets_matched
from closecall.store.loading.traces import insert_mentioned, load_traces, number_traces
from closecall.store.loading.waiting import STORED_LABELS, attach_waiting_labels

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
) -> Loaded:
    """A row that contradicts a stored or an earlier one stops the load, unless it may replace or be skipped.

    Each step returns how many rows it added and how many it already had. `random` is the user's word on whether
    chance chose which traces have a label. With an `origin`, it can be undone.
    """
    if origin:
        journal.begin(sql)
    sql.run("CREATE OR REPLACE TEMP TABLE conflicts (line BIGINT, reason TEXT)")
    given = with_sheets_matched(sql, labels.dataset()) if labels.rows else labels.dataset()
    with sql.using(new_traces=traces.dataset(), new_results=results.dataset(), new_labels=given):
        sql.run("CREATE OR REPLACE TEMP TABLE mismatched_lines (line BIGINT, key BIGINT)")
        keys = number_traces(sql, traces.rows + results.rows + labels.rows)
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
            notes += settle_draws(sql, random)
        notes += _label_notes(sql, classifiers, mapped, results.rows, with_labels=bool(labels.rows))

    conflicts = sql.value("SELECT count(DISTINCT line) FROM conflicts")
    examples = sql.rows(
        f"SELECT line, min(reason) FROM conflicts GROUP BY line ORDER BY line LIMIT {_EXAMPLES}"
    )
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
        conflict_examples=[] if replace else [Finding(reason, line=line) for line, reason in examples],
        classifiers=classifiers,
        notes=notes,
        stored=stored,
    )
    return journal.finish(sql, origin, loaded) if origin else loaded


def _not_counted_yet(sql: Sql, repeats: int, rows: str, *counted: str) -> int:
    """A line that holds a trace, a result and a label is one duplicate, not three."""
    if not repeats:
        return 0
    lines = " UNION ALL ".join(f"SELECT line FROM {table}" for table in counted)
    shared: int = sql.value(f"SELECT count(*) FROM {rows} SEMI JOIN ({lines}) USING (line)")
    return max(0, repeats - shared)


def _label_notes(
    sql: Sql, classifiers: list[str], mapped: list[str], results: int, with_labels: bool
) -> list[Finding]:
    """Warnings about labels that were stored as written, but look like a slip."""
    asked = "SELECT question FROM classifiers WHERE list_contains($keys::TEXT[], key)"
    notes = gold.lookalikes(sql, list({*mapped, *sql.column(asked, keys=classifiers)}))
    given = f"(FROM {STORED_LABELS} WHERE trace IN (SELECT key FROM trace_keys))"
    if with_labels:
        return notes + gold.never_offered(sql, given) + gold.unused(sql, given)
    if not classifiers:
        return notes
    # Labels that came first have had their chance only once a classifier's first results are in.
    is_first = not sql.rows(f"SELECT 1 FROM results LIMIT 1 OFFSET {results:d}")
    graded = STORED_LABELS if is_first else given
    if not sql.rows(f"SELECT 1 FROM {graded} LIMIT 1"):
        return notes
    return notes + gold.never_offered(sql, given) + gold.unused(sql, graded)
