"""What went into a span and what came out: messages where there are any, else plain text."""

from collections.abc import Mapping
from typing import Any

from closecall.importers.traces.messages import is_message, read_messages, text_of
from closecall.importers.traces.values import as_list, as_text, decoded, fields_of, first_of
from closecall.model.traces import Message

_QUESTION_FIELDS = ("input", "question", "query", "prompt", "message", "text", "task", "prompts")
_ANSWER_FIELDS = ("answer", "output", "response", "result", "completion", "text", "content", "outputtext")


def prompt_messages(value: Any) -> list[Message]:
    """The messages of a request to a model. Empty when it has none."""
    value = decoded(value)
    request = fields_of(value)
    if not request or is_message(value):
        return _messages_in(value)
    request = fields_of(request.get("kwargs")) | request
    history = first_of(request, "messages", "input", "contents", "prompt")
    messages = _messages_in(history)
    system = system_message(first_of(request, "system", "instructions"))
    if system and not messages and isinstance(history, str):
        messages = [Message(role="user", content=as_text(history))]
    return messages if not messages or messages[0].role == "system" else system + messages


def reply_messages(value: Any) -> list[Message]:
    """The messages of a model's response. Of several choices, the first is the one that was used."""
    value = decoded(value)
    response = fields_of(value)
    if not response or is_message(value):
        return _messages_in(value)
    if choices := as_list(first_of(response, "choices", "generations", "candidates")):
        choice = fields_of((as_list(choices[0]) or choices)[0])
        text = as_text(choice.get("text"))
        plain = [Message(role="assistant", content=text)] if text else []
        return _messages_in(first_of(choice, "message", "content")) or plain
    if "toolcalls" in response:
        return _messages_in({**response, "role": "assistant"})
    return _messages_in(first_of(response, "messages", "output", "message"))


def system_message(content: Any) -> list[Message]:
    blocks = decoded(content)
    text = text_of(blocks if isinstance(blocks, list) else content)
    return [Message(role="system", content=text)] if text and blocks != [] else []


def question_text(value: Any) -> str | None:
    return _plain_text(value, _QUESTION_FIELDS)


def answer_text(value: Any) -> str | None:
    return _plain_text(value, _ANSWER_FIELDS)


def whole_text(value: Any) -> str | None:
    """Everything in a payload, for when no part of it stands out."""
    inner = decoded(value)
    return None if inner in ({}, []) else text_of(inner) or None


def _plain_text(value: Any, names: tuple[str, ...]) -> str | None:
    value = decoded(value)
    if isinstance(value, Mapping):
        fields = fields_of(value)
        value = first_of(fields, *names, "args") if len(fields) != 1 else next(iter(fields.values()))
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return as_text(value) or None if isinstance(value, str) else None


def _messages_in(value: Any) -> list[Message]:
    value = decoded(value)
    items = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list):  # LangChain sends a batch of one.
        items = items[0]
    items = [{"role": item[0], "content": item[1]} if _is_pair(item) else item for item in items]
    return read_messages([item for item in items if is_message(item)])


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2
