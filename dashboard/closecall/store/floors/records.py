"""Floors as records, with the labels behind their proofs, their stored statuses and their breaks."""

import json
from typing import Any, NamedTuple

import pyarrow as pa

from closecall.model.base import UtcTime, now
from closecall.model.classifiers import Floor, Version
from closecall.model.floors import Assessment, FoundBreak, LabelCounts
from closecall.model.results import TraceFilter
from closecall.model.samples import FrozenScope, GradingTarget, ScopePrefix
from closecall.store.classifiers.catalog import (
    find_classifier,
    floor_history,
    insert_floor,
    list_classifiers,
    list_versions,
    set_status,
)
from closecall.store.data.traces import key_list
from closecall.store.engine.parts import counts_by, in_parts
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.runs.work import LIVE_RUN
from closecall.store.samples.order import exact
from closecall.store.samples.units import Units
from closecall.store.selection import trace_conditions

_STATE = "CASE WHEN gold IS NULL THEN 'missing' WHEN u.choice <> gold THEN 'wrong' ELSE 'right' END"


class ProofPart(NamedTuple):
    """The labelled prefix behind one floor, or behind one label's floor."""

    choice: int | None
    floor_percent: int
    end_rank: float


class LabelledDataset(NamedTuple):
    name: str
    last_key: int  # Of its latest trace that has both an accepted answer and a label.


@reads
def floor_grading(sql: Sql, floor: Floor) -> GradingTarget | None:
    """Return the answers that a floor is about, or None if its version, or the one it agrees with, is gone."""
    versions = {version.ref: version for version in list_versions(sql)}
    version, referee = versions.get(floor.ref), versions.get(floor.agrees_with or "")
    if version is None or (floor.agrees_with and referee is None):
        return None
    under_floor = version.but(classifier=version.classifier.but(floor=floor))
    return GradingTarget(question=version.question, version=under_floor, model=floor.model, referee=referee)


@writes
def add_floor(
    sql: Sql, floor: Floor, proof: list[ProofPart], assessment: Assessment, breaks: list[FoundBreak]
) -> None:
    """Put a floor in force together with its status, so that no caller sees the one without the other."""
    stored = floor.but(id=insert_floor(sql, floor))
    _record_proof(sql, stored, proof)
    save_assessment(sql, stored, assessment, breaks)


@writes
def complete_old_floor(sql: Sql, floor: Floor, proof: list[ProofPart]) -> None:
    """Give a floor from an earlier database format the proof that a new record starts with."""
    sql.run("UPDATE floors SET evidence = $text WHERE id = $id", id=floor.id, text=json.dumps(floor.evidence))
    sql.run("DELETE FROM proof_labels WHERE floor = $id", id=floor.id)
    _record_proof(sql, floor, proof)


def _record_proof(sql: Sql, floor: Floor, proof: list[ProofPart]) -> None:
    if not proof or not (units := _proof_units(sql, floor)):
        return
    behind = " OR ".join(
        f"({'true' if choice is None else f'choice = {choice:d}'} AND floor_percent >= {percent:d} "
        f"AND rank < {exact(end_rank)})"
        for choice, percent, end_rank in proof
    )
    sql.run(
        f"""
        INSERT INTO proof_labels
        SELECT {floor.id:d}, trace, rank, choice, created_at, is_first, coalesce(picked, false), {_STATE}, NULL
        FROM (
            SELECT *, text_hash IS NULL OR rank = min(rank) OVER (PARTITION BY text_hash) AS is_first
            FROM ({units.labelled}) JOIN (SELECT key, text_hash FROM traces) ON key = trace
            WHERE rank >= {exact(units.bounds.after)} AND ({behind})
        ) u
        """,
        **units.values,
    )


def _proof_units(sql: Sql, floor: Floor) -> Units | None:
    grading = floor_grading(sql, floor)
    if grading is None or "proof" not in floor.evidence:
        return None
    return Units(sql, grading, ScopePrefix(**floor.evidence["proof"]).bounds)


