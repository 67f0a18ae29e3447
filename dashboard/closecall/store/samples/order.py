"""A frozen scope as SQL: which results are in it, and each one's rank in the random order."""

from typing import Any

from closecall.model.classifiers import OUT_OF_REACH, Version
from closecall.model.results import metadata_pointer
from closecall.model.samples import DatasetsAndBatches, FrozenScope
from closecall.store.engine.parts import LAST_KEY, STORED_BY, version_totals
from closecall.store.engine.sql import Sql

ANSWERED = "r.choice IS NOT NULL AND r.outcome NOT IN ('error', 'skipped')"
# A version that was trained before format 12 never learned from this third of all texts.
HELD_OUT = "text_hash % 3 = 0"


class Values(dict[str, Any]):
    """A query's parameters."""

    def bind(self, value: Any, role: str = "bound") -> str:
        self[name := f"{role}_{len(self)}"] = value
        return f"${name}"


def exact(number: float) -> str:
    """Write a number as a DOUBLE, since SQL would read it bare as a decimal."""
    return f"'{float(number)!r}'::DOUBLE"


def inside(bounds: FrozenScope, version: Version | None, values: Values) -> str:
    """Return the condition that `r`, a result of this version or a trace, lies in the scope."""
    conditions = ["true"]
    for scope in bounds.filters:
        given = {"trace_dataset =": scope.dataset, "trace_time >=": scope.since, "trace_time <": scope.until}
        conditions += [f"r.{test} {values.bind(value)}" for test, value in given.items() if value is not None]
        for key, value in scope.metadata.items():
            matches = f"(metadata ->> {values.bind(metadata_pointer(key))}::TEXT) = {values.bind(value)}"
            conditions.append(f"r.trace IN (SELECT key FROM traces WHERE {matches})")
    if bounds.first_key is not None:
        conditions.append(f"r.trace >= {bounds.first_key:d}")
    if bounds.last_key is not None:
        conditions.append(f"r.trace <= {values.bind(bounds.last_key, LAST_KEY)}")
    if version and version.id in bounds.stored_by:
        conditions.append(f"r.created_at <= {values.bind(bounds.stored_by[version.id], STORED_BY)}")
    if bounds.stored_after:
        conditions.append(f"r.created_at > {values.bind(bounds.stored_after)}")
    if bounds.only:
        conditions.append(_among(bounds.only, values))
    if bounds.without:
        conditions.append(f"NOT {_among(bounds.without, values)}")
    for other in bounds.asked_of:
        asked = f"SELECT trace FROM results WHERE version = {other:d} AND NOT is_picked"
        if other in bounds.stored_by:
            asked += f" AND created_at <= {values.bind(bounds.stored_by[other], STORED_BY)}"
        conditions.append(f"(r.trace IN ({asked}) OR {other:d} NOT IN (SELECT id FROM versions))")
    if bounds.pool is not None:
        conditions.append(f"r.trace IN (SELECT trace FROM draw_traces WHERE sample = {bounds.pool:d})")
    return " AND ".join(conditions)


def _among(parts: DatasetsAndBatches, values: Values) -> str:
    batches = values.bind([moment.replace(tzinfo=None) for moment in parts.batches])
    return f"""(list_contains({values.bind(parts.datasets)}::TEXT[], r.trace_dataset)
                OR r.trace_added IN (SELECT unnest({batches}::TIMESTAMP[])))"""


def unlearned(version: Version, values: Values) -> str:
    """Return the condition that a trained version may be graded on `r`.

    People train on mistakes, so what they left of the other two thirds is too easy.
    """
    if not version.is_trained:
        return "true"
    return f"""r.trace IN (
        SELECT key FROM traces ANTI JOIN (FROM learned_texts WHERE version = {version.id:d}) USING (text_hash)
        WHERE {HELD_OUT} OR added_at > {values.bind(version.created_at)}
    )"""


def has_trials(sql: Sql, version_id: int) -> bool:
    totals = version_totals(sql).get(version_id)
    return totals is not None and totals.has_trials


def answers(sql: Sql, version: Version, model: str | None, bounds: FrozenScope, values: Values) -> str:
    """Return a query for the results that are graded: of repeated trials, the first that gave a label."""
    rows = f"""FROM results r WHERE r.version = {version.id:d} AND {ANSWERED} AND {inside(bounds, version, values)}
               AND r.model IS NOT DISTINCT FROM {values.bind(model)}::TEXT AND {unlearned(version, values)}
               AND NOT r.is_picked"""
    if has_trials(sql, version.id):
        return f"{rows} AND (trace, trial) IN (SELECT trace, min(trial) {rows} GROUP BY trace)"
    return rows


def with_ranks(rows: str, bounds: FrozenScope) -> str:
    """Add a `rank` from 0 to 1 to the query `rows`. The key separates traces that share an id."""
    rank, joins = "(trace_place + (trace % 1048576) / 1048576) / 4294967296", ""
    for number, (sample, share) in enumerate(bounds.draws):
        # The drawn go to the front of their pool and the rest behind, so each part of it stays evenly spread.
        drawn, front, back = f"draw_{number}.drawn", exact(share), exact(1 - share)
        rank = (
            f"if(NOT {drawn}, {front}, 0) + ({rank}) * coalesce(CASE {drawn} WHEN true THEN {front} WHEN "
            f"false THEN {back} END, 1)"
        )
        joins += f" LEFT JOIN (FROM draw_traces WHERE sample = {sample:d}) draw_{number} USING (trace)"
    return f"SELECT r.*, {rank} AS rank FROM ({rows}) r {joins}"


def floor_of(version: Version) -> str:
    """Return an expression for the floor that result `r` must meet, which may depend on its label."""
    floor = version.classifier.floor
    assert floor
    if not floor.by_label:
        return exact(floor.value)
    cases = " ".join(
        f"WHEN {label:d} THEN {exact(floor.at(name))}" for label, name in floor.label_ids.items()
    )
    return f"CASE r.choice {cases} ELSE {exact(OUT_OF_REACH)} END"
