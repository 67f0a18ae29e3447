"""A step: one span, run, observation or event, with only what a conversation needs."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from closecall.importers.traces.messages import is_message
from closecall.importers.traces.payloads import (
    answer_text,
    prompt_messages,
    question_text,
    reply_messages,
    whole_text,
)
from closecall.importers.traces.values import as_flag, decoded, fields_of
from closecall.model.base import Model, UtcTime
from closecall.model.traces import Message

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

    @property
    def finish(self) -> datetime | None:
        return self.end or self.start


def content_of(kind: StepKind, sent: Any, received: Any) -> dict[str, Any]:
    """The fields of a step that come from its input and output payloads."""
    if kind == "tool":
        return dict(_tool_content(sent, received))
    prompt, reply = prompt_messages(sent), reply_messages(received)
    if any(message.role == "user" for message in reply):  # An agent that returns its whole history.
        prompt, reply = [message for message in prompt if message not in reply] + reply, []
        return {"prompt": prompt}
    question = None if prompt else question_text(sent)
    answer = None if reply else answer_text(received)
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


def _tool_content(sent: Any, received: Any) -> Iterator[tuple[str, str | None]]:
    arguments, result = _unwrapped(sent, "input"), _unwrapped(received, "output")
    yield "input", whole_text(arguments)
    fields = fields_of(result)
    if is_message(result) and (answers := reply_messages(result)) and answers[0].role == "tool":
        yield "call_id", answers[0].tool_call_id
        output, failed = answers[0].content, answers[0].is_error
    elif "iserror" in fields and "content" in fields:  # The Model Context Protocol's result.
        output, failed = whole_text(fields["content"]) or "", as_flag(fields["iserror"])
    else:
        output, failed = "[]" if result == [] else whole_text(result) or "", False
    yield "output", output or None
    if failed:
        yield "error", output or "Error"


def _unwrapped(payload: Any, wrapper: str) -> Any:
    value = decoded(payload)
    return value[wrapper] if isinstance(value, dict) and value.keys() == {wrapper} else value
