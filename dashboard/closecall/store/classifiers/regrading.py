"""Grading stored answers again when what is expected of them changes. No model is asked."""

from closecall.model.catalog import Version
from closecall.model.definitions import Definition
from closecall.store.engine.sql import Sql


def regrade(sql: Sql, version: Version, before: Definition, after: Definition) -> None:
    """`score_of` and `outcome_of`, in SQL. Each result keeps the floor that it was made under.

    A result with an expected label of its own, such as a suite's, is left alone.
    """
    ids = sql.value("SELECT label_ids FROM versions WHERE id = $id", id=version.id)
    was, wanted = (_places(sql, version, definition.expect) for definition in (before, after))
    if was == wanted and before.threshold == after.threshold:
        return

    def is_among(column: str, places: list[int]) -> str:
        return f"{column} IN ({', '.join(str(ids[at]) for at in places)})" if places else f"{column} IS NULL"

    pooled = " + ".join(f"coalesce(probabilities[{at + 1}], 0)" for at in wanted)
    score = "score"
    if version.kind == "choice":
        has_score = "probabilities IS NOT NULL AND outcome NOT IN ('error', 'skipped')"
        score = f"if({has_score}, least({pooled}, 1), NULL)" if wanted else "NULL::DOUBLE"
    sureness = "list_max(probabilities)" if version.kind == "noul" else "confidence"
    sql.run(
        f"""
        UPDATE results SET expected = $expected, score = {score}, outcome = CASE
            WHEN outcome IN ('error', 'skipped') THEN outcome
            WHEN {score} >= $threshold::DOUBLE THEN 'pass'
            WHEN {score} < $threshold::DOUBLE THEN 'disagreement'
            WHEN $expected::INTEGER IS NULL THEN 'classified'
            WHEN NOT {is_among("choice", wanted)} THEN 'disagreement'
            WHEN coalesce({sureness}, 0) < min_confidence THEN 'weak'
            ELSE 'pass' END
        WHERE version = $version AND {is_among("expected", was)}
        """,
        version=version.id,
        expected=ids[wanted[0]] if wanted else None,
        threshold=after.threshold,
    )


def _places(sql: Sql, version: Version, name: str | None) -> list[int]:
    """Where the version lists this label, under any name that it has had or taken in."""
    today = sql.value(
        """
        SELECT today.name FROM labels own JOIN current_labels today USING (id)
        WHERE own.question = $question AND own.name = $name ORDER BY merged_into IS NULL DESC, id
        """,
        question=version.question,
        name=name,
    )
    return [at for at, label in enumerate(version.labels) if label == today]
