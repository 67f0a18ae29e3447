"""Reads a list of labels, with or without descriptions, from a file or from the editor's text box."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from closecall.importers.definitions.classifiers import definition_from, faults_in
from closecall.importers.definitions.documents import parse_documents, read_text
from closecall.importers.files.delimited import delimiter_of
from closecall.model.definitions import Description
from closecall.model.errors import InputError

_PART = re.compile(r"\s+(not[ _]for|examples?):\s*(.*)", re.IGNORECASE)
_NAME_FIELDS = ("label", "name", "labels", "option", "options", "category", "class", "intent", "topic")
_DESCRIPTION_FIELDS = ("description", "definition", "meaning")

_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+")
_BEFORE_DESCRIPTION = re.compile(r"\t+|:(?:\s+|$)|\s+[-–—=]\s+")


def read_label_list(path: Path, encoding: str | None = None) -> dict[str, str | None]:
    """Read a file of labels into a mapping from label to description, in the file's order."""
    with faults_in(str(path)):
        text = read_text(path, encoding)
        suffix = path.suffix.lower()
        if suffix in (".csv", ".tsv"):
            written: Any = _from_table(text)
        elif suffix == ".jsonl":
            written = _from_document([row for line in text.splitlines() for row in parse_documents(line)])
        elif suffix in (".json", ".yaml", ".yml") or text.lstrip().startswith(("[", "{")):
            document: Any = next(iter(parse_documents(text)), [])
            written = _from_lines(text) if isinstance(document, str) else _from_document(document)
        else:
            written = _from_lines(text)
        if not written:
            raise InputError("the file holds no labels; write one a line, as `label` or `label: description`")
        return definition_from({"key": "labels", "prompt": "Which?", "options": written}).options


def _from_lines(text: str) -> list[Any]:
    lines = [_BULLET.sub("", line.strip()) for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("# ")]
    if len(lines) == 1:
        lines = [part.strip() for part in re.split(r"[,;]", lines[0]) if part.strip()]
    return [_entry(*_BEFORE_DESCRIPTION.split(line, maxsplit=1)) for line in lines]


def _from_table(text: str) -> list[Any]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter_of(text), skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader if any(map(str.strip, row))]
    for place, row in enumerate(rows[:3]):  # A title may stand above the header.
        header = [cell.casefold() for cell in row]
        if any(field in header for field in _NAME_FIELDS) and (
            place == 0 or any(field in header for field in _DESCRIPTION_FIELDS)
        ):
            return [_from_record(dict(zip(header, row, strict=False))) for row in rows[place + 1 :]]
    if len(rows) == 1:
        return [cell for cell in rows[0] if cell]
    if any(any(row[2:]) for row in rows):
        raise InputError(
            "the file has more than two columns; head them label and description, or quote text with commas"
        )
    return [_entry(*row[:2]) for row in rows]


def _from_document(document: Any) -> list[Any]:
    if isinstance(document, list):
        return [entry for item in document for entry in _from_item(item)]
    if not isinstance(document, Mapping):
        raise InputError("the file holds no list of labels")
    for name, value in document.items():
        holds_the_list = name.casefold() in ("labels", "options") or len(document) == 1
        if holds_the_list and isinstance(value, list | Mapping):
            return _from_document(value)
    # A model's id2label or label2id.
    if all(name.isdigit() and isinstance(value, str) for name, value in document.items()):
        return list(document.values())
    if all(isinstance(value, str) and value.isdigit() for value in document.values()):
        return list(document)
    return [entry for name, value in document.items() for entry in _from_pair(name, value)]


def _from_item(item: Any) -> list[Any]:
    if not isinstance(item, Mapping):
        return [item]
    fields = {name.casefold(): value for name, value in item.items()}
    named = any(field in fields for field in _NAME_FIELDS) and (
        len(item) > 1 or fields.keys() <= {"name", "label"}
    )
    return [_from_record(fields)] if named else _from_document(item)


def _from_pair(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | Mapping):
        return [_entry(name, value)]
    if isinstance(value, Mapping) and (description := _first(value, _DESCRIPTION_FIELDS)):
        return [_entry(name, description)]
    return _from_document(value)  # A group of labels, whose own name is no label.


def _from_record(fields: Mapping[str, Any]) -> dict[str, Any]:
    return _entry(_first(fields, _NAME_FIELDS), _first(fields, _DESCRIPTION_FIELDS))


def _first(fields: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if name in fields), None)


def _entry(name: Any, description: Any = None) -> dict[str, Any]:
    return {"name": name or "", "description": description}


def lines_of(options: Mapping[str, str | None]) -> str:
    return "\n".join(_lines(label, description) for label, description in options.items())


def options_in(text: str, before: Mapping[str, str | None]) -> list[dict[str, str | None]]:
    """Parse the editor's lines. An unedited option is kept exactly, even with a colon in its name.

    An indented line that starts with `not for:` or `example:` belongs to the option above it.
    """
    unchanged = {_lines(*option): option for option in before.items()}
    first_lines = {_line(label, Description.read(text).what): label for label, text in before.items()}
    entries: list[tuple[str, list[tuple[str, str]]]] = []
    for line in filter(str.strip, text.split("\n")):
        if entries and (part := _PART.fullmatch(line.rstrip())):
            entries[-1][1].append(("example" if part[1].lower().startswith("e") else "not for", part[2]))
        else:
            entries.append((line.strip(), []))
    options = []
    for line, parts in entries:
        label, *rest = re.split(r"\t+|:(?:\s+|$)", line, maxsplit=1)
        if line in first_lines:
            label, rest = first_lines[line], [Description.read(before[first_lines[line]]).what]
        not_for, examples = (
            [said for kind, said in parts if kind == one and said] for one in ("not for", "example")
        )
        edited = label, Description("".join(rest), "; ".join(not_for), tuple(examples)).stored or None
        label, description = unchanged.get("\n  ".join([line, *(_line(*part) for part in parts)]), edited)
        options.append({"name": label.strip(), "description": description})
    return options


def _lines(label: str, description: str | None) -> str:
    what, not_for, examples = Description.read(description)
    parts = [_line("not for", not_for)] * bool(not_for) + [_line("example", example) for example in examples]
    return "\n  ".join([_line(label, what), *parts])


def _line(label: str, description: str | None) -> str:
    return " ".join((f"{label}: {description}" if description else label).split())
