import pytest

from closecall.model.connections import Connection
from closecall.model.results import TraceFilter
from closecall.workflows.classifiers.advice import advise, approach_for, filter_for
from closecall.workflows.runs.connections import save_connection
from support.fake_provider import FakeProvider


@pytest.mark.parametrize(
    ("description", "approach"),
    [
        ("How many tool calls did the agent make?", "countable"),
        ("How long did the session take?", "countable"),
        ("Did it call lookup?", "countable"),
        ("Did the agent call cancel_order when it should not have?", "noul"),
        ("Did the agent cancel without consent?", "noul"),
        ("Did the agent call lookup without consent?", "noul"),
        ("Did the agent use cancel_order before the user agreed?", "noul"),
        ("How many turns were wasted?", None),
        ("Tone", None),
        ("Were any of the messages rude?", "noul"),
        ("Did the agent apologise and offer a refund?", "noul"),
        ("Did the agent explain why the order was late?", "noul"),
        ("Whether the user asked how much it costs", "noul"),
        ("How frustrated was the customer?", "score"),
        ("Rate the answer from 1 to 5", "score"),
        ("Which team should get this ticket?", "choice"),
        ("Is it about billing, delivery or recipes?", "choice"),
        ("Why did the run fail?", "choice"),
        ("Was the answer correct? Explain why.", "judge"),
    ],
)
def test_the_rules_pick_the_simplest_approach(description, approach):
    assert approach_for(description, ["lookup"]) == approach


@pytest.mark.parametrize(
    ("description", "wanted"),
    [
        ("more than 10 turns", TraceFilter(min_turns=11)),
        ("at least 3 tool calls", TraceFilter(min_tool_calls=3)),
        ("runs longer than 2 minutes", TraceFilter(min_duration_ms=120_000)),
        ("were there tool errors", TraceFilter(min_tool_errors=1)),
        ("whether transfer_to_human was called", TraceFilter(tool="transfer_to_human")),
    ],
)
def test_a_count_becomes_a_filter(description, wanted):
    assert filter_for(description, []) == wanted


def test_without_a_chat_connection_rules_decide_and_say_so(store):
    advice = advise(store, "Which desk: bags, seats or refunds?")
    assert list(advice.draft["options"]) == ["bags", "seats", "refunds"]
    assert advice.source.startswith("Decided by rules")


def test_a_chat_model_drafts_and_a_bad_draft_falls_back_to_rules(store):
    sides = [{"name": "true", "description": "Hostile"}, {"name": "false", "description": "Civil"}]
    reply = {"approach": "noul", "why": "Yes or no.", "name": "Rude", "prompt": "Rude?", "labels": sides}
    with FakeProvider(key=None, json_reply=reply) as provider:
        save_connection(store, Connection(name="chat", url=provider.url, model="small-chat"))
        drafted = advise(store, "Was the agent rude?")
        provider.json_reply = reply | {"labels": sides[:1]}
        fallback = advise(store, "Was the agent rude?")
    assert (drafted.draft["criteria"], drafted.why) == ({"true": "Hostile", "false": "Civil"}, "Yes or no.")
    assert drafted.source.startswith("Drafted by small-chat")
    assert "Decided by rules" in fallback.source
    assert "gave no usable draft" in fallback.source
