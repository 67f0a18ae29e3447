"""JSON that is not one flat row for each answer: envelopes, header records and raw responses."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from closecall.importers.files.chunks import Record
from closecall.importers.names import is_known, names_for, squeezed
from closecall.importers.tables import system_one
from closecall.importers.traces.values import as_mapping
from closecall.model.definitions import listed
from closecall.model.errors import InputError, Remedy

# A digest of the record that a row came from. No user's column starts with a space.
ORIGIN = " origin"

_ENVELOPES = ("results", "data", "rows", "records", "items", "predictions", "traces", "examples", "labels")
_SHARED = names_for("model", "classifier", "kind", "options", "min_confidence")
_ANSWERS = names_for("choice", "probabilities", "score", "gold", "label", "error") | {"answers"}
_OF_A_ROW = names_for("id", "input", "output", "messages") | _ANSWERS


def shared_fields(header: Record) -> dict[str, Any]:
    """What an envelope or header says about every row."""
    inner = (value for value in header.values() if isinstance(value, dict) and not _is_row(value))
    fields = {key: value for part in (*inner, header) for key, value in part.items()}
    return {key: value for key, value in fields.items() if squeezed(key) in _SHARED and not _objects(value)}


def is_header(first: Record, second: Record) -> bool:
    """Whether a file's first record describes the run, and is not a row of it."""
    ours, theirs = ({squeezed(key) for key in record} & _OF_A_ROW for record in (first, second))
    return bool(theirs) and not ours & (theirs | {"error", "choice", "id", "traceid"})


def unwrapped(record: Record) -> list[Any] | None:
    """The rows inside a file's only record, or None if it is itself a row."""
    if system_one.answers_in(record) or not isinstance(record.get("choice", {}), dict):
        return None
    if isinstance(record.get("columns"), list) and isinstance(record.get("data"), list):  # pandas, split.
        names = [str(name) for name in record["columns"]]
        return [
            dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in record["data"]
        ]
    lists = [key for key, value in record.items() if _objects(value)]
    key = next((key for key in _ENVELOPES if key in lists), lists[0] if len(lists) == 1 else None)
    has_text = any(squeezed(name) in names_for("input", "output") for name in record)
    if key is not None and (not _is_row(record) or (key in _ENVELOPES and not has_text)):
        shared = shared_fields({name: value for name, value in record.items() if name != key})
        return [shared | row for row in record[key]]
    if not _is_row(record) and (likely := [p for p in lists_in(record) if _is_row(rows_at(record, p)[0])]):
        if len(likely) == 1:
            return rows_at(record, likely[0])
        remedy = Remedy("To say which holds the rows", option="rows", value=likely[0])
        raise InputError(f"It holds several lists: {listed(likely)}.", remedy)
    values = list(record.values())
    if values and all(isinstance(value, dict) for value in values):
        if any(map(is_known, record)) and not any(_is_row(value) for value in values):  # pandas, by column.
            return [{name: record[name].get(at) for name in record} for at in values[0]]
        if not any(map(is_known, record)) and all(map(_is_row, values)):
            return [{"id": name} | value for name, value in record.items()]
    return None


def rows_at(record: Record, path: str) -> list[Any]:
    """The list that the user named, such as `eval.samples`."""
    value: Any = record
    for key in re.sub(r"\[(\d+)\]", r".\1", path).split("."):
        members = dict(enumerate(value)) if isinstance(value, list) else as_mapping(value)
        value = next((item for name, item in members.items() if squeezed(name) == squeezed(key)), None)
    if not _objects(value):
        raise InputError(
            f"It has no list of rows at {path!r}. Its lists are: {listed(lists_in(record)) or 'none'}."
        )
    return [shared_fields(record) | row for row in value]


def lists_in(record: Record, depth: int = 3) -> list[str]:
    """The dotted path of each list of objects."""
    paths = [key for key, value in record.items() if _objects(value)]
    inner = {key: value for key, value in record.items() if isinstance(value, dict) and depth}
    return paths + [f"{key}.{path}" for key, value in inner.items() for path in lists_in(value, depth - 1)]


def holds_answers(record: Record) -> bool:
    """Whether a record has several answers inside it, each of which must become a row."""
    return bool(system_one.answers_in(record)) or next(_anpord_results(record, {}), None) is not None


def flattened(records: Iterable[tuple[int, Record]]) -> Iterator[tuple[int, Record]]:
    """A row for each answer."""
    questions: dict[str, str] = {}
    for line, record in records:
        rows = system_one.rows_of(record, questions) or list(_anpord_results(record, {})) or [dict(record)]
        digest = hashlib.sha256(json.dumps(record, sort_keys=True, default=str).encode()).hexdigest()
        for row in rows:
            yield line, {ORIGIN: digest} | row


def _anpord_results(record: Record, above: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Result objects at any depth of cases and trials, each with the fields of what holds it."""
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
    return any(squeezed(key) in _OF_A_ROW for key in record)
