"""What providers really do: cut prompts in silence, cap or refuse logprobs, and hide part of the bill."""

import pytest

from closecall.importers.definitions.classifiers import definition_from, parse_definitions, to_yaml
from closecall.model.connections import AccessError
from support.engine_helpers import DESK, RUDE, ask, changed, conversation

PAID = {"input_price": 1}
FILLER = "Let me look into that for you, it will only take a moment. " * 20


def chat(provider, definition=DESK, **settings):
    return ask(provider, definition, model="chatty", **settings)


@pytest.mark.parametrize(
    ("context", "turns", "settings"),
    [(4096, 60, PAID), (4096, 15, PAID), (3000, 30, PAID), (5000, 18, {})],
    ids=["far over", "just over", "an odd context", "just over an odd context, on this machine"],
)
def test_a_chat_server_that_cuts_the_start_is_found_out(provider, context, turns, settings):
    provider.truncates, provider.context_tokens = True, context
    answer = chat(provider, RUDE, trace=conversation("Yes, you fool", *[FILLER] * turns), **settings)
    assert (answer.choice, answer.turns_omitted) == ("true", 0)
    assert answer.details["excerpts"] > 1


def test_a_count_that_only_looks_like_a_ceiling_costs_one_more_call(provider):
    counted = chat(provider).input_tokens
    base = chat(provider, trace=conversation("x")).input_tokens
    assert counted < 256
    provider.requests.clear()
    answer = chat(provider, trace=conversation("x" * (4 * (4096 - base))))
    assert (answer.error, "excerpts" in answer.details, len(provider.requests)) == (None, False, 2)


def test_a_decision_model_that_says_it_cut_is_read_in_excerpts(provider):
    provider.truncates, provider.context_tokens = True, 512
    answer = ask(provider, RUDE, model="laya", trace=conversation(*[FILLER[:500]] * 6, "Yes, you fool"))
    assert (answer.choice, answer.turns_omitted) == ("true", 0)


def test_ollamas_limits(provider):
    provider.ollama, provider.context_tokens = True, 4096
    long = conversation(*[FILLER] * 30, "Yes, you fool")
    assert ask(provider, RUDE, model="nimble", trace=long).choice == "true"
    assert provider.statuses[400] == 1  # Its message says what fits.
    provider.fail("too_long_ollama")
    assert ask(provider, RUDE, model="nimble", trace=conversation(FILLER, FILLER, "Yes")).choice == "true"
    with pytest.raises(AccessError, match="at most 26 options"):
        ask(provider, changed(DESK, options=dict.fromkeys(f"desk_{n}" for n in range(27))), model="nimble")


@pytest.mark.parametrize(
    ("habits", "details"),
    [
        ({"most_logprobs": 5}, {"top_logprobs": 5}),
        ({"reasoning": True}, {"reasoning_effort": "none"}),
        ({"reasoning": True, "most_logprobs": 5}, {"top_logprobs": 5, "reasoning_effort": "none"}),
    ],
)
def test_confidence_is_kept_where_it_can_be_had(provider, habits, details):
    vars(provider).update(habits)
    answer = chat(provider)
    assert (answer.confidence, answer.details) == (0.8, {"label_mass": 0.8} | details)
    assert len(provider.charges) == 1


def test_a_403_for_logprobs_is_not_taken_for_a_bad_key(provider):
    provider.reasoning, provider.rejects = True, ["reasoning_effort"]
    answer = chat(provider)
    assert (answer.choice, answer.confidence) == ("baggage", None)
    assert answer.details == {"dropped": ["logprobs", "temperature"]}


def test_a_connections_extra_fields_are_sent_and_win(provider):
    provider.reasoning = True
    extra = {"reasoning_effort": "high", "provider": {"require_parameters": True}, "temperature": None}
    assert chat(provider, extra=extra).confidence is None
    assert [request["reasoning_effort"] for request in provider.requests] == ["high"] * 2
    assert (provider.requests[-1]["provider"], "temperature" in provider.requests[-1]) == (
        extra["provider"],
        False,
    )


def test_a_billed_error_inside_a_choice_keeps_its_cause_and_is_not_repeated(provider):
    provider.fail("error_in_choice")
    answer = chat(provider)
    assert answer.error.startswith("HTTP 502: The upstream host fell over.")
    assert (answer.details, len(provider.charges)) == ({"may_be_billed": True}, 1)


def test_temperature_comes_back_once_reasoning_is_off(provider):
    provider.reasoning = True
    chat(provider)
    assert (provider.requests[-1]["temperature"], provider.requests[-1]["reasoning_effort"]) == (0, "none")


def test_the_label_is_the_likeliest_one_and_not_the_one_sampled(provider):
    provider.fail("sampled", times=None)
    answer = chat(provider, changed(DESK, reason=True))
    assert (answer.choice, answer.confidence, answer.details["sampled"]) == ("baggage", 0.8, "seating")
    assert answer.reason == "Written for the less likely label seating: A made-up reason."
    assert chat(provider, RUDE).choice == "false"


def test_a_request_over_the_accounts_token_limit_is_shortened_and_not_waited_on(provider):
    provider.fail("over_token_limit", headers={"retry-after": "600"})
    answer = chat(provider, RUDE, trace=conversation(*[FILLER] * 30, "Yes, you fool"), **PAID)
    assert (answer.choice, answer.turns_omitted) == ("true", 0)
    assert max(len(str(request)) for request in provider.requests[1:]) < 4 * 3000


def test_openai_decisions_has_a_price_that_its_chat_model_does_not_share(provider):
    answer = ask(provider, DESK, model="gpt-6-luna", engine="decisions")
    assert answer.cost == pytest.approx(answer.input_tokens * 0.10 / 1e6)
    assert ask(provider, DESK, model="gpt-6-luna", engine="llm").cost is None


def test_gemini_reads_a_long_conversation_whole(provider):
    provider.context_tokens = 262_000
    answer = ask(provider, RUDE, model="gemini-decision-1", trace=conversation(*[FILLER] * 400, "Yes"))
    assert (answer.choice, answer.turns_omitted, len(provider.requests)) == ("true", 0, 1)


def test_a_structured_description_is_sent_as_one_only_to_system_one(provider):
    described = {"seating": ["aisle", "window"], "baggage": {"covers": "lost bags"}, "other": "[rare] cases"}
    desk = definition_from({"key": "desk", "prompt": "Which desk?", "options": described})
    assert parse_definitions(to_yaml(desk)) == [desk]
    assert ask(provider, desk).choice == "baggage"
    assert provider.requests[-1]["questions"]["desk"]["criteria"] == described
    assert ask(provider, desk, model="gemini-decision-1").choice == "baggage"
    assert provider.requests[-1]["questions"]["desk"]["criteria"]["seating"] == '["aisle", "window"]'


def test_thinking_tokens_are_paid_for(provider):
    provider.thinking_tokens, provider.prices = 12_000, (1, 10)
    answer = chat(provider, input_price=1, output_price=10)
    assert (answer.output_tokens, answer.cost) == (12_008, pytest.approx(provider.bill))


@pytest.mark.parametrize("fee", [0, 0.025])
def test_the_upstream_charge_on_your_own_key_is_counted(provider, fee):
    provider.cost, provider.upstream_cost = fee, 0.5
    assert chat(provider).cost == provider.bill == 0.5 + fee
