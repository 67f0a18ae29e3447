"""Logged replies of the three decision formats give the same results."""

import httpx
import pytest

from support.engine_helpers import DESK, MET, RUDE, ask
from support.reading import read

FIELDS = ("kind", "choice", "probabilities", "score", "error")


def logged(provider, api, fault=None):
    ask(provider, DESK, RUDE, MET, model="a-model", api=api)
    if fault:
        provider.fail(fault)
    request = provider.requests[-1]
    key = {"x-goog-api-key": provider.key} if api == "gemini" else {"Authorization": f"Bearer {provider.key}"}
    reply = httpx.post(provider.url + provider.paths[-1], json=request, headers=key, trust_env=False)
    return {"id": fault or "t1", "request": request, "response": reply.json()}


def answers(found):
    return [{field: result[field] for field in FIELDS} for result in found.results]


@pytest.mark.parametrize("api", ["openai", "gemini"])
def test_with_or_without_its_request(provider, tmp_path, api):
    expected, record = answers(read(tmp_path, [logged(provider, "systemone")])), logged(provider, api)
    found = read(tmp_path, [record])
    assert (answers(found), len(expected)) == (expected, 3)
    assert (found.column("model"), found.column("input_tokens")[0] > 270) == (["a-model"] * 3, True)
    assert "My baggage is lost" in str(found.traces)
    assert answers(read(tmp_path, [{"id": "t1"} | record["response"]])) == expected


@pytest.mark.parametrize(("api", "errors"), [("openai", 1), ("gemini", 3)])
def test_a_refusal_is_an_error(provider, tmp_path, api, errors):
    found = read(tmp_path, [logged(provider, api), logged(provider, api, "refusal")])
    assert (len(found.results), len(list(filter(None, found.column("error"))))) == (6, errors)
