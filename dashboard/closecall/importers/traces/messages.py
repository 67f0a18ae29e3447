"""Converts chat messages in any vendor's spelling to our own, and builds a trace from them.

The spellings overlap and turn up inside each other's files, so one reader takes them all:
OpenAI chat and Responses, Anthropic, ShareGPT, LangChain, Gemini, Vercel, Pydantic AI and the GenAI conventions.
"""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from closecall.importers.traces.values import (
    Fields,
    as_flag,
    as_list,
    as_mapping,
    as_text,
    decoded,
    fields_of,
    is_blank,
    placeholder,
    storable,
    structure,
)
from closecall.model.errors import InputError
from closecall.model.limits import MAX_MESSAGES
from closecall.model.traces import Message, Role, ToolCall, Trace

_SPELLINGS: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human", "customer"),
    "assistant": ("assistant", "ai", "gpt", "chatgpt", "model", "bot", "chatbot", "agent", "bard", "bing"),
    "tool": ("tool", "function", "observation", "ipython", "toolresponse", "functionresponse"),
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}
_PART_ROLES: dict[str, Role] = {"system-prompt": "system", "user-prompt": "user", "text": "assistant"}
_PART_ROLES["retry-prompt"] = "system"
_CALL_TYPES = ("_call", "-call", "tool_use")
_RESULT_TYPES = ("_call_output", "_call_response", "tool_result", "tool-result")
_PRIVATE_TYPES = ("thinking", "redacted_thinking", "reasoning", "item_reference", "step-start")
_MEDIA_TYPES = re.compile(r"image|audio|video|file|document|blob|uri")
_CALL_TAG = re.compile(r"<tool_call>((?:(?!<tool_call>).)*?)</tool_call>", re.DOTALL)


def read_messages(value: Any) -> list[Message]:
    """Convert messages as they were recorded. `pair_tool_calls` links their calls and results."""
    items = structure(value)
    if not isinstance(items, list):
        raise InputError('the messages must be a JSON list, such as [{"role": "user", "content": "Hi"}]')
    if len(items) > MAX_MESSAGES:
        raise InputError(f"the trace has more than {MAX_MESSAGES:,} messages; split it")
    messages: list[Message] = []
    for number, item in enumerate(items, 1):
        if plain := _plain_message(item):
            messages.append(plain)
            continue
        fields = _message_fields(item)
        kind = _type_of(fields)
        if parts := _pydantic_ai_parts(fields):
            messages += _from_pydantic_ai(parts)
        elif role := _role_of(fields):
            messages += _message(role, fields)
        elif kind.endswith(_RESULT_TYPES):
            messages.append(_tool_result(fields))
        elif kind.endswith(_CALL_TYPES):
            _add_call(messages, _tool_call(fields))
        elif fields.get("from") in ("function_call", "tool_call"):
            calls = decoded(fields.get("value"))
            for call in calls if isinstance(calls, list) else [calls]:
                _add_call(messages, _tool_call(fields_of(call) or Fields(arguments=call)))
        elif kind not in _PRIVATE_TYPES and not kind.startswith("mcp_"):
            given = fields.text("role", "from")[:40]
            fault = f"has the unknown role {given!r}" if given else "has no role"
            raise InputError(f"message {number} {fault}; use system, user, assistant or tool")
    return messages


def is_message(value: Any) -> bool:
    fields = _message_fields(value)
    kind = _type_of(fields)
    is_item = kind.endswith(_CALL_TYPES + _RESULT_TYPES) or kind == "reasoning"
    return is_item or _role_of(fields) is not None or bool(_pydantic_ai_parts(fields))


def text_of(content: Any) -> str:
    """Return the readable text of a string, a part or a list of parts."""
    if isinstance(content, list) and all(_type_of(fields_of(part)) for part in content) and content:
        return "\n".join(filter(None, (_part_text(fields_of(part)) for part in content)))
    return as_text(content)


