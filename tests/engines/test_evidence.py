import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closecall.engines.evidence import evidence_of
from closecall.engines.excerpts import MAX_EXCERPTS, combine, excerpts_of, size_of
from closecall.model.results import Answer
from closecall.model.traces import Message, ToolCall, Trace
from support.engine_helpers import DESK, MET, RUDE, ask, changed, conversation
from support.fake_provider import FakeProvider


def test_metadata_never_gives_the_answer_away():
    metadata = {
        "channel": "web",
        "plan": "gold",
        "gold": "x",
        "expectedOutput": "x",
        "Ground-Truth": "x",
        "reward": 1,
        "info": {"task": "x"},
        "info.task": "x",
        "desk": "x",
        "routed_to": "Baggage",
        "tags": ["vip", "baggage"],
        "nested": {"true_label": "x", "region": "eu"},
        "cell": '{"expected": "x", "tier": 2}',
    }
    evidence = evidence_of(Trace(id="t", metadata=metadata), changed(DESK, evidence=["metadata"]))
    assert evidence.fields["metadata"] == {
        "channel": "web",
        "plan": "gold",
        "tags": ["vip"],
        "nested": {"region": "eu"},
        "cell": {"tier": 2},
    }
    assert not evidence_of(Trace(id="t", metadata=metadata), DESK)


def test_a_tool_result_stays_with_its_call():
    call = Message(role="assistant", tool_calls=[ToolCall(name="find", arguments="{}")])
    trace = Trace(id="t", messages=[call, Message(role="tool", content="x" * 300)] * 6)
    for excerpt in excerpts_of(evidence_of(trace, DESK), 1000):
        assert [message["role"] for message in excerpt.state["messages"]] == ["assistant", "tool"] * 2


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from('a"é語\n'), st.integers(1, 3000)), min_size=1, max_size=30),
    st.integers(1500, 6000),
)
def test_excerpts_fit_and_keep_the_opening_and_the_end(texts, room):
    trace = conversation(*(letter * length for letter, length in texts))
    excerpts = excerpts_of(evidence_of(trace, changed(DESK, evidence=["input", "output", "messages"])), room)
    read = [turn for excerpt in excerpts for turn in excerpt.turns]
    assert all(size_of(excerpt.state) <= room for excerpt in excerpts)
    assert read == sorted(set(read))
    assert (read[0], read[-1]) == (0, len(texts) - 1)
    assert len(read) == len(texts) or len(excerpts) == MAX_EXCERPTS


@pytest.mark.parametrize("model", ["jev-latest", "chatty"])
def test_a_small_context_shrinks_the_excerpts_and_loses_no_turn(model):
    trace = conversation(*["talk " * 100] * 5, "yes", *["talk " * 100] * 6)
    with FakeProvider(context_tokens=800) as provider:
        answer = ask(provider, RUDE, trace=trace, model=model)
    assert (answer.choice, answer.turns_omitted, answer.turns_cut) == ("true", 0, 0)
    assert answer.details["excerpts"] == provider.statuses[200] > 1


def test_turns_left_out_or_cut_are_counted():
    trace = conversation("x" * 200_000, *["y" * 60_000] * 11)
    with FakeProvider() as provider:
        answer = ask(provider, DESK, trace=trace)
    assert (answer.turns_omitted, answer.turns_cut, provider.statuses) == (4, 1, {200: 8})


@pytest.mark.parametrize("fault", ["too_long", "too_long_openrouter", "too_long_llama", "too_large"])
def test_shrinking_ends_in_an_error_when_nothing_fits(fault):
    with FakeProvider() as provider:
        provider.fail(fault, times=None)
        assert ask(provider, DESK, trace=conversation("x" * 2000)).error.startswith("Too long")
    assert len(provider.requests) == 3


def answer(**probabilities):
    return Answer(choice=max(probabilities, key=probabilities.get), probabilities=probabilities)


def test_choices_and_scores_are_averaged_by_length():
    desk = combine(DESK, [answer(seating=1, baggage=0), answer(seating=0.2, baggage=0.8)], [1, 3])
    assert (desk.choice, desk.probabilities, desk.confidence) == (
        "baggage",
        {"seating": 0.4, "baggage": 0.6},
        0.2,
    )
    assert combine(MET, [answer(unmet=1), answer(fully=1)], [1, 3]).score == 0.75


def test_quiet_excerpts_do_not_outvote_a_failure():
    modes = changed(DESK, options={"loop": None, "none": None})
    quiet = answer(none=0.9, loop=0.1)
    assert combine(modes, [quiet, answer(none=0.3, loop=0.7), quiet], [5, 1, 5]).choice == "loop"
    assert combine(modes, [quiet, quiet], [1, 1]).choice == "none"


def test_bare_labels_vote_without_gaining_a_confidence():
    voted = combine(DESK, [Answer(choice="seating"), Answer(choice="baggage")], [1, 2])
    assert (voted.choice, voted.probabilities, voted.confidence) == ("baggage", {}, None)


def test_one_failed_excerpt_fails_the_trace():
    assert combine(RUDE, [answer(true=0.9, false=0.1), Answer(error="Refused")], [1, 1]).error == "Refused"
