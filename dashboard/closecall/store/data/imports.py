"""Listing past imports, and undoing one. Imports can be undone in any order."""

import json
from collections import Counter

from closecall.model.base import now
from closecall.model.errors import ConflictError, NotFoundError, Remedy
from closecall.model.imports import Amounts, PastImport, Undo
from closecall.store.data.deleting import drop_listed_traces, remove_orphans
from closecall.store.data.traces import replace_traces
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.loading.journal import ABOUT_TEXT, IDENTITIES
from closecall.store.loading.labels import attach_waiting_labels
from closecall.store.samples import withdrawing

_REPLACED = [f"replaced_{table}" for table in ABOUT_TEXT]
_LABELS = ("imported_labels", "replaced_imported_labels", "reviews", "replaced_reviews")
_TOUCHED = "trace IN (FROM touched)"
# A row is restored only where no other has taken its place.
_PLACES = {"results": "version, trace, trial", "imported_labels": "trace, question", "reviews": "id"}


@reads
def list_imports(sql: Sql, limit: int) -> list[PastImport]:
    """Return the latest imports, newest first."""
    return _imports(sql, f"true ORDER BY id DESC LIMIT {limit:d}")


@reads
def find_import(sql: Sql, import_id: int) -> PastImport:
    for found in _imports(sql, f"id = {import_id:d}") if abs(import_id) < 2**31 else ():
        return found
    raise NotFoundError(f"There is no import {import_id}.", Remedy("To list them", "imports"))


@reads
def imports_with_columns(sql: Sql, columns: list[str]) -> list[PastImport]:
    """Return the latest imports that were not undone and had a file with these columns, in any order."""
    each = "list_transform(json_extract(account, '$.files[*].columns'), lambda own: list_sort(own::TEXT[]))"
    same = f"list_contains({each}, list_sort($columns::TEXT[]))"
    return _imports(sql, f"undone_at IS NULL AND {same} ORDER BY id DESC LIMIT 100", columns=columns)


def _imports(sql: Sql, condition: str, **values: object) -> list[PastImport]:
    rows = sql.records(
        f"SELECT * EXCLUDE (merged_labels, numbered_labels) FROM imports WHERE {condition}", **values
    )
    return [PastImport(**json.loads(row.pop("account")), **row) for row in rows]


@writes
def undo_import(sql: Sql, import_id: int, dry_run: bool = False) -> Undo:
    """Undo an import. A dry run does all the work and rolls it back, so its counts are exact."""
    if find_import(sql, import_id).undone_at:
        raise ConflictError(f"Import {import_id} is already undone. To have it back, import its file again.")
    if dry_run:
        sql.discard()
    sql.run("UPDATE imports SET undone_at = $now WHERE id = $id", id=import_id, now=now())
    own = f"import_id = {import_id:d}"
    sql.run(
        "CREATE TEMP TABLE touched AS "
        + " UNION ".join(
            [
                f"SELECT key AS trace FROM traces WHERE {own}",
                *(
                    f"SELECT trace FROM {table} WHERE {own}"
                    for table in (*ABOUT_TEXT, *_REPLACED, "replaced_traces", "repeated_rows")
                ),
            ]
        )
    )
    shared = _hand_over_repeated_rows(sql, import_id)
    answers = (
        f"(FROM results UNION ALL BY NAME FROM replaced_results) WHERE {own} OR replaced_by = {import_id:d}"
    )
    versions = dict(
        sql.rows(f"SELECT id, classifier FROM versions WHERE id IN (SELECT version FROM {answers})")
    )
    with_text = "SELECT count(*) FROM traces WHERE has_text AND key IN (FROM touched)"
    texts_before = sql.value(with_text)

    closed_samples = withdrawing.close_samples(sql, import_id)
    took_back_word = withdrawing.take_back_word(sql, import_id)
    removed = _remove_rows(sql, import_id)
    restored = Counter(labels=_reinstate_labels(sql))
    # What an earlier undo had to leave, because this import needed it, can now go too.
    undone: int | None = 2**31 - 1
    while undone := _undone_before(sql, undone):
        restored["traces"] += _restore_traces(sql, undone)
        restored.update(_restore_rows(sql, undone))
        _remove_traces(sql, undone)
    for column, ids in {"merged_into": "merged_labels", "number": "numbered_labels"}.items():
        changed = f"SELECT unnest({ids}) FROM imports WHERE id = {import_id:d}"
        sql.run(f"UPDATE labels SET {column} = NULL WHERE id IN ({changed})")
    removed_classifiers = remove_orphans(sql, list(versions))
    attach_waiting_labels(sql)
    kept = f"SELECT key FROM traces WHERE {own} UNION SELECT key FROM replaced_traces WHERE {own}"
    return Undo(
        import_id=import_id,
        undone=not dry_run,
        removed=removed.model_copy(update={"traces": texts_before - sql.value(with_text)}),
        removed_classifiers=removed_classifiers,
        restored=Amounts(**restored),
        shared=shared,
        kept_traces=sql.value(f"SELECT count(*) FROM ({kept})"),
        kept_reviews=sql.value(
            f"SELECT count(DISTINCT (trace, question)) FROM given_reviews WHERE {_TOUCHED}"
        )
        - restored["reviews"],
        changed_classifiers=sorted(set(versions.values())),
        closed_samples=sorted(set(closed_samples) & set(sql.column("SELECT id FROM samples"))),
        took_back_draw=took_back_word,
    )


