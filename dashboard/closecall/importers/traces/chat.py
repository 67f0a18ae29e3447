"""Files with one conversation per record: OpenAI chat and Responses, Anthropic and ShareGPT."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from closecall.importers.names import normalize_name
from closecall.importers.traces.found import ReadItem, Record, Records, TraceFormat, each_record, gold_label
from closecall.importers.traces.messages import finished_trace, is_message, read_messages
from closecall.importers.traces.steps import reply_messages, system_message
from closecall.importers.traces.values import (
    Fields,
    as_list,
    as_mapping,
    as_number,
    as_text,
    fields_of,
    is_blank,
    names_of,
)
from closecall.model.errors import InputError
from closecall.model.traces import DEFAULT_DATASET, Message
from closecall.model.values import counted

_IDS = ("id", "traceid", "customid", "conversationid")
_CONVERSATION_IDS = ("traceid", "conversationid", "sessionid", "threadid", "chatid", "dialogueid", "ticketid")
_TIMES = ("timestamp", "time", "createdat", "created", "date")
_HISTORIES = ("messages", "conversations", "conversation")
_REPLIES = ("response", "completion", "output")
_GOLD = ("gold", "goldlabel", "label", "target", "ytrue", "humanlabel")
_CHOICES = ("choice", "pred", "predicted", "prediction", "ypred")
_PREDICTED = (*_CHOICES, "probabilities", "probs", "confidence", "score")
# Metadata can be a classifier's evidence, so nothing that gives the answer away goes there.
_ANSWERS = {*_GOLD, *_PREDICTED, "expected", "expectedoutput", "ideal", "reference", "reward", "info"}
_READ = {*_IDS, *_TIMES, *_HISTORIES, *_REPLIES, "input", "system", "instructions", "metadata", "durationms"}
_NOT_METADATA = _ANSWERS | _READ | {"dataset", "tools", "functions", "choices", "request", "body", "object"}


def content_digest(messages: list[Message]) -> str:
    """Make an id for a conversation that has none."""
    content = [(m.role, m.content, [(c.name, c.arguments) for c in m.tool_calls]) for m in messages]
    return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]


def _fields(record: Record) -> Fields:
    """Return a record's fields, with those of the `request` or `body` of a log or a batch file."""
    fields = fields_of(record)
    inner = fields.first("request", "body")
    return fields_of(inner) | fields if inner else fields


def _read(records: Records, dataset: str) -> Iterator[ReadItem]:
    return each_record(_read_record, records, dataset, Counter())


def _read_record(line: int, record: Record, dataset: str, twins: Counter[str]) -> Iterator[ReadItem]:
    fields = _fields(record)
    # Our own export states the input and output beside the messages, which are then complete.
    is_stated = {"messages", "input", "output"} <= names_of(record)
    messages = read_messages(fields.get("messages", [])) if is_stated else _conversation(fields)
    if not (trace_id := fields.id(*_IDS)):
        digest = content_digest(messages)
        twins[digest] += 1
        trace_id = digest if twins[digest] == 1 else f"{digest}-{twins[digest]}"
    if dataset == DEFAULT_DATASET and is_stated:
        dataset = fields.id("dataset") or dataset
    others = {
        name: value
        for name, value in as_mapping(record).items()
        if normalize_name(name) not in _NOT_METADATA and not is_blank(value)
    }
    trace = finished_trace(
        trace_id,
        dataset,
        messages,
        input=fields.text("input") if is_stated else None,
        output=fields.text("output") if is_stated else None,
        timestamp=fields.time(*_TIMES),
        metadata={**others, **as_mapping(fields.get("metadata"))},
        duration_ms=as_number(fields.get("durationms")),
    )
    yield ReadItem(line, trace=trace)
    if label := fields.id(*_GOLD):
        yield gold_label(line, dataset, trace_id, label)


def _conversation(fields: Fields) -> list[Message]:
    history = fields.first(*_HISTORIES, "input")
    reply = fields.first(*_REPLIES)
    if history is None and not as_list(reply):
        raise InputError("the record has no messages")
    if history is fields.get("input") and not as_list(history):
        messages = [Message(role="user", content=as_text(history))] if history else []
    else:
        messages = read_messages(history)
    system = fields.first("system", "instructions")
    if system and (not messages or messages[0].role != "system"):
        messages = system_message(system) + messages
    if reply is None and "choices" not in fields:
        return messages
    answer = reply_messages(fields if "choices" in fields else fields_of(reply).get("body", reply))
    if not answer and isinstance(reply, str):
        answer = [Message(role="assistant", content=as_text(reply))]
    return messages if messages[len(messages) - len(answer) :] == answer else messages + answer


