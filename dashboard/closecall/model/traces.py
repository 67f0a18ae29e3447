"""A trace: one agent run or conversation."""

from typing import Any, Literal

from pydantic import Field

from closecall.model.base import Model, UtcTime
from closecall.model.limits import MAX_ID_LENGTH, MAX_MESSAGES

DEFAULT_DATASET = "default"

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Model):
    id: str | None = None
    name: str
    arguments: str = ""


class Message(Model):
    role: Role
    content: str = ""
    tool_calls: list[ToolCall] = []
    # The last three are for a tool's result.
    tool_call_id: str | None = None
    name: str | None = None
    is_error: bool = False


class Trace(Model):
    """`input` is the user's first message and `output` the final answer; `messages` may be empty."""

    id: str = Field(min_length=1, max_length=MAX_ID_LENGTH)
    dataset: str = DEFAULT_DATASET
    timestamp: UtcTime | None = None
    input: str | None = None
    output: str | None = None
    messages: list[Message] = Field(default=[], max_length=MAX_MESSAGES)
    metadata: dict[str, Any] = {}
    duration_ms: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    @property
    def conversation(self) -> list[Message]:
        """The messages, or the input and output as two messages when there are none."""
        if self.messages:
            return self.messages
        sides: list[tuple[Role, str | None]] = [("user", self.input), ("assistant", self.output)]
        return [Message(role=role, content=text) for role, text in sides if text]


class StoredTrace(Trace):
    key: int  # The database's own number for the trace; never shown or exported.