def _states_now(floor: Floor, units: Units) -> str:
    """Return a query for each label of a proof with its `state` today. One since called hand-picked is missing."""
    return f"""
        SELECT p.*, coalesce(final_state, if(picked AND NOT was_picked, 'missing', {_STATE})) AS state
        FROM (FROM proof_labels WHERE floor = {floor.first_id:d}) p
        LEFT JOIN ({units.labelled}) u ON u.trace = trace_key AND u.created_at = answered_at
    """


@reads
def proof_states(sql: Sql, floor: Floor) -> Frame | None:
    """Return a proof's labels in rank order: `choice`, `is_first`, `first_state` and today's `state`."""
    units = _proof_units(sql, floor)
    return units and sql.table(
        f"SELECT choice, is_first, first_state, state FROM ({_states_now(floor, units)}) ORDER BY rank",
        **units.values,
    )


def keep_proofs_of_doomed_traces(sql: Sql) -> None:
    """Fix the state of the proofs' labels on the traces in the table `doomed`, which are about to be deleted."""
    losing = set(sql.column("SELECT floor FROM proof_labels WHERE trace_key IN (FROM doomed)"))
    for classifier in list_classifiers(sql) if losing else []:
        for floor in floor_history(sql, classifier.key):
            if floor.id in losing and (units := _proof_units(sql, floor)):
                sql.run(
                    f"""
                    UPDATE proof_labels SET final_state = today.state FROM ({_states_now(floor, units)}) today
                    WHERE proof_labels.floor = {floor.id:d} AND proof_labels.trace_key = today.trace_key
                      AND today.trace_key IN (FROM doomed)
                    """,
                    **units.values,
                )


@cached_read
def labelled_datasets(
    sql: Sql, grading: GradingTarget, floor_percent: int
) -> tuple[list[LabelledDataset], str]:
    """Return the datasets with labels on accepted answers, and a digest of all that a floor's status rests on.

    New traffic leaves the digest as it was, and so does a label on an answer that the floor does not accept.
    """
    units = Units(sql, grading, FrozenScope())
    digests = f"""
        SELECT trace_dataset, max(trace) AS last_key,
               bit_xor(hash(trace, choice, gold, picked, created_at)) AS digest
        FROM ({units.labelled}) WHERE floor_percent >= {floor_percent:d} GROUP BY ALL
    """
    rows = sql.rows(
        f"""
        SELECT trace_dataset, max(last_key), bit_xor(digest) FROM {in_parts(sql, digests, **units.values)}
        GROUP BY ALL ORDER BY ALL
        """,
        **units.values,
    )
    others = sql.rows(
        """
        SELECT (SELECT bit_xor(hash(id, closed_at)) FROM samples), (SELECT count(*) FROM agreement_checks),
               (SELECT count(*) FROM deleted_keys), (SELECT count(undone_at) FROM imports)
        """
    )
    return [LabelledDataset(name, key) for name, key, _ in rows], repr([rows, others])


@cached_read
def stored_assessment(sql: Sql, floor_id: int) -> Assessment | None:
    text = sql.value("SELECT assessment FROM floor_assessments WHERE floor = $id", id=floor_id)
    return Assessment.model_validate_json(text) if text else None


@writes
def save_assessment(sql: Sql, floor: Floor, assessment: Assessment, breaks: list[FoundBreak]) -> None:
    """Store a floor's status, and those of these breaks that no other process has stored meanwhile."""
    stored = next((one for one in floor_history(sql, floor.classifier) if one.id == floor.id), None)
    if stored is None:
        return
    sql.run("DELETE FROM floor_assessments WHERE floor = $id", id=floor.id)
    sql.run(
        "INSERT INTO floor_assessments VALUES ($id, $text)", id=floor.id, text=assessment.model_dump_json()
    )
    if stored.own_status != assessment.status:
        set_status(sql, floor.id, assessment.status)
    for found in breaks:
        if not any(one.stops(found.label, found.dataset) for one in stored.breaks):
            _add_break(sql, floor, found)


