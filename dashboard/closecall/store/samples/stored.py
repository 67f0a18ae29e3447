"""The samples themselves, and a user's word about an edit."""

import json

from closecall.model.base import UtcTime, now
from closecall.model.classifiers import Version
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.samples import Plan, StoredSample
from closecall.store.classifiers.catalog import list_versions
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.samples.order import Values, exact, inside, with_ranks


@writes
def add_sample(sql: Sql, plan: Plan, versions: list[int], watch: int | None = None) -> StoredSample:
    sample = sql.value(
        """
        INSERT INTO samples (question, version, other_version, watch, plan, created_at)
        VALUES ($question, ($versions::INTEGER[])[1], ($versions::INTEGER[])[2], $watch, $plan, $now) RETURNING id
        """,
        question=plan.question,
        versions=versions,
        watch=watch,
        plan=plan.model_dump_json(exclude_defaults=True),
        now=now(),
    )
    return find_sample(sql, sample)


@writes
def add_periods(sql: Sql, watch: int, after: int | None, plans: list[Plan], version: int) -> None:
    """Add a watch's new samples, unless another process has added one since the sample `after`."""
    if sql.value("SELECT max(id) FROM samples WHERE watch = $watch", watch=watch) == after:
        for plan in plans:
            add_sample(sql, plan, [version], watch)


@cached_read
def list_samples(sql: Sql, questions: list[str] | None = None) -> list[StoredSample]:
    """Return the samples on these questions, oldest first."""
    # A draw whose labels still wait for a question serves any.
    asked = "true" if questions is None else "(list_contains($questions::TEXT[], question) OR question = '')"
    return _samples(sql, asked, questions=questions)


@reads
def find_sample(sql: Sql, sample_id: int) -> StoredSample:
    for sample in _samples(sql, "samples.id = $id::HUGEINT", id=min(sample_id, 2**63)):
        return sample
    raise NotFoundError(f"There is no sample {sample_id}.", Remedy("To list them", command="samples"))


@writes
def mark_closed(sql: Sql, sample_id: int) -> None:
    """Close a sample, or a watch together with its periods."""
    sql.run(
        "UPDATE samples SET closed_at = $now WHERE $id IN (id, watch) AND closed_at IS NULL",
        id=sample_id,
        now=now(),
    )


def held_by(sql: Sql, sample_id: int, question: str, keys: list[int]) -> set[int]:
    """Return those of these traces that a sample, or a watch's periods, could have asked for."""
    held: set[int] = set()
    for sample in reversed(_samples(sql, "$id IN (samples.id, watch)", id=sample_id)):
        if sample.kind != "watch" and sample.question == question and not held.issuperset(keys):
            values, bounds = Values(), sample.bounds.but(stored_after=None)
            rows = f"FROM trace_copies r WHERE {key_list('trace', keys)} AND {inside(bounds, None, values)}"
            held.update(
                sql.column(
                    f"SELECT trace FROM ({with_ranks(rows, bounds)}) WHERE rank < {exact(sample.end_rank)}",
                    **values,
                )
            )
    return held


def _samples(sql: Sql, condition: str, **values: object) -> list[StoredSample]:
    rows = sql.records(
        f"""
        WITH refs AS (SELECT id, classifier || '@' || number AS ref FROM versions)
        SELECT samples.id, plan, watch, closed_at, created_at, own.ref AS classifier, other.ref AS other
        FROM samples LEFT JOIN refs own ON own.id = version LEFT JOIN refs other ON other.id = other_version
        WHERE {condition} ORDER BY samples.id
        """,
        **values,
    )
    return [StoredSample(**json.loads(row.pop("plan")), **row) for row in rows]


@cached_read
def edited_at(sql: Sql, version: Version) -> UtcTime | None:
    """Return when a version's wording replaced another, unless the user has said that no label shaped it.

    A new key is an edit if another classifier already asked its question in other words.
    """
    if version.definition is None or version.is_trained:
        return None
    vouched, every = sql.column("SELECT version FROM unfitted_versions"), list_versions(sql)
    if stages := {*(stage.ref for stage in version.definition.stages), *version.definition.corrects}:
        edits = [edited_at(sql, one) for one in every if one.ref in stages and version.id not in vouched]
        return max(filter(None, edits), default=None)
    earliest = version
    for earlier in reversed(
        [one for one in every if one.key == version.key and one.number <= version.number]
    ):
        if earlier.definition and _wording(earlier) != _wording(version):
            return earliest.created_at
        if earlier.id in vouched:
            return None
        earliest = earlier
    others = [
        one
        for one in every
        if one.question == version.question
        and one.id < earliest.id
        and one.definition
        and not one.outline.is_composite
    ]
    # A built-in classifier copies the wording of its source, and chooses for itself what to read.
    compared = slice(-1 if version.definition.engine == "local" else None)
    for source in (one for one in others if _wording(one)[compared] == _wording(version)[compared]):
        return None if source.is_trained else edited_at(sql, source)
    return earliest.created_at if others else None


def _wording(version: Version) -> tuple[object, ...]:
    """Return what could be fitted to labels. Another model, or another name for a label, could not."""
    asked = version.asked
    return (
        asked.prompt,
        list(asked.labels.values()),
        asked.function_name,
        asked.code_digest,
        asked.evidence_used,
    )


@writes
def record_unfitted(sql: Sql, version: int) -> None:
    sql.run("INSERT INTO unfitted_versions VALUES ($version, $now)", version=version, now=now())
