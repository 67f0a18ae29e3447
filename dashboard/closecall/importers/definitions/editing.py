"""Sets the floor in a classifier file, and leaves every other byte as it was."""

import codecs
import re
from contextlib import suppress

import yaml

from closecall.importers.definitions.classifiers import parse_definitions
from closecall.importers.files.streams import encoding_of
from closecall.importers.names import normalize_name
from closecall.model.errors import InputError

_FIELD = "minConfidence"
# By name these would be written back in this machine's byte order, or with a second mark.
_MARKED = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# What the reader forgives and YAML does not.
_FORGIVEN = re.compile(r"^```\w*|[\t\xa0]", re.MULTILINE)


def with_floor(content: bytes, place: int, floor: float) -> bytes:
    """Set the floor of the file's classifier at index `place`, and check that nothing else changed."""
    wanted = parse_definitions(content)
    if wanted[place].min_confidence == floor:
        return content
    wanted[place] = wanted[place].but(min_confidence=floor)
    mark = next((mark for mark in _MARKED if content.startswith(mark)), b"")
    encoding = _MARKED.get(mark) or encoding_of(content, None)
    with suppress(yaml.YAMLError, InputError, UnicodeError):
        text = content.removeprefix(mark).decode(encoding)
        start, end, new = _edit(text, _entries(text)[place], f"{floor:g}")
        edited = mark + (text[:start] + new + text[end:]).encode(encoding)
        if [one.model_dump() for one in parse_definitions(edited)] == [one.model_dump() for one in wanted]:
            return edited
    raise InputError(
        f"{_FIELD} cannot be set here without changing something else, as when an alias shares it. "
        f"Nothing was changed. Apply the floor without a file, and write {_FIELD}: {floor:g} yourself."
    )


def _entries(text: str) -> list[yaml.MappingNode]:
    """Return each classifier's YAML node, which knows its position in the text."""
    entries: list[yaml.Node] = []
    for node in yaml.compose_all(_FORGIVEN.sub(lambda found: " " * len(found[0]), text), yaml.BaseLoader):
        if isinstance(node, yaml.MappingNode) and [key.value for key, _ in node.value] == ["classifiers"]:
            node = node.value[0][1]
        entries += node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [entry for entry in entries if isinstance(entry, yaml.MappingNode) and entry.value]


def _edit(text: str, entry: yaml.MappingNode, number: str) -> tuple[int, int, str]:
    """Return the start and end of the text to replace, and its replacement."""
    for key, value in entry.value:
        if normalize_name(key.value) == normalize_name(_FIELD):
            start, end = value.start_mark.index, value.end_mark.index
            return start, end, number if start < end else f" {number}"
    last = entry.value[-1][0].start_mark
    if entry.flow_style:
        end = len(text[: entry.end_mark.index - 1].rstrip().removesuffix(","))
        space = text[len(text[: last.index].rstrip()) : last.index] or " "
        name = f'"{_FIELD}"' if text[last.index] == '"' else _FIELD
        return end, end, f",{space}{name}: {number}"
    written = len(text[: _end_of(entry)].rstrip())
    end = written + len(re.split(r"[\r\n]", text[written:], maxsplit=1)[0])
    newline = "\r\n" if "\r\n" in text else "\n"
    return end, end, f"{newline}{' ' * last.column}{_FIELD}: {number}"


def _end_of(node: yaml.Node) -> int:
    """Return the offset after a node's last value. A block's own end would include later comments."""
    if not isinstance(node, yaml.CollectionNode) or node.flow_style:
        return int(node.end_mark.index)
    last = node.value[-1]
    return max(map(_end_of, last if isinstance(last, tuple) else [last]))
