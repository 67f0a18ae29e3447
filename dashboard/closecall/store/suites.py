"""Storing what a check of a suite found, so that the dashboard can show it."""

import hashlib

import pyarrow as pa

from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.connections import Answerer
from closecall.model.definitions import Definition
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS
from closecall.model.suites import Judgement
from closecall.store.classifiers.answerers import bind
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.classifiers.definitions import publish_all
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.loading.load import load
from closecall.store.results.stored import Answered, add_answers
from closecall.store.selection import check_dataset


class Judged(Model):
    definition: int  # A place in the list of definitions.
    trace_id: str
    trial: int
    judgement: Judgement


@writes
def record_check(
    sql: Sql,
    traces: Spool,
    dataset: str,
    definitions: list[Definition],
    answerers: list[Answerer | None],
    judged: list[Judged],
) -> None:
    """Store a check's traces and answers. Each result keeps its own case's floor, not its classifier's."""
    with Spool(RESULT_ROWS) as no_results, Spool(LABEL_ROWS) as no_labels:
        load(sql, traces, no_results, no_labels)
    keys = dict(
        sql.rows(
            "SELECT id, key FROM traces WHERE dataset = $dataset AND id IN (SELECT unnest($ids::TEXT[]))",
            dataset=dataset,
            ids=[one.trace_id for one in judged],
        )
    )
    for place in sorted({one.definition for one in judged}):
        version = _publish(sql, definitions[place])
        if answerer := answerers[place]:
            version = bind(sql, version, answerer)
        own = [(keys[one.trace_id], one.trial, one.judgement) for one in judged if one.definition == place]
        add_answers(sql, version, [Answered(key, one.answer, trial, one.expected) for key, trial, one in own])
        graded = [
            {"trace": key, "trial": trial, "floor": one.min_confidence, "outcome": one.outcome}
            for key, trial, one in own
        ]
        with sql.using(graded=pa.Table.from_pylist(graded)):
            sql.run(
                """
                UPDATE results SET min_confidence = graded.floor, outcome = graded.outcome FROM graded
                WHERE version = $version AND results.trace = graded.trace AND results.trial = graded.trial
                """,
                version=version.id,
            )


def _publish(sql: Sql, definition: Definition) -> Version:
    """Publish a suite's classifier, under a new key if its kind or question differs from the stored one's."""
    for taken in list_classifiers(sql):
        if taken.key == definition.key and (taken.kind, taken.question) != (
            definition.kind,
            definition.question_key,
        ):
            digest = hashlib.sha256(f"{definition.kind} {definition.question_key}".encode()).hexdigest()[:6]
            definition = definition.model_copy(update={"key": f"{definition.key}_{digest}"})
    return publish_all(sql, [definition])[0][1]


@reads
def labelled_traces(sql: Sql, version: Version, dataset: str | None, wrong: bool) -> list[tuple[int, str]]:
    """Return trace keys with their gold labels: reviewed traces before imported labels, latest first."""
    if dataset is not None:
        check_dataset(sql, dataset)
    mistaken = f"""
        SELECT trace, current_id AS chosen FROM results JOIN current_labels ON id = choice
        WHERE version = {version.id:d}
    """
    return sql.rows(
        f"""
        SELECT trace, name FROM (FROM gold WHERE question = $question) gold JOIN labels ON labels.id = label
        SEMI JOIN (FROM traces WHERE has_text AND dataset = coalesce($dataset, dataset)) t ON t.key = trace
        {f"SEMI JOIN ({mistaken}) r ON r.trace = gold.trace AND chosen <> label" if wrong else ""}
        LEFT JOIN (
            SELECT trace, max(created_at) AS reviewed_at FROM kept_reviews WHERE question = $question GROUP BY ALL
        ) USING (trace)
        ORDER BY reviewed_at DESC NULLS LAST, trace DESC
        """,
        question=version.question,
        dataset=dataset,
    )
