"""What the tracing tools write today, from the types in their own clients."""

import json
from pathlib import Path

import pytest

from support import reading
from support.trace_examples import read, time, traces_in

ASKED, ANSWERED = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}


def turns(trace):
    return [(m.role, m.content or m.tool_calls[0].arguments) for m in trace.messages]


def answers(records):
    found = read(records)
    assert not [item.problem for item in found if item.problem]
    return [item.result for item in found if item.result], [item.label for item in found if item.label]


def score(name, value, kind="NUMERIC", **fields):
    subject = {"kind": "observation", "id": "o1", "traceId": "t1"}
    return {"id": name, "name": name, "dataType": kind, "value": value, "subject": subject} | fields


def span(name, kind, attributes, parent="s0", second=1):
    context = {"trace_id": "t1", "span_id": name}
    times = {"start_time": time(second), "end_time": time(second + 1)}
    return {
        "name": name,
        "context": context,
        "span_kind": kind,
        "parent_id": parent,
        "attributes": attributes,
    } | times


ROOT = span("s0", "AGENT", {"input.value": "Hi", "output.value": "Hello"}, None, 0)


@pytest.mark.parametrize("provider", ["typesafe", "openai"])
def test_langfuse_decision_scores(provider):
    level = {"type": "score", "confidence": 0.6, "probabilities": {"1": 0.74, "2": 0.26}}
    level["legend"] = {"0": "Calm", "1": "Annoyed", "2": "Angry"}
    (mood, rude), _ = answers(
        [
            {
                "data": [
                    score("mood", 1.26, metadata={provider: level}, comment="1.26 ≈ level 1"),
                    score("rude", 0.03, metadata={provider: {"type": "noul", "model": "m-1"}}),
                ]
            }
        ]
    )
    assert (mood["trace_id"], mood["kind"], mood["choice"], mood["score"]) == ("t1", "score", "Annoyed", 0.63)
    assert (mood["labels"], mood["probabilities"]) == (["Calm", "Annoyed", "Angry"], [None, 0.74, 0.26])
    assert "reason" not in mood
    assert (rude["kind"], rude["choice"], rude["probabilities"]) == ("noul", "false", [0.03, 0.97])


def test_a_langfuse_prefill_is_no_persons_label():
    prefill = score("desk", "bags", "CATEGORICAL", source="ANNOTATION", subject={"kind": "trace", "id": "t2"})
    (result,), (label,) = answers([prefill, prefill | {"id": "b", "value": "seats", "authorUserId": "u1"}])
    assert (result["trace_id"], result["choice"]) == ("t2", "bags")
    assert (label["label"], label["reviewer"]) == ("seats", "u1")


def test_a_tools_definition_is_no_message():
    (trace,) = reading.read(Path(__file__).parents[1] / "inputs", None, "tool-definitions.json").traces
    assert (len(json.loads(trace["messages"])), trace["tool_calls"]) == (2, 0)


def test_phoenix_annotations_are_labels_or_results_by_who_made_them():
    human = {
        "id": "A1",
        "span_id": "s0",
        "name": "desk",
        "annotator_kind": "HUMAN",
        "result": {"label": "bags"},
    }
    model = {
        "trace_id": "t1",
        "name": "desk",
        "annotator_kind": "LLM",
        "result": {"label": "seats", "score": 1},
    }
    (result,), (label,) = answers([human, model, human | {"id": "A2", "name": "note"}, ROOT])
    assert (result["choice"], label["trace_id"], label["label"]) == ("seats", "t1", "bags")
    assert answers([human])[1][0]["trace_id"] == "s0"
    joined = ROOT | {"annotation_name": "desk", "annotator_kind": "HUMAN", "result.label": "bags"}
    assert (answers([joined])[1][0]["question"], len(traces_in([joined]))) == ("desk", 1)


