"""One trace with its answers and its decision, stored with few statements: a caller in production is waiting."""

from typing import Any

from closecall.model.base import Model, UtcTime, now
from closecall.model.classifiers import Floor, Version, picked_keys
from closecall.model.decide import UNANSWERED, Decision
from closecall.model.definitions import NOUL_LABELS
from closecall.model.errors import InputError
from closecall.model.imports import trace_row
from closecall.model.limits import MAX_LABELS
from closecall.model.results import Answer
from closecall.model.runs import Call
from closecall.model.traces import StoredTrace, Trace
from closecall.store.classifiers.catalog import list_versions
from closecall.store.classifiers.labels import label_ids
from closecall.store.data.traces import get_traces
from closecall.store.engine.parts import last_key
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.loading.results import find_or_add_version
from closecall.store.results.stored import Answered, add_answers, result_row
from closecall.store.runs.journal import add_calls
from closecall.store.runs.work import correct_picked

# By its place first, since numbers are quicker to scan than ids.
_KEY = "SELECT key FROM traces WHERE place = place_of($id) AND id = $id AND dataset = $dataset"
_KEYED = ("traces", "deleted_keys")
_SETTINGS = (
    "classifiers",
    "versions",
    "labels",
    "failure_modes",
    "floors",
    "floor_statuses",
    "floor_breaks",
    "connections",
    "deployments",
)


class Presence(Model):
    """What is stored about a trace, and whether what `decide` knows of classifiers and floors still holds."""

    settings: str  # It changes when a classifier, a version, a floor, its status or a connection does.
    writes: str  # While this is unchanged so is `settings`, and this takes no query to tell.
    trace: StoredTrace | None = None
    free_key: tuple[str, int] | None = None  # For a new trace, its key while `_KEYED` have this data version.
    answered_by: list[int] = []  # The versions that have an answer to it, errors aside.
    decision: Decision | None = None


@cached_read
def _settings_digest(sql: Sql) -> str:
    digests = ", ".join(f"(SELECT sum(hash(stored)) FROM {table} stored)" for table in _SETTINGS)
    return repr(sql.rows(f"SELECT {digests}"))


@reads
def look_up(sql: Sql, dataset: str = "", trace_id: str | None = None, ref: str = "") -> Presence:
    present = Presence(settings=_settings_digest(sql), writes=sql.data_version(*_SETTINGS))
    if not trace_id:
        return present
    ((last, key),) = sql.rows(
        f"SELECT last_trace_key(), max(key) FROM ({_KEY})", id=trace_id, dataset=dataset
    )
    if key is None:
        return present.but(free_key=(sql.data_version(*_KEYED), last + 1))
    (trace,) = get_traces(sql, [key])
    ((versions, reply),) = sql.rows(
        f"""
        SELECT (SELECT list(version) FROM results WHERE trace = {trace.key:d} AND outcome <> 'error'),
               (SELECT first(reply) FROM decisions WHERE trace = {trace.key:d} AND asked_as = $ref)
        """,
        ref=ref,
    )
    decision = _with_persons_label(sql, trace.key, Decision.model_validate_json(reply)) if reply else None
    return present.but(trace=trace, answered_by=versions or [], decision=decision)


def _with_persons_label(sql: Sql, key: int, decision: Decision) -> Decision:
    # The views are slow to plan, and most traces have no label at all.
    if not sql.rows(
        f"FROM (SELECT trace FROM reviews UNION ALL SELECT trace FROM imported_labels) WHERE trace = {key:d} LIMIT 1"
    ):
        return decision
    for label, reviewer in sql.rows(
        f"""
        SELECT name, (
            SELECT arg_max(reviewer, created_at) FROM standing_reviews(false) given
            WHERE given.trace = {key:d} AND given.question = gold.question AND given.label = gold.label
        )
        FROM gold JOIN labels ON labels.id = gold.label
        WHERE trace = {key:d} AND gold.question = (SELECT question FROM classifiers WHERE key = $classifier)
        """,
        classifier=decision.classifier,
    ):
        return decision.but(final_label=label, decided_by=reviewer or "imported")
    return decision


@writes
def version_taking(sql: Sql, version: Version, model: str | None, labels: list[str]) -> Version:
    """Return the imported version for this model with these labels added, as an import would make it."""
    group = {"key": version.key, "kind": version.kind, "number": None, "model": model, "any_model": model}
    found, order = find_or_add_version(
        sql, group | ({"number": version.number} if model == version.model else {})
    )
    names = [
        *(NOUL_LABELS if version.kind == "noul" else version.labels if version.kind == "score" else ()),
        *labels,
    ]
    order = list(dict.fromkeys([*order, *label_ids(sql, version.question, names).values()]))
    if len(order) > MAX_LABELS:
        raise InputError(f"{version.key} would have more than {MAX_LABELS} labels.")
    sql.run(
        "UPDATE versions SET label_ids = $order WHERE id = $id AND label_ids <> $order", id=found, order=order
    )
    return next(one for one in list_versions(sql, version.key) if one.id == found)


