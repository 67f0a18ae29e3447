"""The llm engine against a real llama.cpp server. The model is tiny, so this tests the wire, not the labels."""

import os
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from closecall.model.connections import AccessError, Connection
from closecall.model.results import ResultFilter
from closecall.store.results.stored import list_results
from closecall.workflows.classifiers.definitions import save_definitions
from closecall.workflows.runs.asking import ask_for_json
from closecall.workflows.runs.connections import save_connection
from closecall.workflows.runs.trying import try_definition
from support.engine_helpers import DESK, MET, RUDE, TRACE, changed, conversation
from support.seeding import seed
from support.serving import wait_for

pytestmark = [pytest.mark.llama, pytest.mark.timeout(900)]

KEY = "llama-test-key"


@pytest.fixture(scope="module")
def llama_url(tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_MODEL"], "--api-key", KEY]
    command += ["--host", "127.0.0.1", "--port", str(port), "-t", "1", "-c", "512", "-np", "1"]
    log = tmp_path_factory.mktemp("llama") / "server.log"

    def ready():
        assert server.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_for(ready, "llama-server")
            yield url
        finally:
            server.kill()


@pytest.fixture(autouse=True)
def connection(store, llama_url):
    return save_connection(store, Connection(name="llama", url=llama_url, model="smol"), KEY)


def patient(definition, **changes):
    return changed(definition, timeout_ms=300_000, **changes)


def ask(store, definition, trace=TRACE, **changes):
    answer = try_definition(store, patient(definition, **changes), [trace])[0].answer
    assert answer.error is None
    return answer


def test_a_run_stores_all_three_kinds(store, closecall):
    seed(store, [TRACE.model_dump()])
    save_definitions(store, map(patient, [DESK, RUDE, MET]))
    closecall("run", "desk", "rude", "met", "--yes")
    results = list_results(store, ResultFilter(), 10)
    assert len(results) == 3
    for result in results:
        if result.kind == "noul" and not result.probabilities:
            assert result.probability_source is None  # Neither side is among this model's top 20 tokens.
            continue
        assert result.probability_source == "logprobs"
        assert result.model.endswith(".gguf")
        assert sum(result.probabilities.values()) == pytest.approx(1, abs=1e-4)
        assert max(result.probabilities.values()) == result.probabilities[result.choice] < 1
        assert (result.confidence is None) == (result.kind == "noul")


def test_a_judge_writes_a_reason(store):
    answer = ask(store, DESK, reason=True)
    assert answer.reason
    assert answer.probability_source == "logprobs"


def test_more_labels_than_letters(store):
    answer = ask(store, DESK, options=dict.fromkeys(f"desk_{number}" for number in range(30)))
    assert list(answer.probabilities) == [answer.choice]
    assert 0 < answer.probabilities[answer.choice] < 1


def test_the_servers_own_too_long_error_shrinks_the_excerpts(store):
    answer = ask(store, DESK, conversation(*["My bag did not arrive in Lisbon this morning. " * 6] * 8))
    assert answer.details["excerpts"] > 1
    assert (answer.turns_omitted, answer.turns_cut) == (0, 0)


def test_json_follows_the_schema(store):
    kinds = {"kind": {"type": "string", "enum": ["noul", "score"]}}
    schema = {"type": "object", "properties": kinds, "required": ["kind"], "additionalProperties": False}
    assert ask_for_json(store, "Pick a kind.", "Was it rude?", schema)["kind"] in ("noul", "score")


def test_a_wrong_key_is_fatal(store, connection):
    save_connection(store, connection, "another-key")
    with pytest.raises(AccessError, match="refused the key"):
        ask(store, DESK)
