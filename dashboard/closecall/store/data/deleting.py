"""Deleting traces or a classifier, with all that belongs to them."""

from typing import Any

from closecall.model.definitions import FAILURE_MODE_QUESTION, ISSUE_CLASS_KEY, listed
from closecall.model.imports import Amounts
from closecall.model.results import TraceFilter
from closecall.store.classifiers.catalog import find_classifier, list_classifiers, list_versions
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.floors.records import keep_proofs_of_doomed_traces
from closecall.store.selection import trace_conditions

# A test checks these against the schema, so that a new table cannot be forgotten.
BY_TRACE = (
    "results",
    "imported_labels",
    "reviews",
    "draw_traces",
    "spans",
    "run_claims",
    "replaced_traces",
    "replaced_results",
    "replaced_imported_labels",
    "replaced_reviews",
    "replaced_draw_traces",
    "repicked_labels",
    "repeated_rows",
    "link_traces",
    "decisions",
    "trace_vectors",
    "assignments",
)
BY_VERSION = (
    "results",
    "replaced_results",
    "learned_texts",
    "unfitted_versions",
    "agreement_checks",
    "run_claims",
    "samples",
    "replaced_samples",
)
_BY_QUESTION = ("imported_labels", "reviews", "replaced_imported_labels", "replaced_reviews", "labels")
# What an import has replaced counts, since its undo needs the version and the labels.
_ALL_RESULTS = "(FROM results UNION ALL BY NAME FROM replaced_results)"


class Deletion(Amounts):
    removed_classifiers: list[str] = []  # Imported ones that are left with no result.
    changed_classifiers: list[str] = []

    @property
    def summary(self) -> str:
        keys = self.removed_classifiers
        return super().summary + (f"; also {listed(keys)}, left with no results" if keys else "")


@reads
def count_traces_to_delete(sql: Sql, wanted: TraceFilter) -> Deletion:
    conditions, values = trace_conditions(sql, wanted)
    doomed = f"trace IN (SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'false'})"
    losses = sql.rows(
        f"""
        SELECT classifier, bool_and(is_doomed) AND classifiers.definition IS NULL
        FROM (SELECT version, {doomed} AS is_doomed FROM {_ALL_RESULTS})
        JOIN versions ON id = version JOIN classifiers ON key = classifier
        GROUP BY classifier, classifiers.definition HAVING bool_or(is_doomed) ORDER BY classifier
        """,
        **values,
    )
    return Deletion(
        traces=sql.value(f"SELECT count(*) FROM (SELECT key AS trace FROM traces) WHERE {doomed}", **values),
        results=sql.value(f"SELECT count(*) FROM results WHERE {doomed}", **values),
        removed_classifiers=[key for key, is_emptied in losses if is_emptied],
        changed_classifiers=[key for key, _ in losses],
        **count_labels(sql, doomed, **values),
    )


@writes
def delete_traces(sql: Sql, wanted: TraceFilter) -> Deletion:
    """Delete the traces that the filter finds, with all that belongs to them. An empty filter finds none."""
    deletion = count_traces_to_delete(sql, wanted)
    conditions, values = trace_conditions(sql, wanted)
    sql.run(
        f"CREATE TEMP TABLE doomed AS SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'false'}",
        **values,
    )
    versions = sql.column(f"SELECT DISTINCT version FROM {_ALL_RESULTS} WHERE trace IN (FROM doomed)")
    keep_proofs_of_doomed_traces(sql)
    drop_listed_traces(sql)
    remove_orphans(sql, versions)
    return deletion


def drop_listed_traces(sql: Sql) -> None:
    """Delete the traces in the table `doomed`."""
    sql.run("INSERT INTO deleted_keys SELECT last_trace_key()")
    for table in BY_TRACE:
        sql.run(f"DELETE FROM {table} WHERE trace IN (FROM doomed)")
    sql.run("DELETE FROM traces WHERE key IN (FROM doomed)")
    sql.run(
        "DELETE FROM samples WHERE plan ->> '$.kind' = 'draw' AND id NOT IN (SELECT sample FROM draw_traces)"
    )


def remove_orphans(sql: Sql, versions: list[int]) -> list[str]:
    """Remove the versions, labels and classifiers that only deleted results brought. Return the classifiers."""
    answered = set(sql.column(f"SELECT DISTINCT version FROM {_ALL_RESULTS}"))
    every = list_versions(sql)
    removed = []
    for version in (version for version in every if version.id in versions):
        is_emptied = not any(other.id in answered for other in every if other.key == version.key)
        if is_emptied and version.classifier.definition is None:
            removed.append(version.key)
        elif version.definition is None and version.id not in answered:
            _drop_versions(sql, str(version.id))
        elif version.definition is None and version.labels_inferred:
            _drop_unused_options(sql, version.id)
    for key in dict.fromkeys(removed):
        _drop_classifier(sql, key)
    _drop_unused_labels(sql)
    return list(dict.fromkeys(removed))


