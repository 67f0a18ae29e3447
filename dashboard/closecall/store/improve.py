"""What learned versions learned, the answers and labels that teach them, and the changes that they make."""

import hashlib
from typing import Any, NamedTuple

import pyarrow as pa

from closecall.model.base import UtcTime, as_utc, now
from closecall.model.classifiers import Version
from closecall.model.errors import InputError, Remedy
from closecall.model.improve import LearnedModel
from closecall.model.results import SOURCE_CHOICE
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.store.data.traces import key_list
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.samples.order import ANSWERED, Values, exact
from closecall.store.samples.units import Units


@writes
def add_learned_model(sql: Sql, question: str, model: LearnedModel, digest: str) -> None:
    """Store a model. Learning the very same one again is no new try."""
    values = {"digest": digest, "question": question, "model": model.model_dump_json()}
    if not sql.value("UPDATE learned_models SET model = $model WHERE digest = $digest", **values):
        sql.run(
            "INSERT INTO learned_models VALUES ($digest, $question, $model, $labels, $now)",
            labels=count_gold(sql, question),
            now=now(),
            **values,
        )


def digest_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cached_read
def learned_model(sql: Sql, key: str, digest: str | None) -> LearnedModel:
    if text := sql.value("SELECT model FROM learned_models WHERE digest = $digest", digest=digest):
        return LearnedModel.model_validate_json(text)
    raise InputError(
        f"What {key} learned is not in this database, and a definition alone cannot carry it.",
        Remedy("To learn from this database's labels", "improve", "KEY"),
    )


class Learning(NamedTuple):
    digest: str
    labels: int  # How many gold labels the question had then.
    created_at: UtcTime


@cached_read
def learnings(sql: Sql, question: str) -> list[Learning]:
    """Return every time that a version was learned or trained on this question's labels, oldest first."""
    query = (
        "SELECT digest, labels, created_at FROM learned_models WHERE question = $question ORDER BY created_at"
    )
    return [Learning(digest, labels, as_utc(at)) for digest, labels, at in sql.rows(query, question=question)]


@cached_read
def count_gold(sql: Sql, question: str) -> int:
    count: int = sql.value("SELECT count(*) FROM gold WHERE question = $question", question=question)
    return count


def _answered_by_all(sources: list[GradingTarget], values: Values) -> str:
    """Return a query for the traces that every source answered, each with whether any of its answers was picked."""
    own = " OR ".join(
        f"(version = {one.versions[0].id:d} AND model IS NOT DISTINCT FROM {values.bind(one.model)}::TEXT)"
        for one in sources
    )
    return f"""
        SELECT trace, min(trace_place) AS place, bool_or(is_picked) AS is_picked FROM results r
        WHERE ({own}) AND {ANSWERED} GROUP BY trace HAVING count(DISTINCT version) = {len(sources):d}
    """


@reads
def count_answered_by_all(sql: Sql, sources: list[GradingTarget]) -> int:
    values = Values()
    count: int = sql.value(f"SELECT count(*) FROM ({_answered_by_all(sources, values)})", **values)
    return count


@reads
def taught_traces(sql: Sql, sources: list[GradingTarget], most: int) -> dict[int, str]:
    """Return the gold label of each trace that every source answered. Past `most`, reviews come before imports."""
    values = Values(question=sources[0].question)
    return dict(
        sql.rows(
            f"""
            SELECT trace, name FROM ({_answered_by_all(sources, values)}) JOIN gold USING (trace)
            JOIN labels ON labels.id = label WHERE gold.question = $question
            ORDER BY trace NOT IN (SELECT trace FROM reviews), place, trace LIMIT {most:d}
            """,
            **values,
        )
    )


@reads
def traces_to_answer(
    sql: Sql, sources: list[GradingTarget], part: FrozenScope | None, most: int
) -> dict[int, bool]:
    """Return the traces that every source answered, and whether each was picked.

    With `part`, only the first `most` of that scope's random order, which are a random draw from it.
    """
    if part is None:
        values = Values()
        return dict(
            sql.rows(
                f"SELECT trace, is_picked FROM ({_answered_by_all(sources, values)}) ORDER BY ALL", **values
            )
        )
    units = Units(sql, sources[0], part)
    return dict(
        sql.rows(
            f"""
            SELECT trace, is_picked FROM ({units.all}) JOIN ({_answered_by_all(sources, units.values)}) USING (trace)
            WHERE rank >= {exact(part.after)} ORDER BY rank LIMIT {most:d}
            """,
            **units.values,
        )
    )


@reads
def answered_traces(sql: Sql, version: Version, keys: list[int]) -> set[int]:
    return set(
        sql.column(
            f"SELECT trace FROM results r WHERE version = {version.id:d} AND {ANSWERED} AND {key_list('trace', keys)}"
        )
    )


@reads
def cached_vectors(sql: Sql, evidence: str, keys: list[int]) -> Frame:
    """Return `trace` and `vector` for those of these traces whose text has not changed since it was read."""
    return sql.table(
        f"""
        SELECT trace, vector FROM trace_vectors v JOIN traces t ON t.key = trace AND t.text_hash = v.text_hash
        WHERE evidence = $evidence AND {key_list("trace", keys)}
        """,
        evidence=evidence,
    )


@writes
def cache_vectors(sql: Sql, evidence: str, vectors: dict[int, str]) -> None:
    """Store vectors, each given in hexadecimal."""
    sql.run(
        f"DELETE FROM trace_vectors WHERE evidence = $evidence AND {key_list('trace', list(vectors))}",
        evidence=evidence,
    )
    with sql.using(fresh=pa.table({"trace": list(vectors), "vector": list(vectors.values())})):
        sql.run(
            """
            INSERT INTO trace_vectors SELECT trace, text_hash, $evidence, unhex(vector)
            FROM fresh JOIN traces ON key = trace WHERE text_hash IS NOT NULL
            """,
            evidence=evidence,
        )


@cached_read
def count_changes(sql: Sql, learned: Version, most: int) -> list[dict[str, Any]]:
    """Count the changes that a learned version makes to its source's answers, those that reviewers bear out first."""
    return sql.records(
        f"""
        SELECT said, today.name AS becomes, count(*) AS changed, count(gold.label) AS labelled,
               count(*) FILTER (gold.label = current_id) AS "right",
               coalesce((list(t.id ORDER BY r.trace) FILTER (gold.label = current_id))[:5], []) AS traces
        FROM (
            SELECT trace, choice, details ->> '{SOURCE_CHOICE}' AS said FROM results r
            WHERE version = {learned.id:d} AND trial = 0 AND {ANSWERED}
        ) r
        JOIN current_labels today ON today.id = r.choice JOIN traces t ON t.key = r.trace
        LEFT JOIN gold ON gold.trace = r.trace AND gold.question = $question
        WHERE said NOT IN (SELECT name FROM labels WHERE coalesce(merged_into, id) = current_id)
        GROUP BY ALL HAVING 2 * "right" > labelled ORDER BY 2 * "right" - labelled DESC, changed DESC, said, becomes
        LIMIT {most:d}
        """,
        question=learned.question,
    )
