import itertools
import signal
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime

import pytest

from closecall.model.results import ResultFilter
from closecall.model.runs import RunRequest
from closecall.store.results.stored import list_results
from closecall.store.runs.history import cancel_run, find_run, list_runs
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.backfills import execute_run, plan_resume, plan_run, start_run
from support.engine_helpers import DESK, changed
from support.serving import wait_for


def results(store, key="desk"):
    return list_results(store, ResultFilter(classifier=key), 10_000)


def asked(provider):
    return [request["state"]["messages"][0]["content"] for request in provider.requests]


def plan(store, *keys, **fields):
    return plan_run(store, RunRequest(classifiers=list(keys) or ["desk"], **fields))


def ended(store, run):
    return wait_for(lambda: (found := find_run(store, run.id)).status != "running" and found)


def test_a_run_shows_its_cost_first_and_never_asks_twice(store, prepare, provider, closecall):
    prepare(store)
    figures = closecall("run", "desk", "rude", "met", "--dry-run", "--json").json
    assert "--yes" in closecall("run", "desk", code=2).err
    assert (figures["calls"], provider.requests) == (10, [])

    run = closecall("run", "desk", "rude", "met", "--yes", "--json").json
    assert (run["status"], run["answered"], len(provider.requests)) == ("finished", 30, 10)
    assert 0.5 * figures["cost"] < run["cost"] <= figures["cost"]
    assert Counter(result.choice for result in results(store)) == {"baggage": 5, "seating": 5}
    assert "already answered" in closecall("run", "desk", "met", "--yes").err
    assert len(provider.requests) == 10


def test_traces_are_chosen_by_window_dataset_filter_sample_and_limit(store, prepare, add_traces, closecall):
    prepare(store, traces=40)
    add_traces(
        store, range(3), dataset="old", timestamp=datetime(2020, 1, 1, tzinfo=UTC), metadata={"app": "web"}
    )
    for flags in (["--until", "2021-01-01"], ["--dataset", "old"], ["--metadata", "app=web"], ["--limit", 3]):
        assert closecall("run", "desk", *flags, "--dry-run", "--json").json["traces"] == 3
    drawn = plan(store, sample=10).pending.keys
    assert len(drawn) == 10
    assert drawn != plan(store, limit=10).pending.keys
    execute_run(store, plan(store, sample=10, limit=4))
    assert plan(store, sample=10).pending.keys == drawn[4:]


def test_errors_are_stored_and_can_be_retried_alone(store, prepare, provider, closecall):
    prepare(store)
    provider.fail("refusal", when="#3.")
    assert "1 trace: Refused" in closecall("run", "desk", "--limit", 6, "--yes", code=1).err
    assert Counter(result.outcome for result in results(store)) == {"classified": 5, "error": 1}

    closecall("runs", "resume", closecall("runs", "--json").json[0]["id"], "--only-failed", "--yes")
    assert asked(provider)[6:] == ["Change my seating #3."]
    assert [result.outcome for result in results(store)] == ["classified"] * 6


def test_traces_that_always_fail_do_not_block_new_ones(store, prepare, provider):
    prepare(store)
    provider.fail("moderated", times=None, when="#0.")
    assert [execute_run(store, plan(store, limit=1)).errors for _ in range(2)] == [1, 0]


def test_the_built_in_engine_runs_without_a_connection_or_a_question(store, add_traces, closecall):
    add_traces(store, range(4))
    save_definition(store, changed(DESK, engine="local"))
    closecall("run", "desk")
    assert [result.choice for result in results(store)] == ["baggage", "seating"] * 2


def test_spent_credit_stops_the_run_with_one_message(store, prepare, provider, closecall):
    prepare(store, traces=60, requests_per_minute=1200)
    provider.fail("no_credit", times=None, after=3)
    assert closecall("run", "desk", "--yes", code=2).err.count("credit of connection fake is spent") == 1
    assert [result.outcome for result in results(store)] == ["classified"] * 3
    assert len(provider.requests) < 60
    assert list_runs(store)[0].status == "failed"


def test_a_provider_that_only_fails_is_given_up_on(store, prepare, provider, monkeypatch):
    monkeypatch.setattr("closecall.workflows.runs.runner.MAX_FAILURES_IN_A_ROW", 3)
    prepare(store, traces=150, requests_per_minute=1200)
    provider.fail("not_found", times=None)
    run = execute_run(store, plan(store))
    assert (run.status, run.errors < 150) == ("failed", True)
    assert "HTTP 404" in run.message


