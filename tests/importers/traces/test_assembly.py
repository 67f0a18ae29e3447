import json

from support.trace_examples import (
    ANSWER,
    GEN_AI_SPANS,
    GEN_AI_TOOL,
    QUESTION,
    envelope,
    gen_ai_call,
    span,
    traces_in,
)


def call(number, prompt, reply, system=None, parent=1):
    roles = ["user", "assistant"] * len(prompt)
    messages = [
        {"role": role, "content": text} for role, text in zip(roles[-len(prompt) - 1 :], prompt, strict=False)
    ]
    messages = [{"role": "system", "content": system}] * bool(system) + messages
    return span(number, {"gen_ai.prompt": json.dumps(messages), "gen_ai.completion": reply}, parent)


def texts(*spans):
    [trace] = traces_in([envelope(*spans)])
    return [message.content for message in trace.messages]


def test_history_is_dropped_but_a_repeated_answer_is_not():
    spans = [call(2, ["yes"], "Sure?"), call(3, ["yes", "Sure?", "yes"], "Done")]
    assert texts(*spans) == ["yes", "Sure?", "yes", "Done"]


def test_a_prompt_may_hold_only_recent_history():
    spans = [call(2, ["yes"], "A"), call(3, ["yes", "A", "no"], "B"), call(4, ["B", "yes"], "C")]
    assert texts(*spans) == ["yes", "A", "no", "B", "yes", "C"]


def test_a_system_prompt_that_tells_the_time_is_kept_once():
    spans = [call(2, ["Hi"], "Hello", "It is 9:00"), call(3, ["Hi", "Hello", "Bye"], "Bye", "It is 9:01")]
    assert texts(*spans) == ["It is 9:00", "Hi", "Hello", "Bye", "Bye"]


def test_a_failed_tool_span_marks_the_result_that_a_prompt_recorded():
    failed = span(3, GEN_AI_TOOL, status={"code": 2, "message": "jammed"})
    [trace] = traces_in([envelope(*GEN_AI_SPANS[:2], failed, GEN_AI_SPANS[3])])
    assert [message.is_error for message in trace.messages if message.role == "tool"] == [True]


def test_a_tool_span_supplies_a_result_that_no_prompt_recorded():
    assert texts(span(2, gen_ai_call(1)), span(3, GEN_AI_TOOL))[-1] == "free"


def test_what_a_tool_does_inside_is_not_part_of_the_conversation():
    assert "Summarise" not in texts(*GEN_AI_SPANS, call(5, ["Summarise"], "free", parent=3))


def test_a_trace_without_model_calls_has_its_own_input_and_output():
    root = span(1, {"input.value": json.dumps({"question": QUESTION, "k": 3}), "output.value": ANSWER})
    assert texts(root, span(2, {"input.value": "inner", "output.value": "inner"})) == [QUESTION, ANSWER]


def test_spans_that_are_each_others_parents_still_make_a_trace():
    assert texts(span(2, {}, parent=3), span(3, {}, parent=2), call(4, ["Hi"], "Hello", parent=2)) == [
        "Hi",
        "Hello",
    ]
