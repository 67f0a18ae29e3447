"""The fake is only worth testing against if TypeSafe's own client takes it for the real thing."""

import httpx
import pytest
import typesafe_sdk as sdk

from support.fake_provider import FakeProvider

QUESTIONS = {
    "desk": sdk.Choice(instructions="Which desk?", criteria={"seating": None, "baggage": "Bags"}),
    "met": sdk.Score(instructions="Met?", criteria=["Not met", "Partly", "Fully"]),
    "rude": sdk.Noul(instructions="Rude?", criteria={"true": "Hostile", "false": "Civil"}),
}


def ask(provider, state="My baggage was fully found", questions=QUESTIONS, key=None, retries=0):
    with sdk.TypeSafeClient(
        api_key=key or provider.key,
        base_url=provider.url,
        compression=False,
        retry=sdk.RetryPolicy(max_retries=retries),
    ) as client:
        return client.system_one(state=state, questions=questions)


def test_the_official_client_reads_all_three_kinds():
    with FakeProvider() as provider:
        response = ask(provider)
    assert response.model == "jev-1.13.0"
    assert (response.answers["desk"].choice, response.answers["desk"].confidence) == ("baggage", 0.8)
    assert response.answers["met"].score == 1.85
    assert response.answers["rude"].noul == 0.1
    assert response.usage.input_tokens > 270


def test_the_official_client_recognises_its_errors():
    expected = {
        "too_long": sdk.TypeSafeBadRequestError,
        "unknown_model": sdk.TypeSafeBadRequestError,
        "denied": sdk.TypeSafePermissionDeniedError,
        "not_found": sdk.TypeSafeNotFoundError,
        "invalid": sdk.TypeSafeUnprocessableEntityError,
        "rate_limited": sdk.TypeSafeRateLimitError,
        "overloaded": sdk.TypeSafeInternalServerError,
        "disconnect": sdk.TypeSafeAPIConnectionError,
        "bare_label": sdk.TypeSafeAPIResponseValidationError,
    }
    with FakeProvider() as provider:
        for fault, error in expected.items():
            provider.fail(fault)
            with pytest.raises(error):
                ask(provider)
        with pytest.raises(sdk.TypeSafeAuthenticationError):
            ask(provider, key="another-key")
        with pytest.raises(sdk.TypeSafeBadRequestError):
            ask(provider, state="long " * 30_000)
        with pytest.raises(sdk.TypeSafeBadRequestError):
            ask(provider, questions={"q": sdk.Choice(criteria=dict.fromkeys(map(str, range(256))))})


def test_the_official_client_obeys_its_retry_after():
    with FakeProvider() as provider:
        provider.fail("rate_limited", headers={"retry-after-ms": "20"})
        assert ask(provider, retries=1).answers["desk"].choice == "baggage"
    assert provider.statuses == {429: 1, 200: 1}


def test_it_enforces_its_rate_limit():
    with FakeProvider(requests_per_minute=1) as provider:
        ask(provider)
        with pytest.raises(sdk.TypeSafeRateLimitError):
            ask(provider)


@pytest.mark.parametrize(
    "change",
    [
        {"expected": "a"},
        {"state": 3},
        {"questions": {}},
        {"questions": {"q": {"type": "choice", "criteria": ["a", "b"]}}},
        {"questions": {"q": {"type": "score", "criteria": {"a": None, "b": None}}}},
        {"questions": {"q": {"type": "noul"}}},
    ],
)
def test_it_refuses_what_the_wire_format_does_not_allow(change):
    body = {"model": "jev-latest", "state": "x", "questions": {"q": {"type": "noul", "instructions": "?"}}}
    with FakeProvider(key=None) as provider, httpx.Client(base_url=provider.url, trust_env=False) as client:
        assert client.post("/v1/systemone", json=body).status_code == 200
        assert client.post("/v1/systemone", json=body | change).status_code == 422
