import json

import pytest

from closecall.importers.traces import detect, parse_messages
from closecall.model.errors import InputError
from support.trace_examples import (
    ANSWER,
    CHAT,
    EXAMPLES,
    EXPORTED_EVENTS,
    OBSERVATIONS,
    OPENINFERENCE,
    QUESTION,
    SYSTEM,
    TRACE_ID,
    envelope,
    read,
    run,
    span,
    time,
    traces_in,
)


def as_cells(record):
    """The record as a spreadsheet would hold it."""
    return {
        name.upper(): value if isinstance(value, str) else "" if value is None else json.dumps(value)
        for name, value in record.items()
    }


@pytest.mark.parametrize("saved", [dict, as_cells])
@pytest.mark.parametrize("example", [name for name in EXAMPLES if name != "bare messages"])
def test_every_format_gives_the_same_conversation(example, saved):
    name, records = EXAMPLES[example]
    records = [saved(record) for record in records]
    assert detect(records).name == name
    [trace] = traces_in(records)
    assert [(message.role, message.content) for message in trace.messages] == [
        ("system", SYSTEM),
        ("user", QUESTION),
        ("assistant", ""),
        ("tool", "free"),
        ("assistant", ANSWER),
    ]
    [call], result = trace.messages[2].tool_calls, trace.messages[3]
    assert (call.name, json.loads(call.arguments)) == ("locker", {"n": 12})
    assert call.id and (result.tool_call_id, result.name, result.is_error) == (call.id, "locker", False)
    assert (trace.input, trace.output) == (QUESTION, ANSWER)


def test_a_bare_list_of_messages_is_one_conversation():
    assert traces_in(CHAT) == traces_in([{"messages": CHAT}])
    rows = [{"conversation_id": name, **message} for message in CHAT for name in "ab"]
    assert [(trace.id, len(trace.messages)) for trace in traces_in(rows)] == [("a", 5), ("b", 5)]


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "input": "Hi", "output": "Hello", "timestamp": time(0)},
        {"messages": CHAT, "choice": "lockers", "confidence": 0.9},
        {"messages": CHAT, "gold": "lockers"},
        {"id": "a", "messages": 12, "data": [1, 2]},
    ],
)
def test_plain_tables_are_left_to_the_table_importer(record):
    assert detect([record]) is None


def test_ids_come_from_content_and_occurrence():
    first, other, twin = traces_in([{"messages": CHAT}, {"messages": CHAT[:2]}, {"messages": CHAT}])
    assert twin.id == f"{first.id}-2" != other.id
    assert traces_in([{"messages": CHAT[:2]}])[0].id == other.id


def test_base64_and_upper_case_ids_name_the_same_trace():
    spellings = ["CvdlGRbNQ92ESOshHIAxnA==", TRACE_ID.upper()]
    spans = [span(number, OPENINFERENCE, trace_id=text) for number, text in enumerate(spellings, 1)]
    assert [trace.id for trace in traces_in([envelope(*spans)])] == [TRACE_ID]


@pytest.mark.parametrize(("example", "label"), [("tau", "true"), ("tau2", "false")])
def test_a_reward_is_a_gold_label_and_never_evidence(example, label):
    trace, gold = read(EXAMPLES[example][1])
    assert trace.trace.metadata.keys() == {"task_id", "trial"}
    assert "hidden" not in trace.trace.model_dump_json()
    assert (gold.label["trace_id"], gold.label["question"]) == (trace.trace.id, "task_success")
    assert gold.label["label"] == label


def test_answers_beside_a_chat_stay_out_of_its_metadata():
    [trace] = traces_in([{"messages": CHAT, "reward": 1, "info": {"a": 1}, "expected": "x", "plan": "pro"}])
    assert trace.metadata == {"plan": "pro"}


def test_media_becomes_a_placeholder():
    image = "data:image/png;base64,iVBORw0KGgo="
    parts = [
        {"type": "image_url", "image_url": {"url": image}},
        {"type": "input_audio", "input_audio": {"data": "UklGRg=="}},
        {"type": "document", "source": {"type": "base64", "data": "JVBERi0="}},
        {"type": "text", "text": f"See {image} please"},
    ]
    [message] = parse_messages([{"role": "user", "content": parts}])
    assert message.content == "[image]\n[audio]\n[file]\nSee [image] please"


def test_results_without_ids_find_their_calls_by_name_then_order():
    calls = [{"name": name, "arguments": "{}"} for name in ("a", "b", "c")]
    results = [{"role": "tool", "content": "", "name": name} for name in ("c", None, None)]
    turn, *answers = parse_messages(json.dumps([{"role": "assistant", "tool_calls": calls}, *results]))
    names = {call.id: call.name for call in turn.tool_calls}
    assert [names[answer.tool_call_id] for answer in answers] == ["c", "a", "b"]