def _plain_message(item: Any) -> Message | None:
    """Read a message that is only a role and text, three times as fast as the general way."""
    if isinstance(item, dict) and len(item) == 2 and item.get("role") in ("system", "user", "assistant"):
        content = item.get("content")
        if isinstance(content, str) and "<tool_call>" not in content:
            return Message(role=item["role"], content=as_text(content), tool_calls=[])
    return None


def _message_fields(item: Any) -> Fields:
    fields = fields_of(item)
    if "kwargs" in fields:  # LangChain's serialised form ends its id with the class name.
        class_name = as_text((fields.items_in("id") or [""])[-1])
        return Fields(type=re.sub("Message(Chunk)?$", "", class_name)) | fields_of(fields["kwargs"])
    if "data" in fields and _role_of(fields):
        return fields | fields_of(fields["data"])
    return fields


def _type_of(fields: Mapping[str, Any]) -> str:
    kind = fields.get("type")
    return kind if isinstance(kind, str) else ""


def _role_of(fields: Fields) -> Role | None:
    given = fields.first("role", "from", "type")
    if not isinstance(given, str):
        return None
    return _ROLES.get(given) or _ROLES.get(
        given.strip().lower().replace("_", "").removesuffix("messagechunk")
    )


def _message(role: Role, fields: Fields) -> list[Message]:
    content = fields.first("content", "parts", "value", "text", "refusal")
    texts, calls, results = _split_parts(content)
    if role == "tool" and _defines_a_tool(content) and "toolcallid" not in fields:
        return []
    if role == "tool":
        return results or [_tool_result(fields)]
    listed = fields.items_in("toolcalls") or as_list(fields.part("additionalkwargs").get("toolcalls"))
    if "functioncall" in fields and not listed:
        listed = [fields["functioncall"]]
    # LangChain keeps an Anthropic call both as a block and in the list.
    calls = [_tool_call(fields_of(call)) for call in listed] or calls
    text = "\n".join(filter(None, texts))
    if role == "assistant" and "<tool_call>" in text and not calls:
        calls = [_tool_call(fields_of(tag) or Fields(arguments=tag)) for tag in _CALL_TAG.findall(text)]
        text = _CALL_TAG.sub("", text).strip()
    if results and not text and not calls:
        return results
    own = Message(role=role, content=text, tool_calls=calls, name=fields.id("speaker"))
    # A user's text follows the results that it carries. A server-side tool's result follows its call.
    if role == "user" or not calls:
        return [*results, own]
    if not results:
        return [own]
    return [
        Message(role=role, tool_calls=calls),
        *results,
        *([Message(role=role, content=text)] if text else []),
    ]


def _defines_a_tool(content: Any) -> bool:
    """Whether content is a tool's definition, which LangChain adds to prompts under the role `tool`."""
    fields = fields_of(content)
    tool = fields.part("function") or fields
    return "name" in tool and (
        _type_of(fields) == "function" or bool(tool.keys() & {"parameters", "inputschema"})
    )


def _pydantic_ai_parts(fields: Fields) -> list[Fields]:
    parts = fields.first("parts", "content")
    is_listed = isinstance(parts, list) and parts and isinstance(parts[0], dict) and "part_kind" in parts[0]
    return list(map(fields_of, parts)) if is_listed else []


def _from_pydantic_ai(parts: list[Fields]) -> list[Message]:
    """Split a Pydantic AI message, whose parts may have several roles, into messages."""
    messages: list[Message] = []
    for part in parts:
        kind = part.text("partkind")
        if kind.endswith("tool-call"):
            _add_call(messages, _tool_call(part | {"arguments": part.first("args", "content")}))
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and "toolname" in part):
            messages.append(_tool_result(part | {"iserror": kind == "retry-prompt"}))
        elif role := _PART_ROLES.get(kind):
            messages += _message(role, part)
    return messages


