"""Reads classifier files into definitions, and writes definitions as YAML."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from closecall.importers.definitions.documents import parse_documents, read_documents, with_field_names
from closecall.model.connections import refuse_credentials
from closecall.model.definitions import NOUL_LABELS, Definition, Description, key_from
from closecall.model.errors import InputError, Remedy
from closecall.model.values import read_number, side_of

SPELLINGS = {field: field for field in Definition.model_fields} | {
    "type": "kind",
    "instructions": "prompt",
    "labels": "options",
    "expected": "expect",
}
_TEXT_FIELDS = ("key", "name", "kind", "prompt", "question", "engine", "model", "connection", "expect")
_MOST_FAULTS = 20
# Without a stated kind, other words for the sides, such as pass and fail, are a choice's labels.
_NOUL_CRITERIA = {"true", "false", "yes", "no"}
_WRITTEN_AS = {"min_confidence": "minConfidence", "timeout_ms": "timeoutMs"}


def read_definitions(path: Path | str, encoding: str | None = None) -> list[Definition]:
    """Read every definition in a YAML or JSON file."""
    with faults_in(str(path)):
        definitions = _definitions_in(read_documents(Path(path), encoding))
    return [anchored(definition, Path(path).parent) for definition in definitions]


def anchored(definition: Definition, folder: Path) -> Definition:
    """Make the path of a definition's function absolute, if its module is a file in this folder."""
    source, _, name = (definition.function or "").rpartition(":")
    file = folder / (source if source.endswith(".py") else f"{source}.py")
    if not source.endswith(".py") and not (source and os.path.isfile(file)):  # noqa: PTH113 A name too long is no file.
        return definition
    return definition.but(function=f"{file.absolute()}:{name}")


def parse_definitions(content: bytes | str, name: str = "the file") -> list[Definition]:
    """Parse every definition in an uploaded YAML or JSON file."""
    with faults_in(name):
        return _definitions_in(parse_documents(content))


def definition_from(written: Any) -> Definition:
    """Build a definition from a mapping, in any of the shapes that people write."""
    if not isinstance(written, Mapping):
        raise InputError("a classifier is a set of fields, such as key, prompt and options")
    try:
        refuse_credentials(written)
    except ValueError as error:
        raise InputError(str(error)) from None
    fields = with_field_names(written, SPELLINGS)
    for field in (*_TEXT_FIELDS, "function"):
        if field in fields:
            fields[field] = _text(fields[field], field)
    fields = {field: value for field, value in fields.items() if value != ""}
    if "key" not in fields and "name" not in fields:
        raise InputError("key: give the classifier a short name, such as key: refund_topic")
    if isinstance(fields.get("cascade"), str):
        fields["cascade"] = fields["cascade"].replace(",", " ").split()
    _read_question(fields)
    _read_settings(fields)
    definition = Definition.parse({"key": key_from(fields.get("name", ""))} | fields)
    if "key" not in fields:
        definition.model_fields_set.remove("key")  # So saving can check that it is this name's own.
    if definition.taxonomy and definition.options:
        raise InputError(
            "options: with taxonomy: true they come from the failure modes; remove one of the two"
        )
    return definition


def to_yaml(definition: Definition) -> str:
    """Write YAML that reads back as the same definition."""
    return as_yaml(as_written(definition))


def as_written(definition: Definition) -> dict[str, Any]:
    filled_in = {"code_digest", *(["options"] if definition.taxonomy else [])}
    filled_in |= (
        {"stages", "learned", "kind", "prompt", "options", "criteria", "levels"}
        if definition.is_composite
        else set()
    )
    fields = definition.model_dump(exclude_defaults=True, exclude=filled_in)
    for field in fields.keys() & {"options", "criteria"}:
        fields[field] = {label: _in_parts(text) for label, text in fields[field].items()}
    return {_WRITTEN_AS.get(field, field): value for field, value in fields.items()}


def _in_parts(text: str | None) -> Any:
    """Return a description with examples or `not_for` as a mapping, if that reads back as the same text."""
    has_parts = text and Description.read(text).what != text
    return json.loads(text) if text and has_parts and _description(json.loads(text)) == text else text


def as_yaml(written: Any) -> str:
    # Written raw, these rare line breaks, and a no-break space that starts a line, would be read back as spaces.
    readable = not re.search(r"\\x85|\\u202[89]|(?:\W|\\n)\\xa0", repr(written))
    return yaml.safe_dump(written, sort_keys=False, allow_unicode=readable, width=100)


@contextmanager
def faults_in(place: str) -> Iterator[None]:
    """Prefix each input error raised in the block with the place where it was found."""
    try:
        yield
    except InputError as error:
        lines = (f"{place}: {line}" for line in error.message.splitlines())
        raise InputError("\n".join(lines), *error.remedies) from None


def milliseconds(value: Any) -> Any:
    """Parse `30000`, `30,000`, `30 000 ms` or `30s`. Any other value is returned unchanged."""
    found = (
        re.fullmatch(r"(\d{1,3}(?:[,_ ]\d{3})+|\d{1,12}) ?(ms|s)?", value) if isinstance(value, str) else None
    )
    if not found:
        return value
    return int(re.sub(r"\D", "", found[1])) * (1000 if found[2] == "s" else 1)


