"""One small conversation, written by us in every trace format."""

import json

from closecall.importers.traces import detect

QUESTION, ANSWER, SYSTEM = "Is locker 12 free?", "It is.", "You manage lockers."
ARGUMENTS = '{"n": 12}'
TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
START = 1_790_000_000


def read(records):
    return list(detect(records[:5]).read(enumerate(records, 1), "default"))


def traces_in(records):
    found = read(records)
    assert [item.problem for item in found if item.problem] == []
    return [item.trace for item in found if item.trace]


def time(second):
    return f"2026-09-21T14:13:{20 + second}Z"


CALL = {"id": "c1", "type": "function", "function": {"name": "locker", "arguments": ARGUMENTS}}
CHAT = [
    {"role": "system", "content": SYSTEM},
    {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "free"},
    {"role": "assistant", "content": ANSWER},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "locker", "arguments": {"n": 12}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "free"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
]


def span(number, attributes, parent=1, trace_id=TRACE_ID, **fields):
    return {
        "traceId": trace_id,
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == 1 else f"{parent:016x}",
        "name": "step",
        "startTimeUnixNano": str((START + number) * 10**9),
        "endTimeUnixNano": str((START + (9 if number == 1 else number)) * 10**9 + 500_000_000),
        "attributes": wrapped(attributes),
        **fields,
    }


def wrapped(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def envelope(*spans):
    resource = {"attributes": wrapped({"service.name": "lockers"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def gen_ai_call(history):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        "gen_ai.input.messages": json.dumps(PARTS[:history]),
        "gen_ai.output.messages": json.dumps([PARTS[history]]),
    }


GEN_AI_TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "locker",
    "gen_ai.tool.call.id": "c1",
    "gen_ai.tool.call.arguments": ARGUMENTS,
    "gen_ai.tool.call.result": "free",
}
GEN_AI_SPANS = [span(1, {}), span(2, gen_ai_call(1)), span(3, GEN_AI_TOOL), span(4, gen_ai_call(3))]

OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "system",
    "llm.input_messages.0.message.content": SYSTEM,
    "llm.input_messages.1.message.role": "user",
    "llm.input_messages.1.message.contents.0.message_content.text": QUESTION,
    "llm.input_messages.2.message.role": "assistant",
    "llm.input_messages.2.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.name": "locker",
    "llm.input_messages.2.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    "llm.input_messages.10.message.role": "tool",
    "llm.input_messages.10.message.tool_call_id": "c1",
    "llm.input_messages.10.message.content": "free",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": ANSWER,
}
OLD_GEN_AI = {
    "gen_ai.prompt.0.role": "system",
    "gen_ai.prompt.0.content": SYSTEM,
    "gen_ai.prompt.1.role": "user",
    "gen_ai.prompt.1.content": QUESTION,
    "gen_ai.prompt.2.role": "assistant",
    "gen_ai.prompt.2.tool_calls.0.id": "c1",
    "gen_ai.prompt.2.tool_calls.0.name": "locker",
    "gen_ai.prompt.2.tool_calls.0.arguments": ARGUMENTS,
    "gen_ai.prompt.3.role": "tool",
    "gen_ai.prompt.3.content": "free",
    "gen_ai.completion.0.content": ANSWER,
}
EVENTS = [
    {"name": f"gen_ai.{name}", "attributes": wrapped(details)}
    for name, details in [
        ("system.message", {"content": SYSTEM}),
        ("user.message", {"content": QUESTION}),
        ("assistant.message", {"tool_calls": json.dumps([CALL])}),
        ("tool.message", {"id": "c1", "content": "free"}),
        ("choice", {"message": json.dumps({"content": ANSWER})}),
    ]
]
PHOENIX_HISTORY = [
    {"message.role": "system", "message.content": SYSTEM},
    {"message.role": "user", "message.content": QUESTION},
    {"message": {"role": "assistant", "tool_calls": [{"tool_call": CALL}]}},
    {"message.role": "tool", "message.content": "free", "message.tool_call_id": "c1"},
]


def observation(number, kind, sent, received):
    ids = {"id": f"o{number}", "traceId": "t1", "name": "locker", "startTime": time(number)}
    return ids | {"type": kind, "input": json.dumps(sent), "output": json.dumps(received)}


OBSERVATIONS = [
    observation(3, "GENERATION", {"messages": CHAT[:4]}, ANSWER),
    observation(1, "GENERATION", CHAT[:2], CHAT[2]),
    observation(2, "TOOL", {"n": 12}, "free"),
]


def run(number, kind, sent, received):
    ids = {"id": f"r{number}", "name": "locker", "start_time": time(number)}
    return ids | {"run_type": kind, "inputs": sent, "outputs": received}


def event(second, kind, **fields):
    return {"timestamp": time(second), "session_id": "s1", "agent_id": "desk", "type": kind, **fields}


SDK_EVENTS = [
    event(0, "agent_start", goal=QUESTION),
    event(1, "model_request", system=SYSTEM, messages=CHAT[1:2]),
    event(2, "tool_use", tool_name="locker", tool_call_id="c1", input={"n": 12}),
    event(3, "tool_result", tool_name="locker", tool_call_id="c1", output="free"),
    event(4, "model_request", system=SYSTEM, messages=CHAT[1:4]),
    event(5, "model_response", content=ANSWER),
    event(6, "agent_end", outcome="success", summary="Checked a locker"),
]
EXPORTED_EVENTS = [
    {"session_id": "s1", "agent_id": "desk", "event_type": e["type"], "ts": e["timestamp"], "payload": e}
    for e in reversed(SDK_EVENTS)
]
ANTHROPIC = [
    {"role": "user", "content": QUESTION},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Let me look."},
            {"type": "tool_use", "id": "c1", "name": "locker", "input": {"n": 12}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "free"}]},
    {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
]
RESPONSE = {
    "instructions": SYSTEM,
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "locker", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c1", "output": "free"},
    ],
    "output": [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    ],
}
LEGACY_CHAT = [
    *CHAT[:2],
    {"role": "assistant", "function_call": CALL["function"]},
    {"role": "function", "name": "locker", "content": "free"},
]
SHAREGPT_CALL = json.dumps({"name": "locker", "arguments": {"n": 12}})
TAU2_CALL = {"role": "assistant", "tool_calls": [{"id": "c1", "name": "locker", "arguments": {"n": 12}}]}
TAU2 = [*CHAT[:2], TAU2_CALL, {"role": "tool", "id": "c1", "content": "free", "error": False}, CHAT[4]]