@pytest.mark.parametrize(("charged", "cap"), [(None, 0.0001), (0.01, 0.055)])
def test_the_spending_cap_holds_even_when_the_estimate_is_low(store, prepare, provider, charged, cap):
    prepare(store, traces=30)
    provider.cost = charged
    run = execute_run(store, plan(store, max_cost=cap))
    assert run.status == "capped"
    assert 0.75 * cap < run.cost <= cap
    assert run.answered == len(provider.requests) == len(results(store))


def test_a_cap_without_a_price_is_refused(store, prepare, closecall):
    prepare(store, model="chatty")
    assert "price" in closecall("run", "desk", "--max-cost", 1, "--yes", code=2).err


def test_trials_show_stability(store, prepare, provider, closecall):
    prepare(store, traces=4)
    flips = itertools.cycle(["baggage", "seating"])
    provider.decide = lambda evidence, instructions, labels: next(flips) if "#0." in evidence else "baggage"
    assert "3 of 4 traces (75.0%) got the same label" in closecall("run", "desk", "--trials", 3, "--yes").out
    assert Counter(result.trial for result in results(store)) == {0: 4, 1: 4, 2: 4}


def test_a_changed_model_is_flagged(store, prepare, provider):
    prepare(store)
    assert execute_run(store, plan(store, limit=2)).notes == []
    provider.resolved_model = "jev-1.14.0"
    assert "changed from jev-1.13.0 to jev-1.14.0" in execute_run(store, plan(store)).notes[0]


def test_two_runs_at_once_do_not_pay_twice(store, prepare, provider):
    prepare(store, traces=30)
    provider.latency = 0.1
    plans = [plan(store), plan(store)]
    runs = [ended(store, run) for run in [start_run(store, one) for one in plans]]
    assert [run.status for run in runs] == ["finished"] * 2
    assert len(provider.requests) == len(results(store)) == sum(run.answered for run in runs) == 30


def test_a_cancelled_run_keeps_its_answers_and_resumes_within_its_limit(store, prepare, connect, provider):
    prepare(store, traces=40, requests_per_minute=120)
    run = start_run(store, plan(store, limit=30))
    wait_for(lambda: provider.requests)
    cancel_run(store, run.id)
    assert ended(store, run).status == "cancelled"
    assert 0 < len(results(store)) == len(provider.requests) < 30

    connect(store)
    execute_run(store, plan_resume(store, run.id))
    assert len(results(store)) == len(provider.requests) == 30


def test_ctrl_c_stores_the_calls_that_were_under_way(store, prepare, provider, closecall):
    prepare(store, traces=100, requests_per_minute=600)

    def press_ctrl_c(evidence, instructions, labels):
        if "#2." in evidence:
            signal.raise_signal(signal.SIGINT)
        return "baggage"

    provider.decide = press_ctrl_c
    assert "closecall runs resume 1" in closecall("run", "desk", "--yes", code=130).err
    assert len(results(store)) == len(provider.requests) < 100


def test_a_killed_run_resumes_without_paying_again(project_store, prepare, provider, closecall):
    prepare(project_store, traces=20)
    save_definition(project_store, changed(DESK, timeout_ms=300_000))
    provider.fail("hang", times=None, after=5)
    with subprocess.Popen([sys.executable, "-m", "closecall", "run", "desk", "--yes"]) as process:
        try:
            wait_for(lambda: len(provider.requests) >= 20)
            assert (
                wait_for(lambda: [run for run in list_runs(project_store) if run.answered == 5])[0].status
                == "running"
            )
        finally:
            process.kill()
    provider.recover()
    with project_store.hold():
        assert list_runs(project_store)[0].status == "interrupted"
        stored, before = {result.preview for result in results(project_store)}, len(provider.requests)
        closecall("run", "desk", "--yes")
        assert len(results(project_store)) == 20
    assert not stored & set(asked(provider)[before:])
    assert not list(project_store.path.parent.glob("*.lease-*"))


def test_the_status_names_a_failed_run_until_it_is_resumed(store, prepare, provider, closecall):
    prepare(store, traces=4)
    provider.fail("unknown_model", times=None)
    closecall("run", "desk", "rude", "--yes", code=None)
    [failed] = closecall("status", "--json", code=1).json["attention"]
    assert (failed["kind"], failed["classifier"], failed["id"]) == ("run", "desk", 1)
    assert "Unknown model" in failed["why"]
    assert failed["next"] == "To go on with it, run `closecall runs resume 1`."
    provider.recover()
    closecall("run", "desk", "--yes")
    assert [one["classifier"] for one in closecall("status", "--json", code=1).json["attention"]] == ["rude"]
    closecall("runs", "resume", 1, "--yes")
    closecall("status")