def _add_break(sql: Sql, floor: Floor, found: FoundBreak) -> None:
    behind = pa.table({"trace": found.traces, "wrong": found.is_wrong})
    with sql.using(behind=behind):
        sql.run(
            """
            INSERT INTO floor_breaks (floor, question, label, details, labels, created_at)
            SELECT $floor, $question, $label::INTEGER, $details, list(given), $now FROM (
                SELECT trace::BIGINT AS trace, wrong::BOOLEAN AS wrong, max(import_id) AS import_id,
                       coalesce(bool_and(picked), false) AS picked
                FROM behind LEFT JOIN (
                    SELECT trace, import_id, picked FROM imported_labels WHERE question = $question AND NOT superseded
                    UNION ALL SELECT trace, import_id, picked FROM reviews WHERE question = $question AND blind
                ) USING (trace) GROUP BY ALL
            ) given
            """,
            floor=floor.id,
            question=find_classifier(sql, floor.classifier).question,
            label=next((label for label, name in floor.label_ids.items() if name == found.label), None),
            details=found.model_dump_json(exclude={"id", "label", "traces", "is_wrong", "created_at"}),
            now=now(),
        )


class WeakenedBreak(NamedTuple):
    id: int
    target: float
    rest: LabelCounts  # What its labels showed, without those that were taken back.


@cached_read
def weakened_breaks(sql: Sql) -> list[WeakenedBreak]:
    """Return the breaks that have lost labels as a whole.

    Their import was undone or called not random, or their reviewer was set aside.
    """
    if not sql.rows("SELECT 1 FROM floor_breaks WHERE withdrawn_at IS NULL LIMIT 1"):
        return []
    rows = sql.rows(
        """
        WITH behind AS (
            SELECT id, question, (details ->> 'target')::DOUBLE AS target, (details ->> 'draw')::INTEGER AS draw,
                   unnest(labels, recursive := true)
            FROM floor_breaks WHERE withdrawn_at IS NULL
        )
        SELECT id, target, count(*) FILTER (NOT is_taken_back), count(*) FILTER (wrong AND NOT is_taken_back)
        FROM (
            SELECT id, target, wrong, coalesce(
                (today.trace IS NULL AND import_id IN (SELECT id FROM imports WHERE undone_at IS NOT NULL))
                OR (today.picked AND NOT behind.picked)
                OR (today.trace IS NOT NULL AND draw IS NOT NULL AND draw NOT IN (SELECT id FROM samples))
                OR (aside IS NOT NULL AND NOT list_contains(aside, coalesce(today.label, -1))), false
            ) AS is_taken_back
            FROM behind LEFT JOIN blind_labels today USING (trace, question) LEFT JOIN (
                SELECT trace, given.question, list(current_id) AS aside
                FROM given_reviews given JOIN current_labels ON current_labels.id = label
                WHERE blind AND lower(reviewer) IN (FROM reviewers_aside) GROUP BY ALL
            ) USING (trace, question)
        ) GROUP BY id, target HAVING bool_or(is_taken_back)
        """
    )
    return [WeakenedBreak(found, target, LabelCounts(*rest)) for found, target, *rest in rows]


@writes
def withdraw_breaks(sql: Sql, ids: list[int]) -> None:
    sql.run(f"UPDATE floor_breaks SET withdrawn_at = $now WHERE {key_list('id', ids)}", now=now())


class BreakStart(NamedTuple):
    id: int
    floor: int
    since: UtcTime | None
    first_key: int | None


@cached_read
def full_breaks(sql: Sql, question: str) -> list[BreakStart]:
    """Return the breaks on this question that stopped everything, whether or not their floors are still in force."""
    rows = sql.rows(
        """
        SELECT id, floor, (details ->> 'since')::TIMESTAMP, (details ->> 'first_key')::BIGINT FROM floor_breaks
        WHERE question = $question AND withdrawn_at IS NULL AND label IS NULL AND (details ->> 'dataset') IS NULL
        ORDER BY id
        """,
        question=question,
    )
    return [BreakStart(*row) for row in rows]


