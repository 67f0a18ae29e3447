"""Flattens JSON into one row for each answer: envelopes, header records, metrics and raw responses."""

import fnmatch
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from closecall.importers.files.chunks import Record
from closecall.importers.findings import Findings
from closecall.importers.names import is_known_name, names_for, normalize_name
from closecall.importers.tables import system_one
from closecall.importers.traces.values import (
    as_list,
    as_mapping,
    as_number,
    fields_of,
    is_blank,
    names_of,
    structure,
)
from closecall.model.definitions import listed
from closecall.model.errors import InputError, Remedy

# A digest of the record that a row came from. No user's column starts with a space.
ORIGIN = " origin"

_ENVELOPES = ("results", "data", "rows", "records", "items", "predictions", "traces", "examples", "labels")
_SHARED = names_for("model", "classifier", "kind", "options", "min_confidence")
_ANSWERS = names_for("choice", "probabilities", "score", "gold", "label", "error") | {"answers"}
_OF_A_ROW = names_for("id", "input", "output", "messages") | _ANSWERS


def shared_fields(header: Record) -> dict[str, Any]:
    """Return the fields of an envelope or header that apply to every row."""
    inner = (value for value in header.values() if isinstance(value, dict) and not _is_row(value))
    fields = {key: value for part in (*inner, header) for key, value in part.items()}
    return {
        key: value for key, value in fields.items() if normalize_name(key) in _SHARED and not _objects(value)
    }


def is_header(first: Record, second: Record) -> bool:
    """Whether a file's first record describes the run, and is not a row of it."""
    ours, theirs = ({normalize_name(key) for key in record} & _OF_A_ROW for record in (first, second))
    return bool(theirs) and not ours & (theirs | {"error", "choice", "id", "traceid"})


def unwrapped(record: Record) -> list[Any] | None:
    """Return the rows inside a file's only record, or None if the record is itself a row."""
    if rows := _by_column(record):
        return rows
    if system_one.answers_in(record) or not isinstance(record.get("choice", {}), dict):
        return None
    if isinstance(record.get("columns"), list) and isinstance(record.get("data"), list):  # pandas, split.
        names = [str(name) for name in record["columns"]]
        return [
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in record["data"]
        ]
    lists = [key for key, value in record.items() if _objects(value)]
    key = next((key for key in _ENVELOPES if key in lists), lists[0] if len(lists) == 1 else None)
    has_text = any(normalize_name(name) in names_for("input", "output") for name in record)
    if key is not None and (not _is_row(record) or (key in _ENVELOPES and not has_text)):
        shared = shared_fields({name: value for name, value in record.items() if name != key})
        return [shared | row for row in record[key]]
    if not _is_row(record) and (likely := [p for p in lists_in(record) if _is_row(rows_at(record, p)[0])]):
        if len(likely) == 1:
            return rows_at(record, likely[0])
        remedy = Remedy("To say which holds the rows", option="rows", value=likely[0])
        raise InputError(f"The file holds several lists: {listed(likely)}.", remedy)
    inner = [value for value in record.values() if isinstance(value, dict)]
    is_wrapper = len(inner) == 1 and not names_of(record) & names_for("id", "input", "output", "messages")
    is_distribution = is_wrapper and all(isinstance(value, float | int) for value in inner[0].values())
    is_wrapper &= not (is_distribution and _is_row(record))
    if is_wrapper and (rows := _by_column(inner[0]) or _by_id(inner[0], as_wrapped=_is_row(record))):
        return [shared_fields({k: v for k, v in record.items() if v is not inner[0]}) | row for row in rows]
    return _by_id(record)


def _by_column(record: Record) -> list[Any] | None:
    """Return the rows of an object that has a list, or pandas' object by index, for each column."""
    columns = list(record.values())
    if len(columns) < 2 or not all(isinstance(column, list | dict) and column for column in columns):
        return None
    if all(isinstance(column, list) for column in columns):
        singles = names_for("id", "input", "choice", "gold", "label")
        keys = [key for key, column in record.items() if not isinstance(column[0], list | dict)]
        is_table = len(set(map(len, columns))) == 1 and (
            names_of(dict.fromkeys(keys)) & singles or len(keys) > 2
        )
        return (
            [dict(zip(record, row, strict=True)) for row in zip(*columns, strict=True)] if is_table else None
        )
    index = list(as_mapping(columns[0]))
    if any(not isinstance(column, dict) or list(column) != index or _is_row(column) for column in columns):
        return None
    is_counted = all(map(str.isdecimal, index))
    if not any(map(is_known_name, record)) and (not is_counted or all(map(str.isdecimal, record))):
        return None
    has_id = names_of(record) & names_for("id") or (is_counted and names_of(record) & names_for("input"))
    return [({} if has_id else {"id": at}) | {name: record[name][at] for name in record} for at in index]