@writes
def add_decided(
    sql: Sql,
    trace: Trace,
    ref: str,
    answers: list[tuple[Version, Answer]],
    calls: list[Call],
    decision: Decision,
    before: Presence,
) -> Decision | None:
    """Store a trace with its new answers, of which the classifier's own is last, and the decision on it.

    Return None, and store only the calls, if anything that the decision rests on has changed since `before`.
    """
    add_calls(sql, calls)
    if sql.data_version(*_SETTINGS) != before.writes and _settings_digest(sql) != before.settings:
        return None
    free_key = (
        before.free_key[1] if before.free_key and before.free_key[0] == sql.data_version(*_KEYED) else None
    )
    key = before.trace.key if before.trace else free_key or last_key(sql) + 1
    with sql.touching([key]):
        if before.trace:
            if not _replace_decision(sql, key, ref, answers):
                return None
        elif copied := _insert_trace(sql, trace, key, is_surely_new=key == free_key):
            for version, answer in answers:
                row = result_row(version, Answered(key, answer)) | copied
                _insert(sql, "results", row | {"version": version.id, "created_at": copied["trace_added"]})
        else:
            return None
        _mark_picked(sql, key, answers)
    sql.run(
        "INSERT INTO decisions VALUES ($key, $classifier, $ref, $dataset, $floor_id, $reason, $reply, $now)",
        **vars(decision),
        key=key,
        ref=ref,
        reply=decision.model_dump_json(),
        now=now(),
    )
    return _with_persons_label(sql, key, decision) if before.trace else decision


def _mark_picked(sql: Sql, key: int, answers: list[tuple[Version, Answer]]) -> None:
    """Mark the answers of a cascade's later stages, which hear only of what an earlier stage was unsure about."""
    later = picked_keys([version for version, _ in answers])
    for version, answer in answers:
        if version.key in later:
            sql.run(
                f"UPDATE results SET is_picked = true WHERE trace = {key:d} AND version = $id AND run IS NULL",
                id=version.id,
            )
            correct_picked(sql, version, [Answered(key, answer, is_picked=True)], None)


def _replace_decision(sql: Sql, key: int, ref: str, answers: list[tuple[Version, Answer]]) -> bool:
    """Make room for a decision on a stored trace. Return False if another call or a run has answered it meanwhile."""
    own = f"FROM decisions WHERE trace = {key:d} AND asked_as = $ref"
    if not sql.rows(f"SELECT 1 FROM traces WHERE key = {key:d}"):
        return False
    earlier = sql.column(f"SELECT reason {own}", ref=ref)
    if any(reason not in UNANSWERED for reason in earlier):
        return False
    stored = [add_answers(sql, version, [Answered(key, answer)]) for version, answer in answers]
    if stored and not stored[-1]:
        return False
    if earlier:
        sql.run(f"DELETE {own}", ref=ref)
    return True


@writes
def add_late_answers(
    sql: Sql, trace: Trace, answers: list[tuple[Version, Answer]], calls: list[Call]
) -> None:
    """Store answers that came after their call's timeout, so that a repeat does not pay for them again."""
    add_calls(sql, calls)
    if key := sql.value(_KEY, id=trace.id, dataset=trace.dataset):
        for version, answer in answers:
            if sql.value("SELECT count(*) FROM versions WHERE id = $id", id=version.id):
                add_answers(sql, version, [Answered(key, answer)])
        with sql.touching([key]):
            _mark_picked(sql, key, answers)


def _insert_trace(sql: Sql, trace: Trace, key: int, is_surely_new: bool) -> dict[str, Any] | None:
    """Insert a trace, and return what each result copies from it. Return None if it was there already."""
    counts = {
        "turns": bool(trace.input) + bool(trace.output),
        "tool_calls": 0,
        "tool_errors": 0,
        "messages": None,
    }
    row = counts | trace_row(0, trace) | {"key": key, "added_at": now(), "has_text": bool(trace.conversation)}
    del row["line"]
    worked_out = {
        "place": "place_of($id)",
        "text_hash": "text_hash_of($input::TEXT, $output::TEXT, $messages::TEXT)",
    }
    unless_stored = "" if is_surely_new else f"WHERE NOT EXISTS ({_KEY})"
    for (place,) in _insert(sql, "traces", row, worked_out, f"{unless_stored} RETURNING place"):
        return {
            "trace": key,
            "trace_dataset": trace.dataset,
            "trace_time": trace.timestamp or row["added_at"],
            "trace_is_timed": trace.timestamp is not None,
            "trace_place": place,
            "trace_added": row["added_at"],
        }
    return None


def _insert(
    sql: Sql, table: str, row: dict[str, Any], worked_out: dict[str, str] | None = None, also: str = ""
) -> list[tuple[Any, ...]]:
    values = {name: f"${name}" for name, value in row.items() if value is not None} | (worked_out or {})
    return sql.rows(
        f"INSERT INTO {table} ({', '.join(values)}) SELECT {', '.join(values.values())} {also}", **row
    )


@reads
def count_from_other_models(sql: Sql, floor: Floor, since: UtcTime) -> int:
    """Count the traces that went to review under this floor because another model had answered them."""
    count: int = sql.value(
        "SELECT count(*) FROM decisions WHERE floor = $id AND reason = 'other_model' AND asked_as = classifier "
        "AND created_at >= $since",
        id=floor.id,
        since=since,
    )
    return count


@reads
def count_decisions(sql: Sql, since: UtcTime) -> list[tuple[str, str, int]]:
    """Count the decisions since then by classifier and reason. One without a reason is "accepted"."""
    return sql.rows(
        "SELECT classifier, coalesce(reason, 'accepted'), count(*) FROM decisions "
        "WHERE created_at >= $since GROUP BY ALL",
        since=since,
    )
