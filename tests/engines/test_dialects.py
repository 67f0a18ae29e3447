"""OpenAI's and Gemini's Decisions APIs, with each vendor's own SDK as the judge of our requests and the fake."""

import openai
import pytest
from google import genai
from google.genai import decisions
from pydantic import TypeAdapter

from closecall.model.connections import AccessError, Connection
from support.engine_helpers import DESK, MET, RUDE, ask

MODELS = {"openai": "gpt-6-luna", "gemini": "gemini-decision-1"}


def ask_in(api, provider, *definitions, **settings):
    return ask(provider, *definitions, model=MODELS[api], api=api, **settings)


def test_openais_client_sends_what_we_send_and_reads_what_we_read(provider):
    desk, rude, met = ask_in("openai", provider, DESK, RUDE, MET)
    (ours,) = provider.requests
    checked = TypeAdapter(openai.types.DecisionCreateParams).validate_python(ours)
    assert [
        dict(question) | {name: list(question[name]) for name in ("choices", "levels") if name in question}
        for question in checked["questions"]
    ] == ours["questions"]

    with openai.OpenAI(
        api_key=provider.key, base_url=f"{provider.url}/v1", _strict_response_validation=True
    ) as client:
        theirs = client.decisions.create(**ours)
    assert (provider.requests[1], provider.paths) == (ours, ["/v1/decisions"] * 2)
    choice, predicate, score = theirs.answers
    assert (desk.choice, desk.confidence) == (choice.choice, choice.confidence)
    assert desk.probabilities == {one.value: one.probability for one in choice.probabilities}
    assert rude.probabilities["true"] == predicate.probability
    assert (met.probabilities, met.score) == (
        {one.label: one.probability for one in score.probabilities},
        score.score / 2,
    )
    assert desk.input_tokens + rude.input_tokens + met.input_tokens == theirs.usage.input_tokens
    assert "True: Hostile" in ours["questions"][1]["instructions"]


def test_geminis_client_sends_what_we_send_and_reads_what_we_read(provider):
    desk, rude, met = ask_in("gemini", provider, DESK, RUDE, MET)
    (ours,) = provider.requests
    checked = decisions.CreateDecisionRequest.model_validate(ours)
    assert checked.questions["rude"].criteria.true_description == "Hostile"

    with genai.Client(
        api_key=provider.key, vertexai=False, http_options={"base_url": provider.url, "api_version": "v1beta"}
    ) as client:
        theirs = client.decisions.create(**ours)
    assert (provider.requests[1], provider.paths) == (ours, ["/v1beta/decisions"] * 2)
    answers = theirs.answers
    assert (desk.choice, desk.confidence, desk.probabilities) == (
        answers["desk"].choice,
        answers["desk"].confidence,
        answers["desk"].probabilities,
    )
    assert (rude.probabilities["true"], rude.confidence) == (answers["rude"].noul, None)
    assert (met.score, desk.model) == (answers["met"].score / 2, "gemini-decision-1")
    assert desk.cost + rude.cost + met.cost == pytest.approx(theirs.usage.total_input_tokens * 0.10 / 1e6)


@pytest.mark.parametrize("api", MODELS)
def test_a_refusal_is_an_error_and_a_bad_key_is_fatal(provider, api):
    provider.fail("refusal")
    assert ask_in(api, provider, DESK).error.startswith("Refused")
    with pytest.raises(AccessError, match="refused the key"):
        ask_in(api, provider, DESK, key="another-key")


@pytest.mark.parametrize(
    ("url", "model", "engine", "endpoint"),
    [
        ("https://api.openai.com/v1", "gpt-6-luna", "decisions", "/v1/decisions"),
        ("https://generativelanguage.googleapis.com", "gemini-decision-1", "auto", "/v1beta/decisions"),
        (
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "gemini-decision-1",
            "auto",
            "/v1beta/decisions",
        ),
        (
            "https://generativelanguage.googleapis.com/v1beta",
            "a-chat-model",
            "auto",
            "/v1beta/openai/chat/completions",
        ),
    ],
)
def test_a_vendors_host_tells_its_route(url, model, engine, endpoint):
    """Nothing is sent."""
    connection = Connection(name="c", url=url, model=model, engine=engine)
    assert (
        connection.endpoint(connection.api_for(connection.engine_for()))
        == f"https://{connection.host}{endpoint}"
    )