def sharegpt(call):
    turns = [("human", QUESTION), call, ("observation", "free"), ("gpt", ANSWER)]
    return [{"system": SYSTEM, "conversations": [{"from": who, "value": text} for who, text in turns]}]


# An example's name, then the format that it must be taken for and its records.
EXAMPLES = {
    "chat": ("OpenAI chat", [{"messages": CHAT}]),
    "legacy chat log": (
        "OpenAI chat",
        [{"request": {"messages": LEGACY_CHAT}, "response": {"choices": [{"message": CHAT[4]}]}}],
    ),
    "bare messages": ("Chat messages", CHAT),
    "responses": ("OpenAI Responses", [RESPONSE]),
    "anthropic": (
        "Anthropic messages",
        [{"system": [{"type": "text", "text": SYSTEM}], "messages": ANTHROPIC}],
    ),
    "sharegpt": ("ShareGPT", sharegpt(("function_call", SHAREGPT_CALL))),
    "sharegpt tags": ("ShareGPT", sharegpt(("gpt", f"<tool_call>{SHAREGPT_CALL}</tool_call>"))),
    "tau": (
        "tau-bench",
        [{"task_id": 3, "trial": 1, "reward": 1.0, "info": {"task": "hidden"}, "traj": CHAT}],
    ),
    "tau2": (
        "tau-bench",
        [{"simulations": [{"id": "u1", "task_id": "3", "messages": TAU2, "reward_info": {"reward": 0}}]}],
    ),
    "gen_ai": ("OTLP JSON", [envelope(*GEN_AI_SPANS[:1:-1]), envelope(*GEN_AI_SPANS[:2])]),
    "gen_ai flattened": ("OTLP JSON", [envelope(span(1, OLD_GEN_AI))]),
    "gen_ai events": ("OTLP JSON", [envelope(span(1, {}, events=EVENTS))]),
    "gen_ai prompt": (
        "OTLP JSON",
        [envelope(span(1, {"gen_ai.prompt": json.dumps(CHAT[:4]), "gen_ai.completion": ANSWER}))],
    ),
    "openinference": ("OTLP JSON", [envelope(span(1, OPENINFERENCE))]),
    "phoenix api": (
        "Phoenix spans",
        [
            {
                "data": [
                    {
                        "context": {"trace_id": "t", "span_id": "s"},
                        "start_time": time(0),
                        "attributes": OPENINFERENCE,
                    }
                ]
            }
        ],
    ),
    "phoenix frame": (
        "Phoenix spans",
        [
            {
                "context.trace_id": "t",
                "context.span_id": "s",
                "span_kind": "LLM",
                "start_time": "2026-09-21 14:13:20+00:00",
                "attributes.llm.input_messages": repr(PHOENIX_HISTORY),
                "attributes.llm.output_messages": [{"message.role": "assistant", "message.content": ANSWER}],
            }
        ],
    ),
    "langfuse api": ("Langfuse", [{"data": OBSERVATIONS, "meta": {"cursor": None}}]),
    "langfuse rows": ("Langfuse", OBSERVATIONS),
    "langfuse download": (
        "Langfuse",
        [{"trace": {"id": "t1", "input": json.dumps(QUESTION), "scores": []}, "observations": OBSERVATIONS}],
    ),
    "langsmith nested": (
        "LangSmith",
        [
            run(0, "chain", {"question": QUESTION}, {"answer": ANSWER})
            | {
                "child_runs": [
                    run(1, "llm", {"messages": CHAT[:2]}, {"choices": [{"message": CHAT[2]}]}),
                    run(2, "tool", {"n": 12}, {"output": "free"}),
                    run(3, "llm", {"messages": CHAT[:4]}, None),
                ]
            }
        ],
    ),
    "failproof sdk": ("FailproofAI events", SDK_EVENTS),
    "failproof export": ("FailproofAI events", [{"events": EXPORTED_EVENTS, "next_cursor": None}]),
}
