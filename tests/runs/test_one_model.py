"""One version holds one model's answers, graded by today's expectation."""

import itertools

import pytest

from closecall.model.connections import Connection
from closecall.model.errors import InputError
from closecall.model.results import Answer, ResultFilter, TraceFilter, outcome_of, score_of
from closecall.model.runs import LiveSettings, RunRequest
from closecall.store.classifiers.catalog import list_versions
from closecall.store.engine.sql import writes
from closecall.store.results.stored import list_results
from closecall.store.runs.deployments import find_deployment
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.compare.comparing import compare
from closecall.workflows.runs.backfills import execute_run, plan_run
from closecall.workflows.runs.connections import changed_connection, find_connection
from closecall.workflows.runs.connections import connect as connect_by_name
from closecall.workflows.runs.live import classify_new_traces, deploy
from closecall.workflows.runs.trying import try_connection, try_definition
from support.engine_helpers import DESK, MET, RUDE, changed


def run(store, ref="desk", **fields):
    return execute_run(store, plan_run(store, RunRequest(classifiers=[ref], **fields)))


def results(store, ref):
    return list_results(store, ResultFilter(classifier=ref), 1000)


def models(store):
    return [
        {result.model for result in results(store, version.ref)} for version in list_versions(store, "desk")
    ]


@pytest.mark.parametrize("how", ["definition", "flag", "default", "edited"])
def test_a_change_of_what_answers_publishes_a_version(store, prepare, connect, closecall, how):
    prepare(store, traces=4)
    run(store, limit=2)
    connect(store, "fake" if how == "edited" else "chat", model="chatty", default=how == "default")
    flags = ["--connection", "chat"] * (how == "flag")
    if how == "definition":
        saved = save_definition(store, changed(DESK, connection="chat"))
        assert (saved.version, "+ answered by: chatty" in saved.diff) == (2, True)
    else:
        planned = closecall("run", "desk", *flags, "--dry-run")
        assert ("desk@2 on 4 traces" in planned.out, "publishes a new version" in planned.err) == (True, True)
        assert len(list_versions(store, "desk")) == 1
    for _ in range(2):
        closecall("run", "desk", *flags, "--yes")
    assert models(store) == [{"jev-1.13.0"}, {"chatty"}]


def test_an_earlier_version_goes_on_with_its_own_model_or_not_at_all(store, prepare, connect):
    prepare(store, traces=4)
    run(store, limit=2)
    connect(store, "chat", model="chatty", default=True)
    run(store)
    assert run(store, "desk@1").answered == 2
    assert models(store) == [{"jev-1.13.0"}, {"chatty"}]
    with pytest.raises(InputError, match="One version holds one model"):
        run(store, "desk@1", connection="chat")


def test_neither_another_name_nor_mending_a_broken_connection_makes_a_version(
    store, prepare, connect, provider
):
    prepare(store, traces=4, url=f"{provider.url}/typo")
    assert run(store).errors == 4
    connect(store)
    run(store, limit=2)
    connect(store, "same")
    assert run(store, connection="same").answered == 2
    assert models(store) == [{"jev-1.13.0"}]


def test_a_version_from_before_answerers_were_recorded_keeps_jev_apart(store, prepare, connect):
    prepare(store, traces=4)
    run(store, limit=2)
    writes(lambda sql: sql.run("UPDATE versions SET answerer = NULL"))(store)
    connect(store, "chat", model="chatty")
    assert plan_run(store, RunRequest(classifiers=["desk"])).refs == ["desk@1"]
    assert run(store, connection="chat").versions == ["desk@2"]


def test_live_traces_wait_for_their_own_connection(store, prepare, connect, add_traces, provider, closecall):
    prepare(store, traces=0)
    deploy(store, "desk", LiveSettings())
    save_definition(store, changed(RUDE, connection="fake"))
    connect(store, "chat", model="chatty", default=True)
    removed = closecall("connections", "remove", "fake").out
    assert ("desk is live on it" in removed, "rude names it" in removed) == (True, True)
    add_traces(store, range(3))
    classify_new_traces(store)
    assert (provider.requests, "fake is gone" in find_deployment(store, "desk").problem) == ([], True)

    connect(store)
    classify_new_traces(store)
    assert (models(store), find_deployment(store, "desk").state) == ([{"jev-1.13.0"}], "live")
    assert "on chat" in closecall("live", "deploy", "desk", "--connection", "chat").out


def test_one_definition_runs_on_all_three_decision_formats(store, prepare, connect, provider):
    prepare(store)
    every_route = provider.routes
    for name, route in {"openai": "/v1/decisions", "gemini": "/v1beta/decisions"}.items():
        connect(store, name, model=f"{name}-model", input_price=0.042)
        provider.routes = [route]
        works, verdict = try_connection(store, name)
        assert (works, "Decisions API" in verdict, find_connection(store, name).api) == (True, True, name)
    provider.routes, provider.paths = every_route, []

    for connection in ("fake", "openai", "gemini"):
        assert run(store, connection=connection).answered == 10
    assert set(provider.paths) == {"/v1/systemone", "/v1/decisions", "/v1beta/decisions"}
    assert models(store) == [{"jev-1.13.0"}, {"openai-model"}, {"gemini-model"}]
    for pair in itertools.combinations(["desk@1", "desk@2", "desk@3"], 2):
        found = compare(store, *pair)
        assert (found.paired, found.agree) == (10, 10)


