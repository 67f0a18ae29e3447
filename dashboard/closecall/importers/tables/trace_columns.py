"""Reads the trace in each row of a table: its id, text, messages and metadata."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from closecall.importers.files.chunks import evaluate, nested_too_deep
from closecall.importers.tables import cells
from closecall.importers.tables.columns import Columns, mask_of, not_null
from closecall.importers.tables.table import as_text, column_at
from closecall.importers.traces import chat, parse_messages
from closecall.importers.traces.found import RECORD_FAULTS
from closecall.importers.traces.messages import finished_trace
from closecall.importers.traces.steps import prompt_messages, reply_messages, system_message
from closecall.importers.traces.values import as_text as as_words
from closecall.importers.traces.values import decoded, structure
from closecall.model.errors import InputError
from closecall.model.imports import TRACE_ROWS, trace_row
from closecall.model.limits import MAX_MESSAGES, MAX_NESTING
from closecall.model.traces import Message, Role, Trace

_FROM_MESSAGES = ("input", "output", "messages", "turns", "tool_calls", "tool_errors", "tools")
_CONVERSATION = pa.struct([TRACE_ROWS.field(name) for name in _FROM_MESSAGES])
_SPEAKERS: tuple[Role, Role] = ("user", "assistant")
_OUR_MESSAGES = TypeAdapter(list[Message])


def read_text(columns: Columns) -> dict[str, pa.Array]:
    """Return the columns of TRACE_ROWS that hold or summarize the conversation."""
    text = {name: columns.text(name) for name in ("input", "output")}
    if not columns.layout.export:
        text = {name: pc.if_else(pc.equal(said, ""), None, said) for name, said in text.items()}
    if columns.layout.json_text:
        both = pc.binary_join_element_wise(*text.values(), "\0", null_handling="replace")
        parsed = columns.parsed_from(
            "input", both, partial(_exchange, columns.layout.json_text), _CONVERSATION
        )
        found = dict(zip(_FROM_MESSAGES, parsed.flatten(), strict=True))
        text = {name: found[name] for name in (text if columns.layout.has("messages") else found)}
    if not columns.layout.has("messages"):
        return text
    ours = columns.layout.export is not None
    said = columns.text("messages")
    if columns.layout.has("system"):
        said = pc.binary_join_element_wise(said, pc.fill_null(columns.text("system"), ""), "\0")
    parsed = columns.parsed_from("messages", said, lambda cell: _conversation(cell, ours), _CONVERSATION)
    found = dict(zip(_FROM_MESSAGES, parsed.flatten(), strict=True))
    return found | {name: said if ours else pc.coalesce(said, found[name]) for name, said in text.items()}


def holds_json(values: list[str]) -> bool:
    """Whether a column of text holds messages, or else JSON strings and nothing but JSON."""
    first = values[:50]
    is_encoded = all(decoded(text) is not text for text in first) and any(text[0] == '"' for text in first)
    return is_encoded or any(map(_messages_of, first))


def _messages_of(cell: str) -> list[Message]:
    try:
        return prompt_messages(structure(cell)) or reply_messages(structure(cell))
    except RECORD_FAULTS:
        return []


def _exchange(encoded: frozenset[str], both: str) -> dict[str, Any]:
    """Build a trace's row from an input and an output, either of which may be messages or quoted JSON."""
    messages, has_messages = [], False
    for field, role, cell in zip(("input", "output"), _SPEAKERS, both.split("\0", 1), strict=True):
        said = _messages_of(cell) if field in encoded else []
        text = as_words(value if field in encoded and isinstance(value := decoded(cell), str) else cell)
        messages += said or ([Message(role=role, content=text)] if text else [])
        has_messages |= bool(said)
    trace = finished_trace("-", "-", messages)
    return trace_row(0, trace if has_messages else trace.but(messages=[]))