def _definitions_in(documents: list[Any]) -> list[Definition]:
    entries = []
    for document in documents:
        wrapped = isinstance(document, dict) and list(document) == ["classifiers"]
        listing = document["classifiers"] if wrapped else document
        entries += listing if isinstance(listing, list) else [listing]
    if not entries:
        raise InputError("there is no classifier in it; one needs a key, a prompt and options")
    if isinstance(entries[0], dict) and "cases" in entries[0]:
        raise InputError("this is a suite.", Remedy("To use it", command="check", argument="FILE"))
    if len(entries) == 1:
        return [definition_from(entries[0])]
    definitions: dict[str, Definition] = {}
    faults = []
    for number, entry in enumerate(entries, 1):
        try:
            definition = definition_from(entry)
            if definitions.setdefault(definition.key, definition) is not definition:
                raise InputError(f"the key {definition.key} is used twice; give each its own")
        except InputError as error:
            faults += [f"classifier {number}: {line}" for line in error.message.splitlines()]
        if len(faults) >= _MOST_FAULTS:
            break
    if faults:
        raise InputError("\n".join(faults))
    return list(definitions.values())


def _read_question(fields: dict[str, Any]) -> None:
    """Infer the classifier's kind, and move its labels to the field that this kind uses."""
    kind = fields.get("kind", "classifier").lower()
    if kind == "classifier":  # Anpord's one kind, which leaves the shape to say what is asked.
        criteria = fields.get("criteria")
        sides = isinstance(criteria, Mapping) and {str(key).lower() for key in criteria} <= _NOUL_CRITERIA
        shapes = {"choice": "options" in fields, "score": "levels" in fields, "noul": sides}
        kind = next(
            (kind for kind, fits in shapes.items() if fits), "noul" if "function" in fields else "choice"
        )
    fields["kind"] = kind
    # The wire format calls the labels of every kind `criteria`.
    own_field = {"choice": "options", "score": "levels"}.get(kind)
    if own_field and own_field not in fields and "criteria" in fields:
        fields[own_field] = fields.pop("criteria")
    if "options" in fields:
        fields["options"] = _options(fields["options"])
    if isinstance(fields.get("levels"), list):
        fields["levels"] = [_level(level) for level in fields["levels"]]
    elif "levels" in fields:
        raise InputError("levels: write a list, worst first, such as [poor, fair, good]")
    if kind == "noul":
        _read_sides(fields)


def _read_sides(fields: dict[str, Any]) -> None:
    if isinstance(fields.get("criteria"), Mapping):
        sides = {side_of(side) or side: _description(text) for side, text in fields["criteria"].items()}
        if len(sides) < len(fields["criteria"]):
            raise InputError(f"criteria: a side is given twice; keep one each of {' and '.join(NOUL_LABELS)}")
        fields["criteria"] = sides
    if "expect" in fields:
        fields["expect"] = side_of(fields["expect"]) or fields["expect"]


def _read_settings(fields: dict[str, Any]) -> None:
    for field in ("min_confidence", "threshold"):
        if isinstance(fields.get(field), str) and (share := read_number(fields[field])) is not None:
            fields[field] = share
    if "timeout_ms" in fields:
        fields["timeout_ms"] = milliseconds(fields["timeout_ms"])
    if "engine" in fields:
        fields["engine"] = fields["engine"].lower()
    if isinstance(fields.get("evidence"), str):
        fields["evidence"] = fields["evidence"].split(",")
    if isinstance(fields.get("evidence"), list):
        fields["evidence"] = list(
            dict.fromkeys(_text(part, "evidence").lower() for part in fields["evidence"])
        )


def _options(written: Any) -> dict[str, str | None]:
    if isinstance(written, Mapping):
        pairs = list(written.items())
    elif isinstance(written, list | tuple):
        pairs = [_option(entry) for entry in written]
    else:
        raise InputError("options: write a list such as [baggage, seating], or `label: description` lines")
    options: dict[str, str | None] = {}
    for written_label, description in pairs:
        label = _text(written_label, "options")
        if label in options:
            raise InputError(f"options: {label!r} is given twice; keep one")
        options[label] = _description(description) or None
    return options


def _option(entry: Any) -> tuple[Any, Any]:
    """Parse one option: `label`, `label: description`, or `{name: label, description: ..., examples: ...}`."""
    if not isinstance(entry, Mapping):
        return entry, None
    spellings = {"name": "name", "label": "name", "description": "description", "definition": "description"}
    fields = with_field_names(
        entry, spellings | {"what": "description", "not_for": "not_for", "examples": "examples"}
    )
    if (
        "name" in fields
        and fields.keys() & {"not_for", "examples"}
        and fields.keys() <= {*spellings, *Description._fields}
    ):
        name = fields.pop("name")
        return name, Description.read(_description(fields)).stored
    if "name" in fields and set(fields) <= {"name", "description"}:
        return fields["name"], fields.get("description")
    if len(entry) != 1:
        raise InputError(
            "options: write each as `label: description`, or with the fields name and description"
        )
    return next(iter(entry.items()))


def _description(value: Any) -> str:
    """Return a label's description as text. System One also takes an object or an array, kept as JSON."""
    if isinstance(value, Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=str) if value else ""
    return _text(value, "description")


def _level(entry: Any) -> str:
    # An unquoted `- Poor: nothing was done` is one sentence to its author.
    if isinstance(entry, Mapping):
        return ": ".join(filter(None, (_text(part, "levels") for part in _option(entry))))
    return _text(entry, "levels")


def _text(value: Any, field: str) -> str:
    if isinstance(value, Mapping | list | tuple):
        raise InputError(f"{field}: expected text; put it in quotes if it has a colon, brackets or braces")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).replace("\r\n", "\n").strip()