@cached_read
def first_key_in(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> int | None:
    units = Units(sql, grading, bounds)
    firsts = in_parts(sql, f"SELECT min(trace) AS trace FROM ({units.all})", **units.values)
    key: int | None = sql.value(f"SELECT min(trace) FROM {firsts}", **units.values)
    return key


@cached_read
def datasets_in_use(sql: Sql, version: Version) -> set[str]:
    """Return the datasets in which `decide` or live classification has used this classifier."""
    ids = key_list("version", [one.id for one in list_versions(sql, version.key)])
    live = counts_by(sql, "trace_dataset", f"FROM results WHERE run = {LIVE_RUN:d} AND {ids}")
    decided = sql.column("SELECT DISTINCT dataset FROM decisions WHERE classifier = $key", key=version.key)
    return {*decided, *(dataset for dataset, _ in live)}


@cached_read
def newest_trace_time(sql: Sql, version: Version) -> UtcTime | None:
    latest = in_parts(sql, f"SELECT max(trace_time) AS latest FROM results WHERE version = {version.id:d}")
    moment: UtcTime | None = sql.value(f"SELECT max(latest) FROM {latest}")
    return moment


@writes
def add_agreement_check(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> None:
    """Keep the scope on which a referee was asked, so that its answers there go on counting as a sample."""
    if bounds not in agreement_checks(sql, grading):
        sql.run(
            "INSERT INTO agreement_checks VALUES ($version, $referee, $bounds)",
            bounds=bounds.model_dump_json(exclude_defaults=True),
            **_pair_ids(grading),
        )


@cached_read
def agreement_checks(sql: Sql, grading: GradingTarget) -> list[FrozenScope]:
    texts = sql.column(
        "SELECT bounds FROM agreement_checks WHERE version = $version AND referee = $referee ORDER BY rowid",
        **_pair_ids(grading),
    )
    return [FrozenScope.model_validate_json(text) for text in texts]


def _pair_ids(grading: GradingTarget) -> dict[str, Any]:
    return {"version": grading.versions[0].id, "referee": grading.referee and grading.referee.id}


@cached_read
def last_key_at(sql: Sql, moment: UtcTime) -> int:
    key: int = sql.value("SELECT coalesce(max(key), 0) FROM traces WHERE added_at <= $moment", moment=moment)
    return key


@reads
def loses_every_result(sql: Sql, version: Version, going: TraceFilter | int) -> bool:
    """Whether an imported version would be left empty, and so removed, without these traces or this import."""
    if version.definition or not version.results:
        return False
    if isinstance(going, int):
        staying, values = "import_id IS DISTINCT FROM $going", dict[str, Any](going=going)
    else:
        conditions, values = trace_conditions(sql, going)
        staying = f"trace NOT IN (SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'false'})"
    return not sql.rows(
        f"SELECT 1 FROM results WHERE version = {version.id:d} AND {staying} LIMIT 1", **values
    )


@reads
def rests_on_import(sql: Sql, floor: Floor, import_id: int) -> bool:
    """Whether an import brought answers or labels that are behind a floor's proof, or behind a break of it."""
    query = """
        SELECT 1 FROM (
            SELECT trace FROM imported_labels WHERE import_id = $import_id AND question = $question
            UNION ALL SELECT trace FROM reviews WHERE import_id = $import_id AND question = $question
            UNION ALL SELECT trace FROM results WHERE import_id = $import_id
                AND version IN (SELECT id FROM versions WHERE classifier = $key AND number = $number)
        ) WHERE trace IN (
            SELECT trace_key FROM proof_labels WHERE floor = $proof
            UNION ALL SELECT unnest(labels).trace FROM floor_breaks WHERE floor = $id AND withdrawn_at IS NULL
        ) LIMIT 1
    """
    question = find_classifier(sql, floor.classifier).question
    names = {"key": floor.classifier, "number": floor.version, "proof": floor.first_id, "id": floor.id}
    return bool(sql.rows(query, import_id=import_id, question=question, **names))