@pytest.mark.parametrize(
    ("name", "path", "model", "route"),
    [
        ("openai-decisions", "/v1", None, "/v1/decisions"),
        ("gemini", "", None, "/v1beta/decisions"),
        ("vllm", "/v1/decisions", "any", "/v1/decisions"),
        ("gateway", "/v1/systemone", "gemini-decision-1", "/v1/systemone"),
    ],
)
def test_a_preset_or_a_whole_route_needs_no_test_behind_another_url(
    store, prepare, provider, monkeypatch, name, path, model, route
):
    prepare(store, traces=1)
    assert connect_by_name(store, name, url=provider.url + path, model=model).key_env is None
    monkeypatch.setenv("PROXY_KEY", provider.key)
    connect_by_name(store, name, url=provider.url + path, model=model, key_env="PROXY_KEY", input_price=0.042)
    assert (run(store, connection=name).answered, provider.paths) == (1, [route])


def test_going_back_to_a_model_points_to_the_answers_that_are_paid_for(store, prepare, connect):
    prepare(store, traces=1)
    connect(store, "chat", model="chatty")
    run(store), run(store, connection="chat")
    (warning,) = plan_run(store, RunRequest(classifiers=["desk"])).warnings
    assert "desk@1 already has this model's answers" in warning


def test_a_run_on_the_wrong_route_says_how_to_find_the_right_one(store, prepare, provider):
    prepare(store, traces=1, model="kev-4b")
    provider.routes = []
    assert run(store).notes == ["Test connection fake, which finds the route that its model answers on."]
    assert try_connection(store, "fake")[1].endswith("No other route answered either.")


def test_the_route_that_was_found_is_kept_until_the_model_changes(store, connect, provider):
    provider.routes = ["/v1/systemone"]
    connect(store, model="kev-4b")
    assert "on System One" in try_connection(store, "fake")[1]
    assert connect(store, model="kev-4b", input_price=1).engine_for() == "decisions"
    assert connect(store, model="chatty").engine_for() == "llm"


@pytest.mark.parametrize(
    ("pasted", "model"),
    [
        ("acme.openai.azure.com", "given"),
        ("https://acme.openai.azure.com/", "given"),
        ("https://acme.openai.azure.com/openai/v1/", "given"),
        ("https://acme.openai.azure.com/openai/responses?api-version=2026-04-01-preview", "given"),
        (
            "https://acme.openai.azure.com/openai/deployments/judge/chat/completions?api-version=2025-01-01",
            "judge",
        ),
    ],
)
def test_azures_urls_as_people_paste_them(pasted, model):
    """Nothing is sent."""
    blank = Connection.model_construct(name="azure", url="", model="")
    connection = changed_connection(blank, {"url": pasted, "model": "given"})
    assert connection.endpoint("chat") == "https://acme.openai.azure.com/openai/v1/chat/completions"
    assert connection.model == model


def test_a_run_says_when_it_got_no_confidence(store, prepare, provider):
    prepare(store, traces=2, model="chatty")
    provider.logprobs = False
    assert "no confidence for 2 answers" in run(store).notes[0]


@pytest.mark.parametrize("definition", [DESK, RUDE, MET], ids=lambda one: one.kind)
def test_changing_what_is_expected_regrades_at_no_cost(store, prepare, provider, definition):
    prepare(store, traces=12)
    labels = list(definition.labels)
    turns = zip(itertools.cycle(labels), itertools.cycle([0.55, 0.7, 0.8, 0.95, 0.99]))
    provider.decide = lambda *_: (
        lambda top, p: {label: p if label == top else (1 - p) / (len(labels) - 1) for label in labels}
    )(*next(turns))
    provider.fail("refusal")
    first = changed(definition, expect=labels[0], evidence=["input"], min_confidence=0.65)
    save_definition(store, first)
    run(store, definition.key)
    asked = len(provider.requests)
    for changes in ({"expect": labels[-1]}, {"threshold": 0.4}, {"expect": None}, {"expect": labels[0]}):
        now = changed(first, **changes)
        assert save_definition(store, now).regraded
        for result in results(store, definition.key):
            given = result.model_dump(include={"choice", "confidence", "probabilities", "error"})
            answer = Answer(**given, score=result.score if definition.kind == "score" else None)
            assert (result.expected, result.outcome) == (
                now.expect,
                outcome_of(now, answer, now.expect, 0.65),
            )
            assert result.score == pytest.approx(score_of(now, answer, now.expect))
    assert len(provider.requests) == asked


def test_bad_input_names_its_own_cause(store, prepare, closecall):
    prepare(store, traces=1)
    with pytest.raises(InputError, match="No trace with text matches"):
        try_definition(store, DESK, wanted=TraceFilter(search="nowhere"))
    assert "would score no trace" in closecall("live", "deploy", "desk", "--sample-rate", 0, code=2).err
