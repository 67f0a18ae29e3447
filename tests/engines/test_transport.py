import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from closecall.model.connections import AccessError
from support.engine_helpers import DESK, RUDE, ask, changed
from support.fake_provider import FakeProvider

AT_ONCE = {"retry-after-ms": "1"}


@pytest.mark.parametrize(
    "fault",
    [
        *("request_timeout", "server_error", "bad_gateway", "unavailable"),
        *("overloaded", "error_in_200"),
    ],
)
def test_a_passing_fault_is_retried_twice(provider, fault):
    provider.fail(fault, times=5, headers=AT_ONCE)
    assert ask(provider, DESK).error.startswith("HTTP ")
    assert len(provider.requests) == 3
    assert ask(provider, DESK).choice == "baggage"


@pytest.mark.parametrize("fault", ["disconnect", "edge_timeout", "gateway_timeout", "timeout_in_200"])
def test_a_call_that_may_be_billed_is_not_repeated(provider, fault):
    provider.fail(fault, headers=AT_ONCE)
    answer = ask(provider, DESK)
    assert answer.error.endswith("The call may be billed, so it was not sent again.")
    assert (answer.details, len(provider.requests)) == ({"may_be_billed": True}, 1)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unknown_model", "HTTP 400: Unknown model"),
        ("too_many_options", "HTTP 400: A question has too many options or levels."),
        ("guardrail", "HTTP 403: Request blocked: it holds an access key"),
        ("moderated", "HTTP 403: The input was flagged by moderation"),
        ("not_found", "HTTP 404: Not Found. Check the URL, model and engine of connection fake."),
        ("invalid", "HTTP 422: body.state: Not valid"),
    ],
)
def test_a_lasting_fault_is_an_error_without_a_retry(provider, fault, message):
    provider.fail(fault)
    answer = ask(provider, DESK)
    assert (answer.error, answer.model, answer.cost, len(provider.requests)) == (message, None, None, 1)


@pytest.mark.parametrize("fault", ["bad_key", "denied", "no_credit", "no_quota", "bad_gemini_key"])
def test_a_bad_key_or_spent_credit_is_fatal(provider, fault):
    provider.fail(fault)
    with pytest.raises(AccessError):
        ask(provider, DESK)
    assert len(provider.requests) == 1


def test_an_echoed_key_is_scrubbed(provider):
    with pytest.raises(AccessError, match=r"Incorrect API key: \[key\]\)"):
        ask(provider, DESK, key="planted+key/123")


def test_retry_after_is_waited_for_and_milliseconds_win(provider):
    provider.fail("rate_limited", headers={"retry-after": "600", "retry-after-ms": "150"})
    assert ask(provider, DESK).choice == "baggage"
    assert provider.log[1][0] - provider.log[0][0] >= 0.15


@pytest.mark.parametrize("as_date", [False, True])
def test_a_test_does_not_sit_out_a_long_wait_or_send_during_it(provider, as_date):
    wait = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    provider.fail("rate_limited", headers={"retry-after": wait})
    for _ in range(2):
        with pytest.raises(AccessError, match=r"asks us to wait until .* \(HTTP 429: Rate limit exceeded\)"):
            ask(provider, DESK)
    assert len(provider.requests) == 1


@pytest.mark.parametrize("fault", ["hang", "trickle"])
def test_a_slow_provider_times_out(provider, fault):
    provider.fail(fault)
    assert ask(provider, changed(DESK, timeout_ms=200)).error == "Timed out: no answer within 200 ms"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("fault", ["rate_limited", "in_flight_budget"])
def test_being_told_to_wait_uses_up_neither_retries_nor_the_timeout(provider, fault):
    provider.fail(fault, times=4, headers={"retry-after-ms": "150"})
    assert ask(provider, changed(DESK, timeout_ms=500)).choice == "baggage"


@pytest.mark.parametrize(
    ("fault", "states"),
    [
        ("overloaded", ["refused", "billed"]),
        ("error_in_200", ["refused", "billed"]),
        ("disconnect", ["unanswered"]),
        ("edge_timeout", ["unanswered"]),
        ("not_json", ["unanswered"]),
        ("refusal", ["billed"]),
    ],
)
def test_each_attempt_is_in_the_ledger(provider, fault, states):
    provider.fail(fault, headers=AT_ONCE)
    ask(provider, DESK, calls=(calls := {}))
    assert [call.state for call in calls.values()] == states


def test_a_provider_that_cannot_be_reached_bills_nothing():
    with FakeProvider() as provider:
        pass
    assert "Could not reach" in ask(provider, changed(DESK, timeout_ms=300), calls=(calls := {})).error
    assert [call.state for call in calls.values()] == ["refused"]


def test_each_classifier_in_a_shared_request_keeps_its_own_timeout(provider):
    provider.latency = 0.05
    hasty, patient = ask(provider, changed(DESK, timeout_ms=10), RUDE)
    assert hasty.error.startswith("Timed out")
    assert patient.error is None


def test_callers_share_the_rate_limit(provider):
    started = time.monotonic()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: ask(provider, DESK, requests_per_minute=1200), range(6)))
    assert max(arrived for arrived, _ in provider.log) - started >= 5 * 0.05


def test_a_limit_lower_than_ours_slows_us_down_without_errors():
    with FakeProvider(requests_per_minute=1200, window=0.1) as provider, ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: ask(provider, DESK), range(16)))
    assert [answer.error for answer in answers] == [None] * 16