def _is_chat(record: Record) -> bool:
    """Whether a record is a plain conversation. One with an answer or gold label is read as a table."""
    fields = _fields(record)
    has_messages = any(map(is_message, fields.items_in("messages", "conversation")[:5]))
    return has_messages and not names_of(record) & {*_GOLD, *_PREDICTED}


def _is_anthropic(record: Record) -> bool:
    fields = _fields(record)
    contents = (fields_of(message).get("content") for message in fields.items_in("messages"))
    kinds = [fields_of(block).get("type") for content in contents for block in as_list(content)]
    return _is_chat(record) and ("system" in fields or "tool_use" in kinds or "tool_result" in kinds)


def _is_responses(record: Record) -> bool:
    fields = _fields(record)
    items = fields.items_in("input")[:5] + fields.items_in("output")[:5]
    return "messages" not in fields and any(map(is_message, items)) and not names_of(record) & set(_PREDICTED)


def _is_sharegpt(record: Record) -> bool:
    return any(map(is_message, fields_of(record).items_in("conversations")[:5]))


def _is_message_row(record: Record) -> bool:
    return {"role", "content"} <= names_of(record) and is_message(record) and not names_of(record) & _ANSWERS


def is_turn_log(records: Sequence[Record]) -> bool:
    """Whether rows are the turns of conversations, under other names than `role` and `content`."""
    if any(names_of(record) & _ANSWERS for record in records):
        return False
    turns = list(filter(None, map(_turn_in, records)))
    with suppress(InputError):
        return 3 * len(turns) >= len(records) and {"user", "assistant"} <= {
            m.role for m in read_messages(turns)
        }
    return False


def _turn_in(record: Record) -> Record | None:
    """Return the message that a row of a log is, or holds."""
    row = fields_of(record)
    inner = row.first("message", "payload", "item", "data")
    if is_message(inner):
        return as_mapping(inner)
    if row.keys() & {"role", "toolcallid", "callid"} and row.keys() & {"content", "toolcalls"}:
        return record
    text = row.first("content", "text", "message", "utterance", "body", "value")
    for name in ("role", "speaker", "sender", "author", "from", "type"):
        if text is not None and is_message(turn := {"role": row.text(name), "content": text}):
            return turn
    return record if is_message(record) else None


def _read_message_rows(records: Records, dataset: str) -> Iterator[ReadItem]:
    """Read rows of messages as one conversation, or as several if the rows name them."""
    rows = [(line, record, _turn_in(record)) for line, record in records]
    ids = Counter(fields_of(record).id("id") for _, record, turn in rows if turn)
    names = (*_CONVERSATION_IDS, *(["id"] if len(ids) < ids.total() else []))
    groups: dict[str | None, tuple[int, Any, list[Record]]] = {}
    for line, record, turn in rows:
        if turn or "role" in names_of(record):  # A role that is not known rejects its conversation.
            row = fields_of(record)
            groups.setdefault(row.id(*names), (line, row.first(*_TIMES), []))[2].append(turn or record)
    conversations = (
        (line, {"id": name, "messages": turns, "timestamp": time})
        for name, (line, time, turns) in groups.items()
    )
    yield from _read(conversations, dataset)
    count = sum(len(turns) for _, _, turns in groups.values())
    note = f"Read {counted(count, 'row')} as the turns of {counted(len(groups), 'conversation')}."
    note += f" Left out {counted(len(rows) - count, 'row')} with no message." * (count < len(rows))
    yield ReadItem(0, note=f"{note} If each row is a trace, map its text as the input.")


SHAREGPT = TraceFormat("ShareGPT", _is_sharegpt, _read, envelopes=("data",))
ANTHROPIC = TraceFormat("Anthropic messages", _is_anthropic, _read, envelopes=("data",))
OPENAI_CHAT = TraceFormat("OpenAI chat", _is_chat, _read, envelopes=("data",))
OPENAI_RESPONSES = TraceFormat("OpenAI Responses", _is_responses, _read, envelopes=("data",))
MESSAGE_ROWS = TraceFormat("Chat messages", _is_message_row, _read_message_rows)
