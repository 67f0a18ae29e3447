"""Interprets a span's attributes by the GenAI and OpenInference conventions, old and new."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from closecall.importers.traces.messages import filled
from closecall.importers.traces.steps import Step, StepKind, content_of, system_message
from closecall.importers.traces.values import Fields, as_mapping, as_text, decoded, storable

_KINDS: dict[str, StepKind] = {
    **dict.fromkeys(
        ("llm", "chat", "generate_content", "text_completion", "completion", "generation"), "model"
    ),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_KIND_NAMES = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "langfuse.observation.type",
)
# These spans carry text that nobody in the conversation said.
_SILENT_KINDS = ("embedding", "embeddings", "reranker", "evaluator", "guardrail", "decision")
_INPUTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.prompt",
    "input.value",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "langfuse.trace.input",
)
_OUTPUTS = (
    "gen_ai.tool.call.result",
    "gen_ai.completion",
    "output.value",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "langfuse.trace.output",
)
_FEEDBACK = ("evaluation", "annotation", "trace.evaluation", "trace.annotation")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


@dataclass(frozen=True)
class Span:
    id: str
    parent: str | None
    name: str
    start: datetime | None
    end: datetime | None
    error: str | None
    attributes: Fields  # Those of its resource too.
    events: Sequence[tuple[str, Fields]] = ()


def step_of(span: Span) -> Step:
    attributes = Fields(span.attributes)
    for name, details in span.events:
        if name.startswith(("gen_ai.content.", "gen_ai.client.")):
            attributes.update(details)
    prompt, reply = _prompt(attributes, span.events), _reply(attributes, span.events)
    stated = attributes.text(*_KIND_NAMES).lower()
    calls_model = prompt or reply or attributes.first("gen_ai.prompt", "gen_ai.completion")
    kind = _KINDS.get(stated, "model" if calls_model and not stated else "other")
    content: dict[str, Any] = {}
    if stated not in _SILENT_KINDS:
        sent, received = prompt or attributes.first(*_INPUTS), reply or attributes.first(*_OUTPUTS)
        content = content_of(kind, sent, received)
        if instructions := system_message(attributes.get("gen_ai.system_instructions")):
            content["prompt"] = instructions + [m for m in content.get("prompt", []) if m not in instructions]
    tool = attributes.first("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    own = filled(
        error=span.error,
        call_id=attributes.id("gen_ai.tool.call.id", "tool_call.id", "tool.id"),
    )
    return Step(
        id=span.id,
        parent=span.parent,
        kind=kind,
        name=as_text(tool) or span.name.removeprefix("execute_tool "),
        start=span.start,
        end=span.end,
        metadata=storable(_metadata(span, kind)),
        evaluations=storable(_evaluations(attributes) + _evaluation_events(span.events)),
        **(content | own),
    )


def _evaluations(attributes: Fields) -> list[Fields]:
    if not any("evaluations." in key or "annotations." in key for key in attributes):
        return []
    return [one for name in _FEEDBACK for one in _numbered(attributes, f"{name}s", f"{name.split('.')[-1]}.")]


def _evaluation_events(events: Sequence[tuple[str, Fields]]) -> list[Fields]:
    names = {"name": "name", "label": "score.label", "score": "score.value", "explanation": "explanation"}
    return [
        Fields({ours: details.get(f"gen_ai.evaluation.{theirs}") for ours, theirs in names.items()})
        for name, details in events
        if name == "gen_ai.evaluation.result"
    ]


def _metadata(span: Span, kind: StepKind) -> dict[str, Any]:
    attributes = span.attributes
    model = attributes.first("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
    model = model or attributes.get("langfuse.observation.model.name")
    common = filled(
        model=model if kind == "model" else None,
        service=attributes.get("service.name"),
        service_version=attributes.get("service.version"),
        environment=attributes.first("deployment.environment.name", "deployment.environment"),
        agent=attributes.first("gen_ai.agent.name", "agent.name"),
        session_id=attributes.first("gen_ai.conversation.id", "session.id"),
        user_id=attributes.get("user.id"),
        tags=attributes.get("tag.tags"),
    )
    if span.parent is not None:
        return common
    return {**as_mapping(attributes.get("metadata")), **common, **filled(name=span.name)}


def _prompt(attributes: Fields, events: Sequence[tuple[str, Fields]]) -> list[Any]:
    from_events = [
        _event_message(details, found[1])
        for name, details in events
        if (found := _MESSAGE_EVENT.fullmatch(name))
    ]
    return (
        attributes.items_in("gen_ai.input.messages")
        or _flattened_messages(attributes, "llm.input_messages", "user")
        or _flattened_messages(attributes, "gen_ai.prompt", "user")
        or from_events
    )


def _reply(attributes: Fields, events: Sequence[tuple[str, Fields]]) -> list[Any]:
    choices = [_event_message(details, "assistant") for name, details in events if name == "gen_ai.choice"]
    return (
        attributes.items_in("gen_ai.output.messages")
        or _flattened_messages(attributes, "llm.output_messages", "assistant")
        or _flattened_messages(attributes, "gen_ai.completion", "assistant")
        or choices[:1]
    )


def _event_message(details: Fields, role: str) -> dict[str, Any]:
    body = as_mapping(details.get("gen_ai.event.content")) or details
    message = as_mapping(body.get("message")) or {"content": body.get("message"), **body}
    return {**message, "role": role, "content": _parts_or_text(message.get("content"))}


def _flattened_messages(attributes: Fields, prefix: str, usual_role: str) -> list[dict[str, Any]]:
    messages = []
    for flat in _numbered(attributes, prefix, "message."):
        parts = [
            {"type": part.get("type", "text"), "text": part.get("text")}
            for part in _numbered(flat, "contents", "message_content.")
        ]
        calls = [
            _flattened_call(call.get("id"), call, "function.")
            for call in _numbered(flat, "tool_calls", "tool_call.")
        ]
        if flat.first("function_call_name", "function_call.name"):
            calls.append(_flattened_call(None, flat, "function_call_", "function_call."))
        message = {
            "role": flat.text("role") or usual_role,
            "content": parts or _parts_or_text(flat.get("content")),
            "tool_calls": calls,
        }
        messages.append(message | {"tool_call_id": flat.get("tool_call_id"), "name": flat.get("name")})
    return messages


def _flattened_call(call_id: Any, flat: Fields, *prefixes: str) -> dict[str, Any]:
    def field(*names: str) -> Any:
        return flat.first(*(prefix + name for prefix in (*prefixes, "") for name in names))

    return {"id": call_id, "name": field("name"), "arguments": field("arguments", "arguments_json")}


def _parts_or_text(content: Any) -> Any:
    """Decode content that is a list of parts written as JSON, since an attribute cannot hold one."""
    parts = decoded(content)
    is_parts = (
        isinstance(parts, list) and parts and all({"type", "text"} & as_mapping(p).keys() for p in parts)
    )
    return parts if is_parts else content


def _numbered(attributes: Fields, prefix: str, wrapper: str) -> list[Fields]:
    """Group the attributes `prefix.N.wrapper.name` into a list, in the order of N."""
    items: defaultdict[int, Fields] = defaultdict(Fields)
    for key, value in attributes.items():
        if key.startswith(prefix + "."):
            number, _, name = key[len(prefix) + 1 :].partition(".")
            if number.isdecimal() and len(number) < 10:
                items[int(number)][name.removeprefix(wrapper)] = value
    return [items[number] for number in sorted(items)]
