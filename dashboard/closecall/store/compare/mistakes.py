"""A version's answers against every gold label, however it was chosen. These show what to mend, and prove nothing."""

from typing import NamedTuple

from closecall.model.classifiers import Version
from closecall.store.data.traces import key_list
from closecall.store.engine.parts import counts_by
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.samples.order import ANSWERED


class Confusion(NamedTuple):
    gold: str
    choice: str
    traces: int


class GradedTrace(NamedTuple):
    key: int
    gold: str
    choice: str


def _graded(version: Version) -> str:
    return f"""
        FROM (
            SELECT trace, trace_dataset, trace_place, arg_min(choice, trial) AS choice FROM results r
            WHERE version = {version.id:d} AND {ANSWERED} AND trace IN (SELECT trace FROM gold) GROUP BY ALL
        ) r
        JOIN (SELECT trace, label FROM gold WHERE question = $question) USING (trace)
        JOIN current_labels truth ON truth.id = label JOIN current_labels said ON said.id = r.choice
        WHERE trace_dataset = coalesce($dataset::TEXT, trace_dataset)
    """


@cached_read
def confusions(sql: Sql, version: Version, dataset: str | None = None) -> list[Confusion]:
    """Count the mistakes by gold label and answer, the commonest first."""
    wrong = f"{_graded(version)} AND truth.name <> said.name"
    rows = counts_by(
        sql, "truth.name AS gold, said.name AS answer", wrong, question=version.question, dataset=dataset
    )
    return sorted((Confusion(*row) for row in rows), key=lambda one: (-one.traces, one))


@reads
def graded_traces(
    sql: Sql, version: Version, labels: list[str], wrong: bool, limit: int, dataset: str | None = None
) -> list[GradedTrace]:
    """Return wrong or right answers on traces with text, taking each gold label in turn.

    With two or more `labels`, both the answer and the gold label are among them. With one, either is that label.
    """
    joined = "AND" if len(labels) > 1 else "OR"
    among = f"(list_contains($labels::TEXT[], truth.name) {joined} list_contains($labels::TEXT[], said.name))"
    rows = sql.rows(
        f"""
        SELECT trace, truth.name, said.name {_graded(version)}
          AND (truth.name <> said.name) = {wrong} AND {among if labels else "true"}
          AND trace IN (SELECT key FROM traces WHERE has_text)
        ORDER BY row_number() OVER (PARTITION BY truth.name ORDER BY trace_place, trace), trace_place, trace
        LIMIT {limit:d}
        """,
        question=version.question,
        dataset=dataset,
        labels=labels,
    )
    return [GradedTrace(*row) for row in rows]


@reads
def notes_on(sql: Sql, question: str, keys: list[int]) -> dict[int, list[str]]:
    """Return what reviewers wrote about these traces, by trace."""
    notes = f"""
        SELECT trace, list(note ORDER BY id) FROM kept_reviews
        WHERE {key_list("trace", keys)} AND question = $question AND note <> '' GROUP BY trace
    """
    return dict(sql.rows(notes, question=question))
