import pytest

from support.engine_helpers import DESK, MET, RUDE, ask, changed


def test_three_kinds_share_one_request_and_its_bill(provider):
    desk, rude, met = ask(provider, DESK, RUDE, MET)

    assert len(provider.requests) == 1
    assert (desk.choice, desk.confidence, desk.model) == ("baggage", 0.8, "jev-1.13.0")
    assert list(desk.probabilities.items()) == [("seating", 0.1), ("baggage", 0.9)]
    assert (rude.choice, rude.confidence, rude.probabilities) == ("false", None, {"true": 0.1, "false": 0.9})
    assert (met.choice, met.score, met.probabilities["fully"]) == ("fully", 0.925, 0.9)
    tokens = sum(answer.input_tokens for answer in (desk, rude, met))
    assert desk.cost + rude.cost + met.cost == pytest.approx(tokens * 0.042 / 1e6)


def test_evidence_travels_as_state_and_the_expectation_stays_home(provider):
    ask(provider, changed(DESK, expect="baggage", min_confidence=0.8))
    assert provider.requests[0] == {
        "model": "jev-latest",
        "state": {"input": "My baggage is lost", "output": "It is fully refunded"},
        "questions": {
            "desk": {
                "type": "choice",
                "instructions": "Which desk?",
                "criteria": {"seating": None, "baggage": "Lost bags"},
            }
        },
    }


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("refusal", "Refused"),
        ("no_answer", "Malformed"),
        ("undeclared_label", 'Undeclared label: the model answered "made_up"'),
        ("all_zero", "every probability is 0"),
    ],
)
def test_a_spoiled_answer_is_an_error_and_spares_its_neighbour(provider, fault, message):
    provider.fail(fault)
    desk, rude = ask(provider, DESK, RUDE)
    assert message in desk.error
    assert desk.choice is None
    assert desk.cost > 0
    assert rude.error is None


def test_a_bare_label_has_no_confidence(provider):
    provider.fail("bare_label", times=2)
    desk, met = ask(provider, DESK), ask(provider, MET)
    assert (desk.choice, desk.confidence, desk.probabilities) == ("baggage", None, {})
    assert (met.choice, met.score, met.confidence) == ("fully", 0.925, None)


def test_the_providers_choice_stands_in_a_near_tie(provider):
    provider.fail("near_tie")
    answer = ask(provider, DESK)
    assert (answer.choice, answer.details) == ("baggage", {"choice_is_not_top": True})


def test_no_match_is_skipped(provider):
    provider.decide = lambda evidence, instructions, labels: "none"
    answer = ask(provider, changed(DESK, allow_no_match=True))
    assert (answer.skipped, answer.choice, answer.details) == (True, None, {"no_match": 0.9})
    assert list(answer.probabilities) == ["seating", "baggage"]


def test_cost_is_reported_or_priced_or_guessed(provider):
    priced = ask(provider, DESK, input_price=2, output_price=10)
    assert priced.cost == pytest.approx((priced.input_tokens * 2 + 20 * 10) / 1e6)
    provider.fail("no_usage")
    guessed = ask(provider, DESK)
    assert guessed.input_tokens is None
    assert guessed.cost > 0
    provider.cost = 0.25
    assert ask(provider, DESK).cost == 0.25