def test_a_decision_span_is_not_the_agents_turn_and_evaluations_are_results():
    silent = span("s0", "AGENT", {"input.value": "Hi"}, None, 0)
    told = {"evaluations.0.evaluation.name": "desk", "evaluations.0.evaluation.label": "bags"}
    records = [
        silent,
        span("s1", "DECISION", {"input.value": "Hi", "output.value": '{"choice": "x"}'} | told),
    ]
    assert turns(traces_in(records)[0]) == [("user", "Hi")]
    assert [(one["classifier"], one["choice"]) for one in answers(records)[0]] == [("desk", "bags")]


def test_spans_of_langfuses_sdk():
    said = {"type": "generation", "input": json.dumps([ASKED]), "output": json.dumps(ANSWERED)}
    records = [span("s0", "UNKNOWN", {f"langfuse.observation.{k}": v for k, v in said.items()}, None)]
    assert turns(traces_in(records)[0]) == [("user", "Hi"), ("assistant", "Hello")]


def test_an_unknown_role_is_not_the_users():
    said = [("user", "Hi"), ("critic", "Be brief")]
    attributes = {"llm.input_messages": [{"message": {"role": role, "content": text}} for role, text in said]}
    found = read([span("s0", "LLM", attributes, None)])
    assert turns(found[0].trace) == [("user", "Hi"), ("assistant", "Be brief")]
    assert found[1].note.endswith("unknown role as the agent's: critic.")


def test_a_server_side_tool_keeps_its_arguments_and_result():
    call = {"type": "server_tool_call", "id": "c", "name": "search", "server_tool_call": {"q": "bag"}}
    result = {"type": "server_tool_call_response", "id": "c", "server_tool_call_response": "Oslo"}
    (trace,) = traces_in([{"messages": [ASKED, {"role": "assistant", "parts": [call, result]}]}])
    assert turns(trace)[1:] == [("assistant", '{"q": "bag"}'), ("tool", "Oslo")]


def test_langsmith_v2_runs_and_feedback():
    root = {
        "id": "r0",
        "trace_id": "r0",
        "run_type": "CHAIN",
        "parent_run_ids": [],
        "metadata": {"plan": "pro"},
    }
    root |= {
        "inputs": {"input": "Hi"},
        "feedback_stats": {"tone": {"n": 1, "avg": 0.5}, "mean": {"n": 2, "avg": 1}},
    }
    call = {"id": "r1", "run_type": "LLM", "parent_run_ids": ["r0"], "metadata": {"step": 1}}
    call |= {"inputs": {"messages": [ASKED]}, "outputs": ANSWERED}
    thumb = {"run_id": "r1", "key": "good", "score": 1, "feedback_source": {"type": "app", "user_name": "qa"}}
    (trace,) = traces_in([{"items": [root, call]}])
    assert (trace.output, trace.metadata) == ("Hello", {"plan": "pro"})
    (result,), (label,) = answers([root, call, thumb])
    assert (result["classifier"], result["score"]) == ("tone", 0.5)
    assert (label["trace_id"], label["label"], label["reviewer"]) == ("r0", "1", "qa")


def test_failproof_with_pydantic_ai():
    def part(kind, content, **more):
        return {"part_kind": kind, "content": content, **more}

    tool = {"tool_name": "find", "tool_call_id": "c"}
    history = [
        {"kind": "request", "parts": [part("system-prompt", "Be kind"), part("user-prompt", "Hi")]},
        {"kind": "response", "parts": [part("thinking", "Hm"), part("tool-call", {"n": 1}, **tool)]},
        {"kind": "request", "parts": [part("tool-return", "Oslo", **tool)]},
    ]
    event = {"session_id": "s", "agent_id": "a", "timestamp": time(0)}
    reply = event | {"type": "model_response", "content": [part("text", "In Oslo")], "timestamp": time(1)}
    (trace,) = traces_in([event | {"type": "model_request", "messages": history}, reply])
    assert [text for _, text in turns(trace)] == ["Be kind", "Hi", '{"n": 1}', "Oslo", "In Oslo"]