def _by_id(record: Record, as_wrapped: bool = False) -> list[Any] | None:
    """Return the rows of an object whose keys are their ids."""
    kinds = {
        type(value) if isinstance(value, dict | list) else str
        for value in record.values()
        if value is not None
    }
    if len(kinds) != 1 or any(map(is_known_name, record)):
        return None
    are_rows = kinds == {dict} and all(_is_row(value) for value in record.values() if value)
    shapes = {re.sub(r"[\da-f-]{8,}|\d+", "0", key) for key in record}
    look_like_ids = len(record) > 1 and all("0" in shape for shape in shapes)
    if not are_rows and not look_like_ids and (as_wrapped or len(record) < 4 or kinds == {str}):
        return None
    return [{"id": key} | _keyed_row(value) for key, value in record.items()]


def _keyed_row(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"messages" if _objects(value) and "role" in value[0] else "probabilities": value}
    if not isinstance(value, dict):
        return {"value": value}
    are_numbers = all(isinstance(one, float | int) for one in value.values())
    return {"scores": value} if are_numbers and not _is_row(value) else value


def rows_at(record: Record, path: str) -> list[Any]:
    """Return the rows at a path that the user named, such as `eval.samples`."""
    value = _value_at(record, path)
    if isinstance(value, dict) and value:
        value = _by_column(value) or [{"id": key} | _keyed_row(row) for key, row in value.items()]
    if not _objects(value):
        raise InputError(
            f"The file has no list of rows at {path!r}. Its lists are: {listed(lists_in(record)) or 'none'}."
        )
    return [shared_fields(record) | row for row in value]


def lists_in(record: Record, depth: int = 3) -> list[str]:
    """Return the dotted path of each list of objects in a record."""
    paths = [key for key, value in record.items() if _objects(value)]
    inner = {key: value for key, value in record.items() if isinstance(value, dict) and depth}
    return paths + [f"{key}.{path}" for key, value in inner.items() for path in lists_in(value, depth - 1)]


def holds_answers(record: Record) -> bool:
    """Whether a record has several answers inside it, each of which must become a row."""
    return bool(system_one.answers_in(record)) or next(_anpord_results(record, {}), None) is not None


def flattened(records: Iterable[tuple[int, Record]]) -> Iterator[tuple[int, Record]]:
    """Yield a row for each answer in each record."""
    questions: dict[str, str] = {}
    for line, record in records:
        rows = system_one.rows_of(record, questions) or list(_anpord_results(record, {})) or [dict(record)]
        digest = hashlib.sha256(json.dumps(record, sort_keys=True, default=str).encode()).hexdigest()
        for row in rows:
            yield line, {ORIGIN: digest} | row