def _drop_unused_options(sql: Sql, version: int) -> None:
    own = f"{_ALL_RESULTS} WHERE version = {version:d}"
    order = sql.value(f"SELECT label_ids FROM versions WHERE id = {version:d}")
    named = set(sql.column(f"SELECT DISTINCT unnest([choice, expected]) FROM {own}"))
    kept = [
        place
        for place, label in enumerate(order, 1)
        if label in named or sql.rows(f"SELECT 1 FROM {own} AND probabilities[{place}] IS NOT NULL LIMIT 1")
    ]
    if len(kept) == len(order):
        return
    sql.run(
        f"UPDATE versions SET label_ids = list_select(label_ids, {kept}::INTEGER[]) WHERE id = {version:d}"
    )
    first_gap = next((at for at, place in enumerate(kept, 1) if at != place), len(kept) + 1)
    for table in ("results", "replaced_results"):
        sql.run(
            f"""
            UPDATE {table} SET probabilities = list_select(probabilities, {kept}::INTEGER[])
            WHERE version = {version:d} AND len(probabilities) >= {first_gap}
            """
        )


def _drop_unused_labels(sql: Sql) -> None:
    """Delete the labels that nothing uses, with their former names. One that has a description stays."""
    given = " UNION ".join(f"SELECT label FROM {table}" for table in (*_BY_QUESTION[:-1], "failure_modes"))
    sql.run(
        f"""
        DELETE FROM labels WHERE coalesce(merged_into, id) NOT IN (
            SELECT current_id FROM current_labels
            WHERE description IS NOT NULL OR id IN ({given} UNION SELECT unnest(label_ids) FROM versions)
        )
        """
    )
    sql.run("DELETE FROM new_options WHERE label NOT IN (SELECT id FROM labels)")
    sql.run(
        "DELETE FROM label_maps WHERE label NOT IN (SELECT id FROM labels) OR read_as NOT IN (SELECT id FROM labels)"
    )


@reads
def count_classifier_to_delete(sql: Sql, key: str) -> Deletion:
    versions = list_versions(sql, key)
    return Deletion(
        results=sum(version.results for version in versions),
        **count_labels(sql, "question = $question", question=_own_question(sql, key)),
    )


@writes
def delete_classifier(sql: Sql, key: str) -> Deletion:
    """Delete a classifier, but not traces or labels that another shares. The built-in key is only emptied."""
    deletion = count_classifier_to_delete(sql, key)
    question = _own_question(sql, key)
    _drop_classifier(sql, key)
    for table in (*_BY_QUESTION, "samples", "replaced_samples", "repicked_labels"):
        sql.run(f"DELETE FROM {table} WHERE question = $question", question=question)
    for twin in ("", "replaced_"):
        sql.run(f"DELETE FROM {twin}draw_traces WHERE sample NOT IN (SELECT id FROM {twin}samples)")
    _drop_unused_labels(sql)
    return deletion


def _drop_classifier(sql: Sql, key: str) -> None:
    _drop_versions(sql, "SELECT id FROM versions WHERE classifier = $key", key=key)
    for table in ("proof_labels", "floor_statuses", "floor_assessments", "floor_breaks"):
        sql.run(
            f"DELETE FROM {table} WHERE floor IN (SELECT id FROM floors WHERE classifier = $key)", key=key
        )
    for table in ("floors", "decisions", "deployments"):
        sql.run(f"DELETE FROM {table} WHERE classifier = $key", key=key)
    sql.run("DELETE FROM label_maps WHERE $key IN (first_classifier, second_classifier)", key=key)
    sql.run(f"DELETE FROM classifiers WHERE key = $key AND key <> '{ISSUE_CLASS_KEY}'", key=key)


def _drop_versions(sql: Sql, ids: str, **values: object) -> None:
    statements = [
        f"DELETE FROM samples WHERE other_version IN ({ids})",
        *(f"DELETE FROM {table} WHERE version IN ({ids})" for table in BY_VERSION),
        "DELETE FROM draw_traces WHERE sample NOT IN (SELECT id FROM samples)",
        f"DELETE FROM runs WHERE list_has_all((SELECT list(id) FROM versions WHERE id IN ({ids})), versions)",
        f"DELETE FROM versions WHERE id IN ({ids})",
        """UPDATE learned_models SET model = NULL WHERE model IS NOT NULL AND NOT EXISTS (
            FROM versions WHERE digest IN ((definition ->> 'learned'), (details ->> 'folds'))
        )""",
    ]
    for statement in statements:
        sql.run(statement, **values)


def _own_question(sql: Sql, key: str) -> str | None:
    """Return the classifier's question, or None if something else relies on it."""
    question = find_classifier(sql, key).question
    sharers = [other for other in list_classifiers(sql) if other.question == question]
    return None if question == FAILURE_MODE_QUESTION or len(sharers) > 1 else question


def count_labels(sql: Sql, condition: str, **values: object) -> dict[str, Any]:
    """Count the pairs of trace and question that have a label, and how many of those have a review."""
    reviewed = f"SELECT DISTINCT trace, question FROM given_reviews WHERE {condition}"
    return sql.records(
        f"""
        SELECT count(*) AS labels, (SELECT count(*) FROM ({reviewed})) AS reviews
        FROM (SELECT trace, question FROM imported_labels WHERE {condition} UNION {reviewed})
        """,
        **values,
    )[0]
