"""Samples: drawing them, and how far their review has come."""

import json
from typing import Any

from closecall.model.base import now
from closecall.model.catalog import Version
from closecall.model.errors import ConflictError, InputError, NotFoundError
from closecall.model.samples import Sample
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.selection import check_dataset


@writes
def create_sample(
    sql: Sql,
    version: Version,
    trace_keys: list[int],
    population: int,
    dataset: str | None = None,
    other: Version | None = None,
    details: dict[str, Any] | None = None,
) -> Sample:
    """Store a draw. Members are reviewed in the order given, so pass them shuffled.

    With `other`, they were drawn from the two versions' disagreements, and are not representative.
    """
    members = list(dict.fromkeys(trace_keys))
    if not members:
        raise InputError("There are no traces to draw a sample from.")
    sample = sql.value(
        """
        INSERT INTO samples (question, dataset, version, other_version, size, population, round, details,
                             created_at)
        SELECT $question, $dataset, $version, $other, $size, $population, count(*) + 1, $details, $now
        FROM samples
        WHERE (version = $version AND other_version IS NOT DISTINCT FROM $other)
           OR (version = $other AND other_version = $version)
        RETURNING id
        """,
        question=version.question,
        dataset=dataset,
        version=version.id,
        other=other.id if other else None,
        size=len(members),
        population=population,
        details=json.dumps(details or {}),
        now=now(),
    )
    sql.run(
        "INSERT INTO sample_members SELECT $sample, generate_subscripts($members, 1), unnest($members)",
        sample=sample,
        members=members,
    )
    return find_sample(sql, sample)


@reads
def list_samples(sql: Sql, question: str) -> list[Sample]:
    """Oldest first. Deleted traces leave their samples, which could otherwise never be complete."""
    if not sql.rows("SELECT 1 FROM samples WHERE question = $question LIMIT 1", question=question):
        return []
    rows = sql.records(
        """
        WITH labelled AS (
            SELECT trace, true AS representative FROM representative_gold WHERE question = $question
            UNION ALL SELECT trace, false FROM blind_gold WHERE question = $question
        ),
        disputed AS (
            SELECT trace, true AS representative FROM reviewed_labels('representative')
            WHERE question = $question AND NOT agreed
            UNION ALL SELECT trace, false FROM reviewed_labels('blind') WHERE question = $question AND NOT agreed
        ),
        members AS (
            SELECT id, trace, other_version IS NULL AS representative
            FROM samples JOIN sample_members ON sample = id WHERE question = $question
        ),
        progress AS (
            SELECT id, count(*) AS members, count(labelled.trace) AS labelled, count(disputed.trace) AS conflicts
            FROM members LEFT JOIN labelled USING (trace, representative)
            LEFT JOIN disputed USING (trace, representative)
            GROUP BY id
        ),
        refs AS (SELECT id, classifier || '@' || number AS ref FROM versions)
        SELECT samples.* REPLACE (members AS size), labelled, conflicts,
               own.ref AS classifier, other.ref AS other
        FROM samples JOIN progress USING (id)
        JOIN refs own ON own.id = version LEFT JOIN refs other ON other.id = other_version
        WHERE other_version IS NULL OR other.ref IS NOT NULL
        ORDER BY samples.id
        """,
        question=question,
    )
    return [Sample(**row | {"details": json.loads(row["details"] or "{}")}) for row in rows]


@reads
def find_sample(sql: Sql, sample_id: int) -> Sample:
    for question in sql.column("SELECT question FROM samples WHERE id = $id", id=sample_id):
        for sample in list_samples(sql, question):
            if sample.id == sample_id:
                return sample
    raise NotFoundError(f"There is no sample {sample_id}. It may have been discarded; draw a new one.")


@reads
def pick_at_random(
    sql: Sql, version: Version, size: int, dataset: str | None, model: str | None
) -> tuple[list[int], int]:
    """Shuffled keys of the traces that this model answered and that lack a representative label, and their number."""
    if dataset is not None:
        check_dataset(sql, dataset)
    in_dataset = "" if dataset is None else "AND trace_dataset = $dataset"
    candidates = f"""(
        SELECT DISTINCT trace FROM results
        ANTI JOIN (FROM representative_gold WHERE question = $question) USING (trace)
        WHERE version = $version AND outcome != 'error' AND model IS NOT DISTINCT FROM $model::TEXT {in_dataset}
    )"""
    values = {"version": version.id, "question": version.question, "dataset": dataset, "model": model}
    keys = sql.column(f"FROM {candidates} ORDER BY random() LIMIT {size:d}", **values)
    return keys, sql.value(f"SELECT count(*) FROM {candidates}", **values)


@reads
def sample_is_untouched(sql: Sql, sample_id: int) -> bool:
    return not sql.value("SELECT count(*) FROM kept_reviews WHERE sample = $id", id=sample_id)


@writes
def discard_sample(sql: Sql, sample_id: int) -> None:
    """Only before its first label: dropping samples that look bad would bias the rest."""
    if not sample_is_untouched(sql, sample_id):
        raise ConflictError("Someone has labelled part of this sample, so it stays. Finish it instead.")
    sql.run("DELETE FROM sample_members WHERE sample = $id", id=sample_id)
    sql.run("DELETE FROM samples WHERE id = $id", id=sample_id)
