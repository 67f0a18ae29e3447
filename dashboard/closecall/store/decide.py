"""One trace and its answers, stored with as few statements as can be: a caller in production is waiting."""

from typing import Any

from closecall.model.base import Model, now
from closecall.model.classifiers import Version
from closecall.model.definitions import NOUL_LABELS
from closecall.model.errors import InputError
from closecall.model.imports import trace_row
from closecall.model.limits import MAX_LABELS
from closecall.model.results import Answer
from closecall.model.runs import Call
from closecall.model.traces import Trace
from closecall.store.classifiers.catalog import list_versions
from closecall.store.classifiers.labels import label_ids
from closecall.store.engine.parts import last_key
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.loading.load import find_or_add_version
from closecall.store.results.stored import Answered, add_answers, result_row
from closecall.store.runs.journal import add_calls

# By its place first, since numbers are quicker to scan than ids.
_KEY = "SELECT key FROM traces WHERE place = place_of($id) AND id = $id AND dataset = $dataset"


class Presence(Model):
    data_version: str  # It stays the same while nothing but plain traffic is stored.
    key: int | None = None  # Of the trace, if it is there.


@reads
def look_up(sql: Sql, dataset: str, trace_id: str | None) -> Presence:
    key = sql.value(_KEY, id=trace_id, dataset=dataset) if trace_id else None
    return Presence(data_version=sql.data_version, key=key)


@writes
def version_taking(sql: Sql, version: Version, model: str | None, labels: list[str]) -> Version:
    """As for an import: each model is a version, whose list of labels only grows."""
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
    sql.run("UPDATE versions SET label_ids = $order WHERE id = $id", id=found, order=order)
    return next(one for one in list_versions(sql, version.key) if one.id == found)


@writes
def add_decided(
    sql: Sql,
    trace: Trace,
    answers: list[tuple[Version, Answer]],
    calls: list[Call],
    before: Presence,
    is_usual: bool,
) -> None:
    """`is_usual`: the answers are from the versions and models that answered last, so no floor's status moves."""
    add_calls(sql, calls)
    key = last_key(sql) + 1
    with sql.touching([key]):
        copied = None if before.key else _insert_trace(sql, trace, key)
        if copied and sql.data_version == before.data_version:
            for version, answer in answers:
                row = result_row(version, Answered(key, answer)) | copied
                _insert(sql, "results", row | {"version": version.id, "created_at": copied["trace_added"]})
            sql.is_only_traffic = is_usual
            return
    # Without a key, the same request came twice at once, and the other is stored.
    if stored := key if copied else before.key:
        for version, answer in answers:
            if sql.value("SELECT count(*) FROM versions WHERE id = $id", id=version.id):
                add_answers(sql, version, [Answered(stored, answer)])


def _insert_trace(sql: Sql, trace: Trace, key: int) -> dict[str, Any] | None:
    """Returns what each result copies from it, unless it was there already."""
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
    for (place,) in _insert(sql, "traces", row, worked_out, f"WHERE NOT EXISTS ({_KEY}) RETURNING place"):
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