def _hand_over_repeated_rows(sql: Sql, import_id: int) -> Amounts:
    """Give each of this import's rows to the next import that also brought it, and count those rows."""
    sql.run(f"DELETE FROM repeated_rows WHERE import_id = {import_id:d}")
    heirs = f"""
        SELECT trace AS heir_trace, identity, min(import_id) AS heir FROM repeated_rows WHERE {_TOUCHED} GROUP BY ALL
    """
    counts = {
        twin + table: sql.value(
            f"""
            UPDATE {twin}{table} SET import_id = heir FROM ({heirs})
            WHERE import_id = {import_id:d} AND trace = heir_trace AND identity = {identity}
            """
        )
        for table, identity in IDENTITIES.items()
        for twin in ("", "replaced_")
    }
    return Amounts(results=counts["results"], labels=counts["imported_labels"] + counts["reviews"])


def _remove_rows(sql: Sql, import_id: int) -> Amounts:
    own = f"import_id = {import_id:d}"
    # A label that came without a question was copied, with its time, to each classifier that took it.
    waiting = " UNION ALL ".join(
        f"SELECT trace, created_at FROM {table} WHERE {own} AND question = ''" for table in _LABELS
    )
    sql.run(f"CREATE TEMP TABLE waiting AS {waiting}")
    labels = sql.value(
        f"""
        SELECT count(*) FROM imported_labels given
        ANTI JOIN (FROM imported_labels WHERE question = '') original
            ON given.question <> '' AND given.trace = original.trace AND given.created_at = original.created_at
        WHERE {own} AND NOT superseded
        """
    )
    reviews = sql.value(
        f"""
        SELECT count(*) FROM reviews given
        ANTI JOIN (FROM reviews WHERE question = '') original
            ON given.question <> '' AND given.trace = original.trace AND given.created_at = original.created_at
        WHERE {own}
        """
    )
    deleted = {table: sql.value(f"DELETE FROM {table} WHERE {own}") for table in (*ABOUT_TEXT, *_REPLACED)}
    for table in _LABELS:
        identity = IDENTITIES[table.removeprefix("replaced_")]
        sql.run(
            f"""
            DELETE FROM {table} WHERE (trace, created_at) IN (SELECT trace, created_at FROM waiting)
            AND (trace, {identity}) NOT IN (SELECT trace, identity FROM repeated_rows)
            """
        )
    return Amounts(results=deleted["results"], labels=labels + reviews, reviews=reviews)


def _reinstate_labels(sql: Sql) -> int:
    """Make the earlier imported label stand again where the one that replaced it is gone."""
    count: int = sql.value(
        f"""
        UPDATE imported_labels SET superseded = false WHERE rowid IN (
            SELECT arg_max(rowid, (coalesce(import_id, 0), created_at)) FROM imported_labels WHERE {_TOUCHED}
            GROUP BY trace, question HAVING bool_and(superseded)
        )
        """
    )
    return count