def _split_parts(content: Any) -> tuple[list[str], list[ToolCall], list[Message]]:
    if isinstance(content, Mapping) and _type_of(content):
        content = [content]
    if not isinstance(content, list):
        return [as_text(content)], [], []
    texts, calls, results = [], [], []
    for part in content:
        fields = Fields() if isinstance(part, str) else fields_of(part)
        kind = _type_of(fields)
        if kind.endswith(_RESULT_TYPES) or "functionresponse" in fields:
            results.append(_tool_result(fields.part("functionresponse") or fields))
        elif kind.endswith(_CALL_TYPES) or "functioncall" in fields:
            calls.append(_tool_call(fields.part("functioncall") or fields))
        else:
            texts.append(_part_text(fields) if fields else as_text(part))
    return texts, calls, results


def _part_text(part: Fields) -> str:
    kind = _type_of(part)
    if kind in _PRIVATE_TYPES or part.get("thought") is True:
        return ""
    if media := _MEDIA_TYPES.search(kind):
        return placeholder(part.text("modality") or media[0])
    if inline := part.part("inlinedata", "filedata"):
        return placeholder(inline.text("mimetype").partition("/")[0])
    text = part.first("text", "content", "refusal")
    if text is None and "text" not in kind:
        return as_text({name: value for name, value in part.items() if name != "encryptedcontent"})
    return text_of(text)


def _tool_call(fields: Fields) -> ToolCall:
    inner = fields.part("function", "custom") or fields
    name = inner.id("name", "toolname") or _type_of(fields).removesuffix("_call")
    return ToolCall(
        id=fields.id("callid", "toolcallid", "id"),
        name=as_text(name) or "unnamed",
        arguments=inner.text("arguments", "input", "args", "parameters", "action", "servertoolcall"),
    )


def _tool_result(fields: Fields) -> Message:
    content = fields.first(
        "content", "output", "response", "result", "value", "parts", "servertoolcallresponse"
    )
    error = fields.get("error")
    failed = as_flag(fields.get("iserror")) or fields.get("status") == "error"
    if is_blank(content) and isinstance(error, str):
        content = error
    if isinstance(content, Mapping) and content.keys() == {"type", "value"}:  # Vercel wraps each output.
        failed = failed or _type_of(content).startswith("error")
        content = as_mapping(content)["value"]
    return Message(
        role="tool",
        content=text_of(content),
        tool_call_id=fields.id("toolcallid", "tooluseid", "callid", "id"),
        name=fields.id("name", "toolname"),
        is_error=failed or bool(error),
    )


def _add_call(messages: list[Message], call: ToolCall) -> None:
    """Add a lone tool call to the assistant's turn just before it, or to a new turn."""
    turn = messages.pop() if messages and messages[-1].role == "assistant" else Message(role="assistant")
    messages.append(turn.but(tool_calls=[*turn.tool_calls, call]))


def pair_tool_calls(messages: list[Message]) -> list[Message]:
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
                    call = call.but(id=f"call-{len(made_up) + 1}")
                    made_up.add(call.id)
                waiting[call.id] = call
                by_name[call.name].append(call)
                calls.append(call)
            if calls != message.tool_calls:
                message = message.but(tool_calls=calls)
        elif message.role == "tool":
            answered = waiting.get(message.tool_call_id) or _next_waiting(message, waiting, by_name)
            if answered and (message.tool_call_id in (None, answered.id) or answered.id in made_up):
                del waiting[answered.id]
                link = {"tool_call_id": answered.id, "name": message.name or answered.name}
                message = message.but(**link)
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
    """Build a trace. By default its input is the user's first message, and its output the last answer."""
    has_text = any(message.content.strip() or message.tool_calls for message in messages)
    return Trace(
        id=trace_id,
        dataset=dataset,
        timestamp=timestamp,
        input=input or next(iter(texts_by("user", messages)), None),
        output=output or next(reversed(texts_by("assistant", messages)), None),
        messages=pair_tool_calls(messages) if has_text else [],
        metadata=storable(metadata) if metadata else {},
        duration_ms=duration_ms,
    )


def filled(**metadata: Any) -> dict[str, Any]:
    return {name: value for name, value in metadata.items() if not is_blank(value) and value != []}
