"""A step: one span, run, observation or event, with only what a conversation needs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from closecall.importers.traces.messages import is_message, read_messages, text_of
from closecall.importers.traces.values import as_flag, as_list, as_text, decoded, fields_of, structure
from closecall.model.base import Model, UtcTime
from closecall.model.traces import Message

_QUESTION_FIELDS = ("input", "question", "query", "prompt", "message", "text", "task", "prompts")
_ANSWER_FIELDS = ("answer", "output", "response", "result", "completion", "text", "content", "outputtext")

StepKind = Literal["model", "tool", "other"]


class Step(Model):
    id: str
    parent: str | None = None
    kind: StepKind = "other"
    name: str = ""
    start: UtcTime | None = None
    end: UtcTime | None = None
    prompt: list[Message] = []  # May repeat earlier steps.
    reply: list[Message] = []  # Always new.
    input: str | None = None
    output: str | None = None
    # A payload with no part that reads as a question or an answer. Used when there is nothing better.
    raw_input: str | None = None
    raw_output: str | None = None
    call_id: str | None = None
    error: str | None = None
    metadata: dict[str, Any] = {}
    event_of: str | None = None  # For a log event, the span that it adds messages to.
    evaluations: list[dict[str, Any]] = []  # Each with the fields of an annotation.

    @property
    def is_only_evaluation(self) -> bool:
        return self.event_of is not None and not self.prompt and not self.reply

    @property
    def finish(self) -> datetime | None:
        return self.end or self.start


def content_of(kind: StepKind, sent: Any, received: Any) -> dict[str, Any]:
    """Return the fields of a step that come from its input and output payloads."""
    if kind == "tool":
        return _tool_content(sent, received)
    prompt, reply = prompt_messages(sent), reply_messages(received)
    if any(message.role == "user" for message in reply):  # An agent that returns its whole history.
        return {"prompt": [message for message in prompt if message not in reply] + reply}
    question = None if prompt else _main_text(sent, _QUESTION_FIELDS)
    answer = None if reply else _main_text(received, _ANSWER_FIELDS)
    if kind == "model":
        question = None if prompt else question or whole_text(sent)
        # A model's JSON answer is the answer, whatever its fields are called.
        is_wrapped = len(fields_of(received)) == 1 and not isinstance(received, str)
        answer = None if reply else (answer if is_wrapped else None) or whole_text(received)
        return {
            "prompt": prompt or ([Message(role="user", content=question)] if question else []),
            "reply": reply or ([Message(role="assistant", content=answer)] if answer else []),
            "input": question,
        }
    return {
        "prompt": prompt,
        "reply": reply,
        "input": question,
        "output": answer,
        "raw_input": None if prompt or question else whole_text(sent),
        "raw_output": None if reply or answer else whole_text(received),
    }


def _tool_content(sent: Any, received: Any) -> dict[str, Any]:
    result, call_id = _unwrapped(received, "output"), None
    fields = fields_of(result)
    if is_message(result) and (answers := reply_messages(result)) and answers[0].role == "tool":
        output, failed, call_id = answers[0].content, answers[0].is_error, answers[0].tool_call_id
    elif "iserror" in fields and "content" in fields:  # The Model Context Protocol's result.
        output, failed = whole_text(fields["content"]) or "", as_flag(fields["iserror"])
    else:
        output, failed = "[]" if result == [] else whole_text(result) or "", False
    content = {"input": whole_text(_unwrapped(sent, "input")), "output": output or None, "call_id": call_id}
    return content | ({"error": output or "Error"} if failed else {})


def _unwrapped(payload: Any, wrapper: str) -> Any:
    value = decoded(payload)
    return value[wrapper] if isinstance(value, dict) and value.keys() == {wrapper} else value


def prompt_messages(value: Any) -> list[Message]:
    """Return the messages of a request to a model, if it has any."""
    value = decoded(value)
    request = fields_of(value)
    if not request or is_message(value):
        return _messages_in(value)
    request = request.part("kwargs") | request
    history = request.first("messages", "input", "contents", "prompt")
    messages = _messages_in(history)
    system = system_message(request.first("system", "instructions"))
    if system and not messages and isinstance(history, str):
        messages = [Message(role="user", content=as_text(history))]
    return messages if not messages or messages[0].role == "system" else system + messages


def reply_messages(value: Any) -> list[Message]:
    """Return the messages of a model's response. Of several choices, only the first counts."""
    value = decoded(value)
    response = fields_of(value)
    if not response or is_message(value):
        return _messages_in(value)
    if choices := response.items_in("choices", "generations", "candidates"):
        choice = fields_of((as_list(choices[0]) or choices)[0])
        text = choice.text("text")
        plain = [Message(role="assistant", content=text)] if text else []
        return _messages_in(choice.first("message", "content")) or plain
    if "toolcalls" in response:
        return _messages_in({**response, "role": "assistant"})
    return _messages_in(response.first("messages", "output", "message"))


def system_message(content: Any) -> list[Message]:
    blocks = decoded(content)
    text = text_of(blocks if isinstance(blocks, list) else content)
    return [Message(role="system", content=text)] if text and blocks != [] else []


def whole_text(value: Any) -> str | None:
    """Return a whole payload as text, for when no part of it stands out."""
    inner = decoded(value)
    return None if inner in ({}, []) else text_of(inner) or None


def _main_text(value: Any, names: tuple[str, ...]) -> str | None:
    value = decoded(value)
    if isinstance(value, Mapping):
        fields = fields_of(value)
        value = fields.first(*names, "args") if len(fields) != 1 else next(iter(fields.values()))
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    return as_text(value) or None if isinstance(value, str) else None


def _messages_in(value: Any) -> list[Message]:
    value = decoded(value)
    if not isinstance(structure(value), list | Mapping):
        return []
    items = value if isinstance(value, list) else [value]
    if len(items) == 1 and isinstance(items[0], list):  # LangChain sends a batch of one.
        items = items[0]
    pairs = ({"role": item[0], "content": item[1]} if _is_pair(item) else item for item in items)
    items = [pair if is_message(pair) else item for pair, item in zip(pairs, items, strict=True)]
    known = [item if is_message(item) else with_known_role(item) for item in items]
    return read_messages([item for item in known if item])


def with_known_role(item: Any) -> dict[str, Any] | None:
    """Turn a message with a role such as `critic` into the agent's, with that role as its name."""
    if isinstance(item, dict) and isinstance(item.get("role"), str) and "content" in item:
        return item | {"role": "assistant", "speaker": item["role"][:100]}
    return None


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and len(item) == 2