def _undone_before(sql: Sql, later: int | None) -> int | None:
    """Return the latest undone import before `later` that still has or set aside rows of the touched traces."""
    marks = [
        "SELECT import_id FROM traces WHERE key IN (FROM touched)",
        *(f"SELECT replaced_by FROM {table} WHERE {_TOUCHED}" for table in (*_REPLACED, "replaced_traces")),
    ]
    undone: int | None = sql.value(
        f"SELECT max(id) FROM imports WHERE undone_at IS NOT NULL AND id < $later AND id IN ({' UNION '.join(marks)})",
        later=later,
    )
    return undone


def _restore_traces(sql: Sql, undone: int) -> int:
    """Put back the traces that an import replaced, and return how many got another text back.

    A text stays if it has had an answer or a label since, or if a later import also brought it.
    """
    since = "coalesce(import_id > $id, created_at >= (SELECT created_at FROM imports WHERE id = $id))"
    said = " UNION ".join(
        [
            *(f"SELECT trace FROM {table} WHERE {since}" for table in ABOUT_TEXT),
            *(f"SELECT trace FROM {table} WHERE {since} AND replaced_by > $id" for table in _REPLACED),
            "SELECT trace FROM repeated_rows WHERE import_id > $id",
        ]
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE returning_traces AS
        SELECT old.* FROM replaced_traces old JOIN traces t USING (key)
        WHERE replaced_by = $id AND t.import_id = $id AND {_TOUCHED} AND (
            (old.input, old.output, old.messages) IS NOT DISTINCT FROM (t.input, t.output, t.messages)
            OR trace NOT IN ({said})
        ) AND trace NOT IN (SELECT trace FROM repeated_rows WHERE import_id > $id AND identity = 'text and details')
        """,
        id=undone,
    )
    replace_traces(
        sql, "returning_traces", "SELECT * EXCLUDE (replaced_by, trace, other_text) FROM returning_traces"
    )
    sql.run(
        "DELETE FROM replaced_traces WHERE replaced_by = $id AND key IN (SELECT key FROM returning_traces)",
        id=undone,
    )
    count: int = sql.value("SELECT count(*) FROM returning_traces WHERE other_text")
    return count


def _restore_rows(sql: Sql, undone: int) -> dict[str, int]:
    """Put back the results and labels that an import took out, unless their trace still has another text."""
    for table, place in _PLACES.items():
        sql.run(
            f"""
            CREATE OR REPLACE TEMP TABLE returning_{table} AS
            SELECT *, rowid AS row FROM replaced_{table} WHERE replaced_by = $id AND {_TOUCHED}
            AND trace NOT IN (SELECT trace FROM replaced_traces WHERE other_text AND replaced_by >= $id)
            AND NOT EXISTS (
                FROM {table} taken WHERE {" AND ".join(f"taken.{c} = replaced_{table}.{c}" for c in place.split(", "))}
            )
            """,
            id=undone,
        )
        sql.run(f"DELETE FROM replaced_{table} WHERE rowid IN (SELECT row FROM returning_{table})")
        rows = f"SELECT * EXCLUDE (replaced_by, row) FROM returning_{table}"
        if table == "results":  # The trace's time may have changed meanwhile.
            own = "COLUMNS(lambda name: NOT starts_with(name, 'trace_'))"
            rows = f"FROM (SELECT {own} FROM ({rows})) JOIN trace_copies USING (trace)"
        sql.run(f"INSERT INTO {table} BY NAME {rows}")
    _reinstate_labels(sql)
    return sql.records(
        """
        WITH reviewed AS (SELECT DISTINCT trace, question FROM returning_reviews)
        SELECT (SELECT count(*) FROM returning_results) AS results, (SELECT count(*) FROM reviewed) AS reviews,
               count(*) AS labels
        FROM (FROM reviewed UNION SELECT trace, question FROM returning_imported_labels WHERE question <> '')
        """
    )[0]


def _remove_traces(sql: Sql, undone: int) -> None:
    needed = " UNION ".join(
        f"SELECT trace FROM {table}"
        for table in (*ABOUT_TEXT, *_REPLACED, "replaced_traces", "repeated_rows")
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE doomed AS
        SELECT key FROM traces WHERE import_id = {undone:d} AND key IN (FROM touched) AND key NOT IN ({needed})
        """
    )
    drop_listed_traces(sql)
