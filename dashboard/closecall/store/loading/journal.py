"""Records an import inside its own transaction: its number, and the rows that it takes out or finds stored."""

from closecall.model.base import now
from closecall.model.imports import Account, Amounts, Loaded, Origin
from closecall.store.engine.sql import Sql

# The tables whose rows are about a trace's text. Each has a twin, `replaced_TABLE`.
ABOUT_TEXT = ("results", "imported_labels", "reviews")
_THIS = "getvariable('import_id')::INTEGER"
# What tells one of a trace's rows from the others, whichever import it belongs to.
IDENTITIES = {
    "results": "concat_ws(' ', 'result', version, trial, created_at)",
    "imported_labels": "concat_ws(' ', 'label', question, created_at)",
    "reviews": "concat_ws(' ', 'review', id)",
}


def begin(sql: Sql) -> None:
    """Number the import, so that the rows which this transaction goes on to write carry that number."""
    sql.run(f"SET VARIABLE import_id = {sql.value('SELECT coalesce(max(id), 0) + 1 FROM imports'):d}")
    sql.run("CREATE TEMP TABLE labels_before AS SELECT id, merged_into, number FROM labels")


def take_out(sql: Sql, table: str, condition: str) -> int:
    """Delete rows, keeping them for an undo."""
    keep = f"SELECT *, {_THIS} AS replaced_by FROM {table} WHERE {condition} AND {_THIS} IS NOT NULL"
    sql.run(f"INSERT INTO replaced_{table} BY NAME {keep}")
    deleted: int = sql.value(f"DELETE FROM {table} WHERE {condition}")
    return deleted


def note_repeats(sql: Sql, rows: str, identity: str) -> None:
    """Record that this import also brought these stored rows, so that they stay for as long as it stands."""
    sql.run(
        f"INSERT INTO repeated_rows SELECT DISTINCT {_THIS}, trace, {identity} FROM ({rows}) WHERE import_id <> {_THIS}"
    )


def withdraw_for_good(sql: Sql, table: str, condition: str) -> None:
    """Set aside rows about a text that has changed. They stay in the history, and no undo brings them back."""
    sql.run(f"UPDATE replaced_{table} SET replaced_by = 0 WHERE {condition}")
    sql.run(f"INSERT INTO replaced_{table} BY NAME SELECT *, 0 AS replaced_by FROM {table} WHERE {condition}")
    sql.run(f"DELETE FROM {table} WHERE {condition}")


def repick(sql: Sql, picked: bool, condition: str, **values: object) -> None:
    """Record whether someone chose these labels' traces, keeping the earlier answer for an undo."""
    for table, imported, review in (
        ("imported_labels", "true", "NULL"),
        ("reviews", "source = 'import'", "id"),
    ):
        changing = f"{imported} AND picked <> {picked} AND {condition}"
        sql.run(
            f"""
            INSERT INTO repicked_labels SELECT trace, question, created_at, {review}, picked, {_THIS} FROM {table}
            WHERE {changing} AND coalesce(import_id, 0) <> {_THIS}
            """,
            **values,
        )
        sql.run(f"UPDATE {table} SET picked = {picked} WHERE {changing}", **values)


def before_rewriting(sql: Sql, staged: str, other_text: str) -> None:
    """Keep for an undo the traces that `staged` will replace, and take out what was said of an old text.

    `other_text` is a condition on `stored` and `given`.
    """
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE rewritten AS
        SELECT stored.*, {_THIS} AS replaced_by, key AS trace, coalesce({other_text}, false) AS other_text
        FROM traces stored JOIN {staged} given USING (key)
        """
    )
    sql.run("INSERT INTO replaced_traces BY NAME FROM rewritten WHERE coalesce(import_id, 0) <> replaced_by")
    if sql.value("SELECT count(*) FROM rewritten WHERE other_text"):
        changed = "trace IN (SELECT trace FROM rewritten WHERE other_text)"
        for table in ABOUT_TEXT:
            take_out(sql, table, changed)
        sql.run(f"DELETE FROM run_claims WHERE {changed}")


def finish(sql: Sql, origin: Origin, loaded: Loaded) -> Loaded:
    """Record the import and return its counts. An import that changed nothing is not recorded."""
    number = sql.value(f"SELECT {_THIS}")
    replaced = _replaced(sql) if loaded.replaced else Amounts()
    added = Amounts(traces=loaded.traces, results=loaded.results, labels=loaded.labels)
    marks = dict.fromkeys(("traces", *ABOUT_TEXT, "samples"), "import_id")
    marks |= dict.fromkeys(("replaced_samples", "repicked_labels"), "replaced_by")
    changed = added or any(
        sql.rows(f"SELECT 1 FROM {table} WHERE {mark} = {number:d} LIMIT 1") for table, mark in marks.items()
    )
    if not (changed and loaded.stored):
        sql.run(f"DELETE FROM repeated_rows WHERE import_id = {number:d}")
        return loaded.model_copy(update={"overwritten": replaced})
    datasets = sql.column("SELECT DISTINCT dataset FROM trace_keys ORDER BY ALL")
    account = Account(
        **dict(origin), datasets=datasets, classifiers=loaded.classifiers, added=added, replaced=replaced
    )
    sql.run(
        """
        INSERT INTO imports SELECT $id, $account,
            coalesce(list(id) FILTER (was.merged_into IS NULL AND labels.merged_into IS NOT NULL), []),
            coalesce(list(id) FILTER (was.number IS NULL AND labels.number IS NOT NULL), []), $now, NULL
        FROM labels JOIN labels_before was USING (id)
        """,
        id=number,
        account=account.model_dump_json(exclude_defaults=True),
        now=now(),
    )
    return loaded.model_copy(update={"overwritten": replaced, "import_id": number})


def _replaced(sql: Sql) -> Amounts:
    (counts,) = sql.records(
        f"""
        WITH reviewed AS (SELECT DISTINCT trace, question FROM replaced_reviews WHERE replaced_by = {_THIS}),
        labelled AS (
            FROM reviewed
            UNION SELECT trace, question FROM replaced_imported_labels WHERE replaced_by = {_THIS} AND question <> ''
            UNION SELECT trace, question FROM imported_labels
            SEMI JOIN (FROM imported_labels WHERE superseded) USING (trace, question) WHERE import_id = {_THIS}
        )
        SELECT (SELECT count(*) FROM replaced_traces WHERE replaced_by = {_THIS} AND other_text) AS traces,
               (SELECT count(*) FROM replaced_results WHERE replaced_by = {_THIS}) AS results,
               (SELECT count(*) FROM labelled) AS labels, (SELECT count(*) FROM reviewed) AS reviews
        """
    )
    return Amounts(**counts)
