import stat

import pytest

from closecall.model.connections import AccessError, Connection, alias_warning
from closecall.model.errors import InputError
from closecall.model.results import ResultFilter
from closecall.store.engine.secrets import secrets_path
from closecall.store.results.stored import count_results
from closecall.workflows.classifiers.definitions import runnable_version
from closecall.workflows.keys import key_of
from closecall.workflows.runs.asking import ask_for_json, open_asker
from closecall.workflows.runs.connections import (
    NoConnectionError,
    list_connections,
    route_for,
    save_connection,
)
from closecall.workflows.runs.trying import try_definition
from support.engine_helpers import DESK, MET, RUDE, TRACE, changed


@pytest.mark.parametrize(
    ("base", "engine", "path"),
    [
        ("", "systemone", "/v1/systemone"),
        ("/v1/", "systemone", "/v1/systemone"),
        ("/api", "chat", "/api/v1/chat/completions"),
        ("/v1beta/openai", "chat", "/v1beta/openai/chat/completions"),
        ("/v1/chat/completions", "chat", "/v1/chat/completions"),
        ("/api/alpha/decisions", "systemone", "/api/alpha/decisions"),
    ],
)
def test_a_base_url_works_as_providers_document_it(base, engine, path):
    assert (
        Connection(name="c", url=f" http://localhost{base}", model="m").endpoint(engine)
        == f"http://localhost{path}"
    )


@pytest.mark.parametrize(
    ("model", "engine", "moves"),
    [
        ("jev-latest", "decisions", True),
        ("jev-1.13.0", "decisions", False),
        ("typesafe/jev-1.13", "decisions", False),
        ("~typesafe/jev-latest", "decisions", True),
        ("typesafe-ai/jev", "decisions", True),
        ("typesafe-jev-1.13.0", "decisions", False),
        ("typesafe/jev-router", "llm", False),
        ("openai/gpt-6-luna-decisions", "decisions", False),
        ("gemini-decision-1", "decisions", False),
        ("nimble", "decisions", False),
        ("jevons-7b", "llm", False),
    ],
)
def test_a_models_id_tells_its_engine_and_whether_it_moves(model, engine, moves):
    assert Connection(name="c", url="http://localhost", model=model).engine_for() == engine
    assert bool(alias_warning(model)) == moves


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "localhost:80"},
        {"url": "http://me:hunter2@localhost"},
        {"url": "http://localhost?key=hunter2"},
        {"key_env": "sk_hunter2"},
        {"extra": '{"api_key": "hunter2"}'},
        {"extra": "hunter2"},
        {"extra": {"model": "hunter2"}},
    ],
)
def test_a_bad_field_is_named_and_not_repeated(fields):
    with pytest.raises(InputError, match=next(iter(fields))) as error:
        Connection.parse({"name": "c", "url": "http://localhost", "model": "m"} | fields)
    assert "hunter2" not in str(error.value)


def test_a_key_is_in_one_private_file_and_goes_when_the_url_changes(
    project_store, connect, provider, tmp_path
):
    saved = connect(project_store)
    holders = [
        path for path in tmp_path.rglob("*") if path.is_file() and provider.key.encode() in path.read_bytes()
    ]
    assert holders == [secrets_path(project_store)]
    assert stat.S_IMODE(holders[0].stat().st_mode) == 0o600

    assert (
        key_of(project_store, save_connection(project_store, changed(saved, model="other"))) == provider.key
    )
    save_connection(project_store, changed(saved, url=f"{provider.url}/api"))
    assert key_of(project_store, save_connection(project_store, saved)) is None


def test_the_environment_alone_is_enough_and_stays_the_default(store, connect, provider, monkeypatch):
    with pytest.raises(NoConnectionError, match="TYPESAFE_API_KEY"):
        route_for(store, DESK)
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    connect(store, "chat", model="chatty")
    assert try_definition(store, DESK, [TRACE])[0].answer.model == "jev-1.13.0"

    connect(store, "chat", model="chatty", default=True)
    assert [(c.name, c.default) for c in list_connections(store)] == [("chat", True), ("typesafe-env", False)]
    assert route_for(store, DESK).api == "chat"
    assert route_for(store, changed(DESK, model="jev-latest")).connection.name == "typesafe-env"


def test_issue_classification_needs_a_chat_connection(store, connect):
    connect(store)
    built_in = runnable_version(store, "issue_class")
    with pytest.raises(NoConnectionError, match="needs a connection to a chat model"):
        try_definition(store, built_in, [TRACE])
    connect(store, "chat", model="chatty")
    answer = try_definition(store, built_in, [TRACE])[0].answer
    assert answer.model == "chatty"
    assert "none" in answer.probabilities


def test_only_classifiers_that_see_the_same_thing_share_a_request(store, connect, provider):
    connect(store)
    with open_asker(store, [DESK, changed(RUDE, evidence=["input"]), MET, DESK]) as asker:
        estimate, answers = asker.estimate([(TRACE, range(len(asker.definitions)), {})]), asker.ask(TRACE)
    assert [answer.choice for answer in answers] == ["baggage", "false", "fully", "baggage"]
    assert estimate.calls == len(provider.requests) == 2
    assert estimate.cost >= sum(answer.cost for answer in answers)


def test_a_trace_without_the_evidence_costs_nothing(store, connect, provider):
    connect(store)
    (tried,) = try_definition(store, changed(DESK, evidence=["metadata"]), [TRACE])
    assert (tried.outcome, provider.requests) == ("error", [])


def test_a_refused_key_is_not_sent_twice(store, connect, provider):
    connect(store, key="a-wrong-key")
    with open_asker(store, [DESK]) as asker:
        for _ in range(2):
            with pytest.raises(AccessError):
                asker.ask(TRACE)
    assert len(provider.requests) == 1


def test_json_from_a_chat_connection(store, connect, provider):
    connect(store, model="chatty")
    provider.json_reply = {"prompt": "Is it late?"}
    schema = {
        "type": "object",
        "properties": {"prompt": {}},
        "required": ["prompt"],
        "additionalProperties": False,
    }
    assert ask_for_json(store, "Draft it", "Lateness", schema) == {"prompt": "Is it late?"}


def test_the_commands(store, closecall, provider, add_traces, monkeypatch, tmp_path):
    closecall("connect", "jev", "--url", f"{provider.url}/v1", "--model", "jev-latest", "--key-env", "MY_KEY")
    assert "MY_KEY, which is not set" in closecall("connections", "test", "jev", code=1).out
    monkeypatch.setenv("MY_KEY", provider.key + "\n")
    assert "jev-1.13.0 answered" in closecall("connections", "test", "jev").out
    assert provider.key not in closecall("connections").out + closecall("connections", "--json").out

    add_traces(store, range(3))
    (tmp_path / "desk.json").write_text(
        changed(DESK, expect="baggage").model_dump_json(exclude_defaults=True)
    )
    tried = closecall("test", tmp_path / "desk.json", "--limit", 2, "--json").json
    assert [row["outcome"] for row in tried] == ["pass", "disagreement"]
    assert "baggage 90%" in closecall("test", tmp_path / "desk.json", "--limit", 1).out
    assert count_results(store, ResultFilter()) == 0

    closecall("connections", "remove", "jev")
    assert closecall("connections", "--json").json == []