def _anpord_results(record: Record, above: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the results at any depth of Anpord's cases and trials, with their parents' fields."""
    lists = {key: value for key, value in record.items() if _objects(value)}
    own = {key: value for key, value in record.items() if key not in lists or key == "messages"}
    if "name" in own:  # A case's name identifies it; a result's names its classifier.
        own = {"id": own["name"]} | {key: value for key, value in own.items() if key != "name"}
    fields = above | own
    if "id" in above and "id" in own and not {"input", "prompt", "name"} & record.keys():
        fields["id"] = above["id"]
    for key, items in lists.items():
        for position, item in enumerate(items):
            trial = {"trial": position} if key == "trials" else {}
            if "choice" in item and "probabilities" in item:
                yield fields | trial | item | ({"id": fields["id"]} if "id" in fields else {})
            else:
                yield from _anpord_results(item, fields | trial)


def _objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _is_row(record: Record) -> bool:
    return any(normalize_name(key) in _OF_A_ROW for key in record)


# The object, or one of the columns that pandas spreads it into.
_METRICS_COLUMN = re.compile(
    r"\s*(?:scores|metrics(?:_?data)?|evals|evaluations|feedback[_ ]?scores)(?:\.(.+?))?\s*", re.IGNORECASE
)
_ROUNDING = 0.05


def metrics_of(first: list[Record], any_scale: bool, findings: Findings) -> set[str] | None:
    """Return the names of metrics to leave out, or None if the records hold no set of metrics."""
    if any(normalize_name(name) in names_for("choice", "score") for record in first for name in record):
        return None
    rows = [
        {name: _metric_value(entry) for name, entry in _metric_entries(record).items()} for record in first
    ]
    values = [(name, value) for row in rows for name, value in row.items() if value is not None]
    totals = [sum(filter(None, row.values())) for row in rows if row]
    labels = {str(value) for record in first for name, value in record.items() if _is_label(name)}
    shares_out = all(abs(total - 1) <= _ROUNDING for total in totals) and any(len(row) > 1 for row in rows)
    if not values or shares_out or labels & {name for name, _ in values}:
        return None
    outside = set() if any_scale else {name for name, value in values if not 0 <= value <= 1}
    if outside:
        remedy = Remedy("To give their scale", option="score_range", value="LOW:HIGH")
        findings.note(
            f"Not imported, since their scores go outside 0 to 1: {listed(map(repr, sorted(outside)))}.",
            remedy,
        )
    return outside if outside < {name for name, _ in values} else None


def row_per_metric(records: Iterable[tuple[int, Record]], left_out: set[str]) -> Iterator[tuple[int, Record]]:
    for line, record in records:
        rest = {name: value for name, value in record.items() if not _METRICS_COLUMN.fullmatch(name)}
        entries = {name: entry for name, entry in _metric_entries(record).items() if name not in left_out}
        for name, entry in entries.items():
            details = fields_of(entry)
            own = {"score": details.first("score", "value") if details else entry}
            own |= {"reason": reason} if (reason := details.text("reason", "comment", "explanation")) else {}
            yield line, rest | {"classifier": name} | own
        if not entries:
            yield line, rest


def _metric_entries(record: Record) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in record.items():
        if (column := _METRICS_COLUMN.fullmatch(name)) and not is_blank(value):
            named = {item.text("name", "key"): item for item in map(fields_of, as_list(value))}
            found |= {column[1]: value} if column[1] else as_mapping(value) or named
    for name in [name for name in found if f"{name}_reason" in found]:  # As Opik writes a judge's reason.
        found[name] = {"score": found[name], "reason": found.pop(f"{name}_reason")}
    return {
        str(name): entry
        for name, entry in found.items()
        if name != "" and not str(name).endswith("_reason") and not _is_unscored(entry)
    }


def _is_unscored(entry: Any) -> bool:
    """Whether a metric was not run on a row. NaN is a grader that failed."""
    score = entry.get("score", "") if isinstance(entry, dict) else entry
    return entry is None or score in ("-", "–", "—")


def with_metrics(records: Iterable[tuple[int, Record]], pattern: str) -> Iterator[tuple[int, Record]]:
    """Move the columns or paths that the user named, as `a,b` or `*_score`, into one object of metrics."""
    names = [name.strip() for name in pattern.split(",")]
    found: set[str] = set()
    for line, record in records:
        paths = [key for name in names for key in (fnmatch.filter(record, name) if "*" in name else [name])]
        metrics = {path: _value_at(record, path) for path in paths}
        rest = {
            key: value
            for key, value in record.items()
            if key not in paths and not _METRICS_COLUMN.fullmatch(key)
        }
        found |= {path for path, value in metrics.items() if value is not None}
        last = {path: path if path in record else path.rpartition(".")[2] for path in paths}
        is_clear = len(set(last.values())) == len(paths)
        yield (
            line,
            rest | {"metrics": {last[path] if is_clear else path: one for path, one in metrics.items()}},
        )
    if absent := [name for name in names if name not in found and not fnmatch.filter(found, name)]:
        raise InputError(f"The file has no scores in a column or path {absent[0]!r}. Check the spelling.")


def _value_at(record: Record, path: str) -> Any:
    if path in record:
        return record[path]
    value: Any = record
    for key in re.sub(r"\[(\d+)\]", r".\1", path).split("."):
        members = dict(enumerate(value)) if isinstance(value := structure(value), list) else as_mapping(value)
        value = next(
            (item for name, item in members.items() if normalize_name(name) == normalize_name(key)), None
        )
    return value


def _metric_value(entry: Any) -> float | None:
    return as_number(fields_of(entry).first("score", "value") if isinstance(entry, dict) else entry)


def _is_label(name: str) -> bool:
    return normalize_name(name) in names_for("gold", "label", "expected")
