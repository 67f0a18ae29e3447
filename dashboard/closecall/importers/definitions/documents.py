"""YAML and JSON that people write by hand, read so that every scalar stays the text that was typed.

YAML would turn the labels `no`, `1.10` and `007` into False, 1.1 and 7. Here the field that
receives a value decides its type instead.
"""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from closecall.importers.files.streams import encoding_of, not_text
from closecall.importers.names import normalize_name
from closecall.model.connections import looks_like_credential
from closecall.model.errors import InputError
from closecall.model.limits import MAX_NESTING

MAX_DOCUMENT_BYTES = 5 * 2**20
# Counted with aliases expanded, so that a small file cannot unfold into a huge one.
MAX_VALUES = 500_000
MAX_EXPANDED_CHARACTERS = 10 * MAX_DOCUMENT_BYTES

_NULLS = ("", "~", "null", "Null", "NULL")
_FENCED = re.compile(r"(?P<above>\s*)```\w*(?P<inside>\r?\n.*\n)```\s*", re.DOTALL)
# A line's indentation, and the space after its dash and its key.
_YAML_SPACING = re.compile(r"^[ \xa0-]*(?:[\w-]+:\xa0)?", re.MULTILINE)
_TOO_DEEP = f"the file is nested more than {MAX_NESTING} deep, or an alias refers to itself; flatten it"


def read_text(path: Path, encoding: str | None = None) -> str:
    try:
        with path.open("rb") as file:
            return _clean_text(file.read(MAX_DOCUMENT_BYTES + 1), encoding)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None


def read_documents(path: Path, encoding: str | None = None) -> list[Any]:
    return parse_documents(read_text(path, encoding))


def parse_documents(content: bytes | str) -> list[Any]:
    """Parse each YAML or JSON document into dicts, lists, text and None."""
    try:
        return _plain_copy(_parse(_clean_text(content)))
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def with_field_names(written: Mapping[str, Any], spellings: Mapping[str, str]) -> dict[str, Any]:
    """Rename a mapping's keys to our field names, whatever case and separators were typed."""
    known = {normalize_name(spelling): field for spelling, field in spellings.items()}
    fields: dict[str, Any] = {}
    for name, value in written.items():
        field = known.get(normalize_name(name), name)
        if field in fields:
            raise InputError(f"{field} is given twice, once as {name}; keep one")
        fields[field] = value
    return {field: value for field, value in fields.items() if value is not None}


def _clean_text(content: bytes | str, encoding: str | None = None) -> str:
    """Decode a file, and remove what copying from a chat or a web page adds. Lines keep their numbers."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"the file is over {MAX_DOCUMENT_BYTES // 2**20} MB; check the path, or split it")
    if isinstance(content, bytes):
        encoding = encoding_of(content, encoding)
        with suppress(UnicodeError):
            content = content.decode(encoding)
    if isinstance(content, bytes) or "\0" in content:
        raise not_text(encoding or "utf-8")
    text = content.removeprefix("\ufeff")
    if fenced := _FENCED.fullmatch(text):
        text = fenced["above"] + fenced["inside"]
    return _YAML_SPACING.sub(lambda found: found[0].replace("\N{NO-BREAK SPACE}", " "), text)


def _parse(text: str) -> list[Any]:
    # JSON comes first, because YAML rejects its tabs and splits its surrogate pairs.
    with suppress(json.JSONDecodeError):
        numbers: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
        return [json.loads(text, object_pairs_hook=_unique, **numbers)]
    try:
        _check_size(text)
        return [document for document in yaml.load_all(text, _Loader) if document]
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_fault(error)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise InputError(
            "the file holds a character that YAML does not allow; save it as plain text"
        ) from None


def _check_size(text: str) -> None:
    """Refuse YAML that is too deep or too large. This pass in C spares a minute of parsing in Python."""
    depth = 0
    with suppress(yaml.YAMLError):  # The other parser says it better.
        for count, event in enumerate(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING + 1:
                raise InputError(_TOO_DEEP)
            if count > MAX_VALUES:
                raise InputError(f"the file holds over {MAX_VALUES:,} values; split the file")


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(_repeated(key))
        mapping[key] = value
    return mapping


def _repeated(key: str) -> str:
    return f"{'a key' if looks_like_credential(key) else repr(key)} is given twice; keep one"


def _plain_copy(documents: list[Any]) -> list[Any]:
    """Copy the documents with aliases written out, booleans as text, and surrogate pairs joined."""
    values = characters = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal values, characters
        values += 1
        if depth > MAX_NESTING:
            raise InputError(_TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_EXPANDED_CHARACTERS:
            raise InputError("with its aliases written out it is too large; use fewer, or split the file")
        if isinstance(value, dict):
            return {copy(key, depth): copy(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [copy(item, depth + 1) for item in value]
        if not isinstance(value, str):
            return None if value is None else json.dumps(value)
        characters += len(value)
        return value.encode("utf-16", "surrogatepass").decode("utf-16")

    try:
        return [copy(document, 0) for document in documents]
    except UnicodeError:  # No database can hold half of a pair.
        raise InputError(
            "the file holds half of an escaped character (\\ud800 to \\udfff); remove it"
        ) from None


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    """Describe a YAML error without quoting its line, which might hold a credential."""
    problem = error.problem or "it cannot be parsed"
    if "recursive node" in problem:
        problem = _TOO_DEEP
    elif "'\\t'" in problem:
        problem = "YAML does not allow tabs here; use spaces"
    elif "mapping values are not allowed" in problem:
        problem = "a colon is out of place; put text that has a colon in quotes, and check the indentation"
    elif "but got '?'" in problem:
        problem = "inside { } or [ ], put text that has a question mark in quotes"
    else:
        problem = "it cannot be parsed" if looks_like_credential(problem) else problem
        problem += "; check the quotes, commas and indentation on or just before this line"
    return f"line {error.problem_mark.line + 1}: {problem}" if error.problem_mark else problem


class _Loader(yaml.BaseLoader):
    """A YAML loader that builds only text, lists and dicts, with nulls, `<<` and checks for common slips."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = f"line {key_node.start_mark.line + 1}"
            key, value = self.construct_object(key_node), self.construct_object(value_node)
            if not isinstance(key, str):
                raise InputError(f"{line}: text that starts with {{ or [ needs quotes")
            if key in own:
                raise InputError(f"{line}: {_repeated(key)}")
            between = key_node.end_mark.buffer[key_node.end_mark.pointer : value_node.start_mark.pointer + 1]
            if node.flow_style and not value and ":" not in between and any(own.values()):
                raise InputError(f"{line}: inside {{ }} a comma starts a new entry; quote text that has one")
            if key == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                unquoted = isinstance(value_node, yaml.ScalarNode) and not value_node.style
                own[key] = None if unquoted and value in _NULLS else value
        return inherited | own
