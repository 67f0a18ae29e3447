"""Deleting traces or a classifier, with all that belongs to them."""

from closecall.model.base import Model
from closecall.model.definitions import FAILURE_MODE_QUESTION, ISSUE_CLASS_KEY
from closecall.model.filters import TraceFilter
from closecall.model.numbers import counted
from closecall.store.classifiers.catalog import find_classifier, list_classifiers, list_versions
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.selection import trace_conditions

# A test checks these against the schema, so that a new table cannot be forgotten.
BY_TRACE = (
    "results",
    "imported_labels",
    "reviews",
    "sample_members",
    "training_traces",
    "spans",
    "run_claims",
)
BY_VERSION = ("results", "training_traces", "run_claims", "samples")


class Deletion(Model):
    traces: int = 0
    versions: int = 0
    results: int = 0
    labels: int = 0

    @property
    def summary(self) -> str:
        nouns = {
            "trace": self.traces,
            "version": self.versions,
            "result": self.results,
            "gold label": self.labels,
        }
        return ", ".join(counted(count, noun) for noun, count in nouns.items() if count) or "nothing else"


@reads
def count_traces_to_delete(sql: Sql, wanted: TraceFilter) -> Deletion:
    conditions, values = trace_conditions(sql, wanted)
    doomed = f"SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'false'}"
    return Deletion(
        traces=sql.value(f"SELECT count(*) FROM ({doomed})", **values),
        results=sql.value(f"SELECT count(*) FROM results WHERE trace IN ({doomed})", **values),
        labels=_count_labels(sql, f"trace IN ({doomed})", **values),
    )


@writes
def delete_traces(sql: Sql, wanted: TraceFilter) -> Deletion:
    """An empty filter deletes nothing."""
    deletion = count_traces_to_delete(sql, wanted)
    conditions, values = trace_conditions(sql, wanted)
    sql.run(
        f"CREATE TEMP TABLE doomed AS SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'false'}",
        **values,
    )
    sql.run("INSERT INTO deleted_keys SELECT last_trace_key()")
    for table in BY_TRACE:
        sql.run(f"DELETE FROM {table} WHERE trace IN (FROM doomed)")
    sql.run("DELETE FROM traces WHERE key IN (FROM doomed)")
    # What is left of a random sample is still random among the traces that are left.
    sql.run("UPDATE samples SET size = (SELECT count(*) FROM sample_members WHERE sample = samples.id)")
    sql.run("DELETE FROM samples WHERE size = 0")
    return deletion


@reads
def count_classifier_to_delete(sql: Sql, key: str) -> Deletion:
    versions = list_versions(sql, key)
    return Deletion(
        versions=len(versions),
        results=sum(version.results for version in versions),
        labels=_count_labels(sql, "question = $question", question=_own_question(sql, key)),
    )


@writes
def delete_classifier(sql: Sql, key: str) -> Deletion:
    """Traces stay, and so do gold labels that another classifier shares. The built-in key is only emptied."""
    deletion = count_classifier_to_delete(sql, key)
    question = _own_question(sql, key)
    ids = "SELECT id FROM versions WHERE classifier = $key"
    statements = [
        f"DELETE FROM samples WHERE other_version IN ({ids})",
        *(f"DELETE FROM {table} WHERE version IN ({ids})" for table in BY_VERSION),
        "DELETE FROM sample_members WHERE sample NOT IN (SELECT id FROM samples)",
        f"DELETE FROM runs WHERE list_has_all((SELECT list(id) FROM ({ids})), versions)",
        *(f"DELETE FROM {table} WHERE classifier = $key" for table in ("versions", "floors", "deployments")),
        "DELETE FROM label_maps WHERE $key IN (first_classifier, second_classifier)",
        *(
            f"DELETE FROM {table} WHERE question = $question"
            for table in ("imported_labels", "reviews", "labels")
        ),
        f"DELETE FROM classifiers WHERE key = $key AND key <> '{ISSUE_CLASS_KEY}'",
    ]
    for statement in statements:
        sql.run(statement, key=key, question=question)
    return deletion


def _own_question(sql: Sql, key: str) -> str | None:
    """The classifier's question, unless something else relies on it."""
    question = find_classifier(sql, key).question
    sharers = [other for other in list_classifiers(sql) if other.question == question]
    return None if question == FAILURE_MODE_QUESTION or len(sharers) > 1 else question


def _count_labels(sql: Sql, condition: str, **values: object) -> int:
    count: int = sql.value(
        f"""
        SELECT count(*) FROM (
            SELECT trace, question FROM imported_labels WHERE {condition}
            UNION SELECT trace, question FROM reviews WHERE {condition}
        )
        """,
        **values,
    )
    return count
