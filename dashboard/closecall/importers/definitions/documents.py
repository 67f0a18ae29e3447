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
from charset_normalizer import from_bytes

from closecall.model.credentials import looks_like_credential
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
_TOO_DEEP = f"it is nested more than {MAX_NESTING} deep, or an alias refers to itself; flatten it"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _as_typed(_text(file.read(MAX_DOCUMENT_BYTES + 1)))
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); check the path") from None


def read_documents(path: Path) -> list[Any]:
    return parse_documents(read_text(path))


def parse_documents(content: bytes | str) -> list[Any]:
    """Each document as dicts, lists, text and None."""
    try:
        return _parse(_as_typed(_text(content)))
    except RecursionError:
        raise InputError(_TOO_DEEP) from None


def with_field_names(written: Mapping[str, Any], spellings: Mapping[str, str]) -> dict[str, Any]:
    """The mapping under our own field names, whatever case and word separators were typed."""
    known = {_squeezed(spelling): field for spelling, field in spellings.items()}
    fields: dict[str, Any] = {}
    for name, value in written.items():
        field = known.get(_squeezed(str(name)), name)
        if field in fields:
            raise InputError(f"{field} is given twice, once as {name}; keep one")
        fields[field] = value
    return {field: value for field, value in fields.items() if value is not None}


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).lower()


def _text(content: bytes | str) -> str:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"it is over {MAX_DOCUMENT_BYTES // 2**20} MB; check the path, or split it")
    if isinstance(content, str):
        return content
    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    # Not `best()`, which prefers cp1252 for a short UTF-8 file with a recent emoji.
    text = max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)
    if text is None or "\0" in str(text):
        raise InputError("it is not text; save it as plain text in UTF-8")
    return str(text)


def _as_typed(text: str) -> str:
    """Without what copying from a chat or a web page adds. Lines keep their numbers."""
    if fenced := _FENCED.fullmatch(text):
        text = fenced["above"] + fenced["inside"]
    return _YAML_SPACING.sub(lambda found: found[0].replace("\N{NO-BREAK SPACE}", " "), text)


def _parse(text: str) -> list[Any]:
    # JSON comes first, because YAML rejects its tabs and splits its surrogate pairs.
    try:
        value = json.loads(
            text, parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_unique
        )
    except json.JSONDecodeError:
        pass
    else:
        return [_checked_json(value, 0)]
    try:
        _check_size(text)
        reader = _YamlReader(text)
        documents = [reader.value(node, 0) for node in yaml.compose_all(text, Loader=yaml.BaseLoader)]
    except yaml.MarkedYAMLError as error:
        raise InputError(_syntax_fault(error)) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise InputError(
            "it holds a character that YAML and JSON do not allow; save it as plain text"
        ) from None
    return [document for document in documents if document]


def _check_size(text: str) -> None:
    """A quick pass in C, since the parser in Python would take a minute to get this far."""
    depth = 0
    with suppress(yaml.YAMLError):  # The other parser says it better.
        for count, event in enumerate(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING + 1:
                raise InputError(_TOO_DEEP)
            if count > MAX_VALUES:
                raise InputError(f"it holds over {MAX_VALUES:,} values; split the file")


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(_repeated(key))
        mapping[_whole(key)] = value
    return mapping


def _repeated(key: str) -> str:
    return f"{'a key' if looks_like_credential(key) else repr(key)} is given twice; keep one"


def _whole(text: str) -> str:
    """Joins escaped surrogate pairs, and refuses half of one, which no database can hold."""
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise InputError("it holds half of an escaped character (\\ud800 to \\udfff); remove it") from None


def _checked_json(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    if isinstance(value, dict):
        return {key: _checked_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_checked_json(item, depth + 1) for item in value]
    if isinstance(value, bool):
        return json.dumps(value)
    return value and _whole(value)


def _syntax_fault(error: yaml.MarkedYAMLError) -> str:
    """Without the library's quotation of the line, which might hold a credential."""
    problem = error.problem or "it cannot be parsed"
    if "'\\t'" in problem:
        problem = "YAML does not allow tabs here; use spaces"
    elif "mapping values are not allowed" in problem:
        problem = "a colon is out of place; put text that has a colon in quotes, and check the indentation"
    elif "but got '?'" in problem:
        problem = "inside { } or [ ], put text that has a question mark in quotes"
    else:
        problem = "it cannot be parsed" if looks_like_credential(problem) else problem
        problem += "; check the quotes, commas and indentation on or just before this line"
    return f"line {error.problem_mark.line + 1}: {problem}" if error.problem_mark else problem


class _YamlReader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._values = self._characters = 0

    def value(self, node: yaml.Node, depth: int) -> Any:
        self._values += 1
        if depth > MAX_NESTING:
            raise InputError(_TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_CHARACTERS:
            raise InputError("with its aliases written out it is too large; use fewer, or split the file")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        self._characters += len(node.value)
        return _whole(node.value)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = f"line {key_node.start_mark.line + 1}"
            key, value = self.value(key_node, depth), self.value(value_node, depth)
            if not isinstance(key, str):
                raise InputError(f"{line}: text that starts with {{ or [ needs quotes")
            if key in own:
                raise InputError(f"{line}: {_repeated(key)}")
            if node.flow_style and any(own.values()) and self._has_no_colon(key_node, value_node):
                raise InputError(f"{line}: inside {{ }} a comma starts a new entry; quote text that has one")
            if key == "<<" and isinstance(value, dict):
                inherited |= value
            else:
                plain = isinstance(value_node, yaml.ScalarNode) and not value_node.style
                own[key] = None if plain and value in _NULLS else value
        return inherited | own

    def _has_no_colon(self, key: yaml.Node, value: yaml.Node) -> bool:
        return not value.value and ":" not in self._text[key.end_mark.index : value.start_mark.index + 1]