def _conversation(cell: str, ours: bool) -> dict[str, Any] | None:
    cell, _, system = cell.partition("\0")
    if cell == "[]" or (len(cell) < 10 and cells.is_nothing(cell)):
        return None
    messages = _messages(cell, ours)
    if system and messages and messages[0].role != "system":
        messages = system_message(system) + messages
    if len(messages) > MAX_MESSAGES:
        raise ValueError(f"holds over {MAX_MESSAGES:,} messages")
    asked = next((m.content for m in messages if m.role == "user" and m.content), None)
    answered = next((m.content for m in reversed(messages) if m.role == "assistant" and m.content), None)
    return trace_row(0, Trace(id="-", input=asked, output=answered, messages=messages))


def _messages(cell: str, ours: bool) -> list[Message]:
    if ours:
        with suppress(ValidationError):  # Someone else's file with the same columns.
            return _OUR_MESSAGES.validate_json(cell)
    try:
        return parse_messages(cells.structure(cell))
    except InputError as error:
        raise ValueError(f"is not a list of chat messages ({str(error).rstrip('.')})") from None


def read_metadata(columns: Columns) -> pa.Array:
    """Return each row's `metadata` object, with the unmapped columns added to it."""
    stated = columns.text("metadata")
    if stated.null_count < len(stated):
        if (deep := nested_too_deep(stated)).any():
            columns.reject(deep, f"The metadata is nested over {MAX_NESTING} levels deep.")
            stated = pc.if_else(deep, None, stated)
        objects = mask_of(evaluate("try(json_type(cell)) = 'OBJECT'", {"cell": stated}))
        mended = columns.parsed_from("metadata", pc.if_else(objects, None, stated), _object, pa.string())
        stated = evaluate("nullif(json(cell)::VARCHAR, '{}')", {"cell": pc.if_else(objects, stated, mended)})
    chunk = columns.chunk
    names = [name for name in columns.layout.extras if name in chunk.cells.column_names]
    if not names:
        return stated
    values = {f"c{at}": _as_json_value(column_at(chunk.cells, (name,))) for at, name in enumerate(names)}
    if chunk.records is None:
        pairs = ", ".join(f"?::VARCHAR, {alias}" for alias in values)
        extras, parameters = f"json_object({pairs})", list[Any](names)
    else:  # Taken from the record, so that numbers and objects stay what they were.
        others = dict.fromkeys(set(chunk.cells.column_names) - set(names))
        values = {"record": chunk.records}
        extras, parameters = "json_merge_patch(record, ?::JSON)", [json.dumps(others)]
    # Patching an empty object drops the nulls.
    merged = f"nullif(json_merge_patch('{{}}', {extras}, coalesce(stated, '{{}}')::JSON)::VARCHAR, '{{}}')"
    return evaluate(merged, values | {"stated": stated}, *parameters)


def _as_json_value(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column, None)
    tests = (pa.types.is_integer, pa.types.is_boolean, pa.types.is_nested)
    return column if any(test(column.type) for test in tests) else as_text(column)


def _object(cell: str) -> str | None:
    if cells.is_nothing(cell) or cell == "[]":
        return None
    value = cells.structure(cell)
    if not isinstance(value, dict):
        raise ValueError('is not a JSON object such as {"plan": "pro"}')
    return json.dumps({str(key): item for key, item in value.items()}, default=str)


class ContentIds:
    """Makes ids for rows that have none, from a digest of the content and a count of its repeats."""

    def __init__(self) -> None:
        self._seen: Counter[int] = Counter()

    def fill(self, ids: pa.Array, content: pa.Array, messages: pa.Array, series: pa.Array) -> pa.Array:
        """Fill in missing ids. Repeats are counted within a series, so two classifiers' rows share an id."""
        missing = ~not_null(ids)
        made = []
        parts = (part.filter(missing).to_pylist() for part in (content, messages, series))
        for text, conversation, group in zip(*parts, strict=True):
            if conversation:  # The id that it gets in a file of conversations alone.
                digest = chat.content_digest(_OUR_MESSAGES.validate_json(conversation))
            else:
                digest = hashlib.sha256(text.encode()).hexdigest()[:16]
            key = hash((digest, group))
            self._seen[key] += 1
            made.append(digest if self._seen[key] == 1 else f"{digest}-{self._seen[key]}")
        return pc.replace_with_mask(ids, pa.array(missing), pa.array(made, pa.string()))
