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
        *("request_timeout", "rate_limited", "server_error", "bad_gateway", "unavailable"),
        *("edge_timeout", "overloaded", "error_in_200"),
    ],
)
def test_a_passing_fault_is_retried_twice(provider, fault):
    provider.fail(fault, times=5, headers=AT_ONCE)
    assert ask(provider, DESK).error.startswith("HTTP ")
    assert len(provider.requests) == 3
    assert ask(provider, DESK).choice == "baggage"


def test_a_dropped_connection_is_retried(provider):
    provider.fail("disconnect")
    assert ask(provider, DESK).choice == "baggage"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unknown_model", "HTTP 400: Unknown model"),
        ("too_many_options", "HTTP 400: A question has too many options or levels."),
        ("ollama_error", "HTTP 400: choice questions take 2 to 26 options"),
        ("moderated", "HTTP 403: The input was flagged by moderation"),
        ("not_found", "HTTP 404: Not Found. Check the URL, model and engine of connection fake."),
        ("invalid", "HTTP 422: body.state: Not valid"),
    ],
)
def test_a_lasting_fault_is_an_error_without_a_retry(provider, fault, message):
    provider.fail(fault)
    answer = ask(provider, DESK)
    assert (answer.error, answer.model, answer.cost, len(provider.requests)) == (message, None, None, 1)


@pytest.mark.parametrize("fault", ["bad_key", "denied", "no_credit", "no_quota"])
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
def test_a_retry_that_would_outlast_the_timeout_is_not_made(provider, as_date):
    wait = formatdate(time.time() + 600, usegmt=True) if as_date else "600"
    provider.fail("rate_limited", headers={"retry-after": wait})
    assert ask(provider, DESK).error == "HTTP 429: Rate limit exceeded"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("fault", ["hang", "trickle"])
def test_a_slow_provider_times_out(provider, fault):
    provider.fail(fault)
    assert ask(provider, changed(DESK, timeout_ms=200)).error == "Timed out: no answer within 200 ms"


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
