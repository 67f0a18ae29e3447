"""From messages in order to a finished trace."""

from collections import defaultdict, deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from closecall.importers.traces.values import is_blank, storable
from closecall.model.traces import Message, Role, ToolCall, Trace


def paired(messages: list[Message]) -> list[Message]:
    """Give each tool result the id and name of its call: found by id, else by name, else in order."""
    waiting: dict[str | None, ToolCall] = {}
    by_name: defaultdict[str, deque[ToolCall]] = defaultdict(deque)
    made_up: set[str | None] = set()
    linked = []
    for message in messages:
        if message.tool_calls:
            calls = []
            for call in message.tool_calls:
                if call.id is None:
                    call = call.model_copy(update={"id": f"call-{len(made_up) + 1}"})
                    made_up.add(call.id)
                waiting[call.id] = call
                by_name[call.name].append(call)
                calls.append(call)
            if calls != message.tool_calls:
                message = message.model_copy(update={"tool_calls": calls})
        elif message.role == "tool":
            answered = waiting.get(message.tool_call_id) or _next_waiting(message, waiting, by_name)
            if answered and (message.tool_call_id in (None, answered.id) or answered.id in made_up):
                del waiting[answered.id]
                link = {"tool_call_id": answered.id, "name": message.name or answered.name}
                message = message.model_copy(update=link)
        elif message.role == "user":
            # A call left unanswered in an earlier turn must not claim a later result by its place.
            waiting = {call_id: call for call_id, call in waiting.items() if call_id not in made_up}
        linked.append(message)
    return linked


def _next_waiting(
    result: Message, waiting: Mapping[str | None, ToolCall], by_name: Mapping[str, deque[ToolCall]]
) -> ToolCall | None:
    if result.name is None:
        return next(iter(waiting.values()), None)
    calls = by_name[result.name]
    while calls and calls[0].id not in waiting:
        calls.popleft()
    return calls[0] if calls else None


def texts_by(role: Role, messages: list[Message]) -> list[str]:
    return [message.content for message in messages if message.role == role and message.content.strip()]


def finished_trace(
    trace_id: str,
    dataset: str,
    messages: list[Message],
    *,
    input: str | None = None,
    output: str | None = None,
    timestamp: datetime | None = None,
    metadata: Mapping[str, Any] | None = None,
    duration_ms: float | None = None,
) -> Trace:
    """Unless they are given, the input is the user's first message and the output the last answer."""
    has_text = any(message.content.strip() or message.tool_calls for message in messages)
    return Trace(
        id=trace_id,
        dataset=dataset,
        timestamp=timestamp,
        input=input or next(iter(texts_by("user", messages)), None),
        output=output or next(reversed(texts_by("assistant", messages)), None),
        messages=paired(messages) if has_text else [],
        metadata=storable(metadata) if metadata else {},
        duration_ms=duration_ms,
    )


def filled(**metadata: Any) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if not is_blank(value) and value != []}