def test_unusable_messages_say_what_is_wrong():
    with pytest.raises(InputError, match="message 2 has the unknown role 'narrator'"):
        parse_messages([CHAT[0], {"role": "narrator", "content": "Later"}])
    with pytest.raises(InputError, match="must be a JSON list"):
        parse_messages("[{")


def test_one_bad_record_does_not_cost_the_others():
    dated = [{"messages": CHAT, "timestamp": text} for text in ("03/04/2026", "25 March 2026 10:00", "soon")]
    ambiguous, good, bad = read(dated)
    assert "the day or the month first" in ambiguous.problem
    assert good.trace.timestamp.isoformat() == "2026-03-25T10:00:00+00:00"
    assert (bad.line, "'soon' is not a date" in bad.problem) == (3, True)


def test_traces_without_text_are_kept_and_reported():
    trace, note = read([envelope(span(1, {"gen_ai.operation.name": "chat"}))])
    assert (trace.trace.conversation, trace.trace.duration_ms) == ([], 8500)
    assert "No text was captured in 1 trace" in note.note
    without_payloads = [{**event, "payload": None, "summary": "An event"} for event in EXPORTED_EVENTS]
    assert "--full" in read([{"events": without_payloads}])[-1].note


def test_a_patch_wins_even_when_it_comes_before_its_post():
    post = run(0, "chain", {"question": QUESTION}, {}) | {"operation": "post", "trace_id": "t"}
    patch = {"operation": "patch", "id": "r0", "dotted_order": "x", "outputs": {"output": ANSWER}}
    assert traces_in([patch, post])[0].output == ANSWER


def test_langfuse_scores_become_results():
    def score(name, data_type, value, **fields):
        return {"traceId": "t1", "name": name, "dataType": data_type, "value": value, **fields}

    decision = {"typesafe": {"confidence": 0.6, "probabilities": {"bags": 0.8, "seats": 0.2}, "model": "m-1"}}
    found = read(
        [
            *OBSERVATIONS,
            score("Helpful?", "NUMERIC", "0,25", comment="Too short"),
            score("Helpful?", "NUMERIC", 0.5),
            score("polite", "BOOLEAN", 0, stringValue="False"),
            score("desk", "CATEGORICAL", 0, stringValue="bags", metadata=json.dumps(decision)),
            score("stars", "NUMERIC", 4),
            score("latency", "NUMERIC", 812.5),
            score("desk", "CATEGORICAL", "seats", source="ANNOTATION"),
        ]
    )
    results = [item.result for item in found if item.result]
    assert [(r["classifier"], r["trial"], r["kind"], r.get("choice"), r.get("score")) for r in results] == [
        ("helpful", 0, "score", None, 0.25),
        ("helpful", 1, "score", None, 0.5),
        ("polite", 0, "noul", "false", 0),
        ("desk", 0, "choice", "bags", None),
        ("stars", 0, "choice", "4", None),
    ]
    assert results[0]["reason"] == "Too short"
    assert (results[3]["confidence"], results[3]["probabilities"], results[3]["model"]) == (
        0.6,
        [0.8, 0.2],
        "m-1",
    )
    assert [(item.label["question"], item.label["label"]) for item in found if item.label] == [
        ("desk", "seats")
    ]
    assert found[-1].note.startswith("Left out 1 score called 'latency': the values go outside 0 to 1")


def test_a_langfuse_table_of_traces_has_a_column_for_each_score():
    row = {"id": "t1", "timestamp": time(0), "bookmarked": "false", "tags": '["a"]', "helpful": "[0.5]"}
    trace, result = read([row | {"input": json.dumps(QUESTION), "output": ANSWER}])
    assert (trace.trace.input, trace.trace.output) == (QUESTION, ANSWER)
    assert (result.result["classifier"], result.result["score"]) == ("helpful", 0.5)


def test_failproof_evaluations_become_bare_scores():
    done = {"session_id": "s1", "agent_id": "desk", "scores": {"calm": 0.75}, "reasoning": {"calm": "Even"}}
    failed = {"session_id": "s2", "agent_id": "desk", "scores": None, "error": "timed out"}
    found, left_out = read([{"evaluations": [done, failed], "next_cursor": None}])
    assert "timed out" in left_out.note
    assert [found.result[name] for name in ("trace_id", "classifier", "score", "reason")] == [
        "s1",
        "calm",
        0.75,
        "Even",
    ]
