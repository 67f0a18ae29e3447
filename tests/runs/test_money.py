"""A run pays once, holds to its cap, and stops when told. The `provider` fixture checks the bill after each."""

import threading
import time
from functools import partial

import pytest

from closecall.model.errors import NotFoundError
from closecall.model.results import ResultFilter, TraceFilter
from closecall.model.runs import LiveSettings, RunRequest
from closecall.reports.runs import describe_progress
from closecall.store.classifiers.catalog import list_versions
from closecall.store.data.traces import trace_keys
from closecall.store.engine.sql import writes
from closecall.store.results.stored import count_results
from closecall.store.runs.deployments import find_deployment, remove_deployment, set_paused
from closecall.store.runs.history import cancel_run, find_run
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.classifiers.taxonomy import add_mode
from closecall.workflows.data.deleting import delete_classifier, delete_traces
from closecall.workflows.runs import live
from closecall.workflows.runs.backfills import answer_traces, execute_run, plan_resume, plan_run, start_run
from closecall.workflows.runs.connections import remove_connection
from support.engine_helpers import DESK, changed
from support.serving import wait_for


def plan(store, *keys, **fields):
    return plan_run(store, RunRequest(classifiers=list(keys) or ["desk"], **fields))


def ended(store, run):
    return wait_for(lambda: (found := find_run(store, run.id)).status != "running" and found)


def stored(store):
    return count_results(store, ResultFilter(outcomes=["classified"]))


def sent_since(provider, moment):
    return [arrived for arrived, _ in provider.tokens if arrived > moment]


def test_a_slow_call_gets_its_whole_timeout_and_is_sent_once(store, prepare, provider, monkeypatch):
    import httpx

    prepare(store, traces=2)
    stream, timeouts = httpx.Client.stream, []
    monkeypatch.setattr(
        httpx.Client, "stream", lambda *a, **k: timeouts.append(k["timeout"]) or stream(*a, **k)
    )
    assert execute_run(store, plan(store)).calls == 2
    assert timeouts == [30, 30]


def test_cancelling_keeps_the_calls_under_way_and_resuming_pays_for_the_rest(store, prepare, provider):
    prepare(store, traces=12, requests_per_minute=None, model="nimble", input_price=0.042)
    provider.gate.clear()
    run = start_run(store, plan(store))
    wait_for(lambda: len(provider.charges) == 4)
    cancel_run(store, run.id)
    assert "4 calls under way" in wait_for(lambda: find_run(store, run.id).waiting)
    provider.gate.set()
    run = ended(store, run)
    assert (run.status, run.answered, run.unanswered, run.waiting) == ("cancelled", 4, 0, None)
    rest = execute_run(store, plan_resume(store, run.id))
    assert stored(store) == len(provider.charges) == 12
    assert run.cost + rest.cost == pytest.approx(provider.bill)


def test_a_second_cancel_leaves_them_and_says_that_they_may_be_billed(store, prepare, provider):
    prepare(store, traces=3)
    provider.gate.clear()
    run = start_run(store, plan(store))
    wait_for(lambda: len(provider.charges) == 3)
    for _ in range(2):
        cancel_run(store, run.id)
    assert "3 unanswered calls may be billed" in describe_progress(ended(store, run))


def test_cancelling_finishes_a_long_trace_that_is_partly_paid_for(store, prepare, add_traces, provider):
    prepare(store, traces=0)
    add_traces(store, [0], messages=[{"role": "user", "content": "baggage " * 8_000}] * 3)
    provider.gate.clear()
    run = start_run(store, plan(store))
    wait_for(lambda: provider.charges)
    cancel_run(store, run.id)
    wait_for(lambda: find_run(store, run.id).waiting)
    provider.gate.set()
    run = ended(store, run)
    assert (run.answered, run.resumable, len(provider.charges)) == (1, False, 3)


def test_calls_that_time_out_count_against_the_cap(store, prepare, provider):
    prepare(store, traces=30, input_price=30)
    save_definition(store, changed(DESK, timeout_ms=150))
    provider.prices = (30, 0)
    provider.fail("hang", times=None)
    run = execute_run(store, plan(store, max_cost=0.05))
    assert (run.status, run.cost, run.unanswered) == ("capped", None, len(provider.charges))
    assert 0 < provider.bill <= run.may_be_billed <= 0.05


@pytest.mark.parametrize("halt", [partial(set_paused, paused=True), remove_deployment])
def test_pausing_or_ending_live_work_stops_its_pass(store, prepare, add_traces, provider, halt):
    prepare(store, traces=0, requests_per_minute=600)
    live.deploy(store, "desk", LiveSettings())
    add_traces(store, range(80))
    working = threading.Thread(target=live.classify_new_traces, args=[store])
    working.start()
    wait_for(lambda: provider.charges)
    halt(store, "desk")
    halted_at = time.monotonic()
    working.join()
    assert not sent_since(provider, halted_at + 1.2)
    assert stored(store) == len(provider.charges) < 80
    if halt is not remove_deployment:
        shown = find_deployment(store, "desk")
        assert (shown.state, shown.scored_today) == ("paused", stored(store))
        assert shown.spent_today == pytest.approx(provider.bill)


def test_deleted_traces_are_not_sent_or_counted(store, prepare, add_traces, provider):
    prepare(store, traces=0, requests_per_minute=1200)
    add_traces(store, range(400), dataset="doomed")
    add_traces(store, range(3))
    run = start_run(store, plan(store))
    wait_for(lambda: stored(store))
    delete_traces(store, TraceFilter(dataset="doomed"))
    deleted_at = time.monotonic()
    run = ended(store, run)
    assert len(sent_since(provider, deleted_at + 1.2)) <= 3
    assert (run.status, run.answered, run.total, stored(store)) == ("finished", 3, 3, 3)
    assert "Deleted or changed during the run" in run.notes[0]
    assert run.cost == pytest.approx(provider.bill)


@pytest.mark.parametrize("remove", [delete_classifier, remove_connection])
def test_a_run_stops_without_its_classifier_or_connection(store, prepare, provider, remove):
    prepare(store, traces=100, requests_per_minute=600)

    def on_progress(run):
        if provider.charges and not removed:
            removed.append(remove(store, "desk" if remove is delete_classifier else "fake"))

    removed = []
    try:
        message = execute_run(store, plan(store), on_progress).message
    except NotFoundError as error:
        message = str(error)
    assert "classifier was deleted" in message or "connection fake was removed" in message
    assert len(provider.charges) < 100


def test_nothing_is_sent_while_answers_cannot_be_stored(store, prepare, provider):
    prepare(store, traces=150, requests_per_minute=1200)
    run = start_run(store, plan(store))
    wait_for(lambda: provider.charges)

    @writes
    def keep_others_waiting(sql):
        blocked_at = time.monotonic()
        time.sleep(2)
        return sent_since(provider, blocked_at + 1.3)

    assert not keep_others_waiting(store)
    before = len(provider.charges)
    wait_for(lambda: len(provider.charges) > before)
    cancel_run(store, run.id)
    ended(store, run)


def test_a_run_waits_when_asked_to_and_says_so(store, prepare, provider):
    prepare(store, traces=25, requests_per_minute=300)
    provider.fail("rate_limited", headers={"retry-after": "45"})
    run = start_run(store, plan(store))
    assert "asks us to wait until" in wait_for(lambda: find_run(store, run.id).waiting)
    cancel_run(store, run.id)
    assert (ended(store, run).errors, provider.statuses[429]) == (0, 1)
    assert len(provider.requests) < 4


def test_when_every_call_fails_the_state_says_why(store, prepare, add_traces, provider, closecall):
    prepare(store, traces=0)
    live.deploy(store, "desk", LiveSettings())
    add_traces(store, range(3))
    provider.fail("unknown_model", times=None)
    live.classify_new_traces(store)
    (deployment,) = closecall("live", "--json").json
    assert (deployment["state"], deployment["failure"]) == ("failing", "HTTP 400: Unknown model")
    run = execute_run(store, plan(store))
    assert (run.status, run.message) == ("failed", "Every call failed. HTTP 400: Unknown model")

    provider.recover()
    add_traces(store, range(3, 10))
    live.classify_new_traces(store)
    assert find_deployment(store, "desk").state == "live"


def test_an_unknown_price_is_not_shown_as_nothing(store, prepare, add_traces, closecall):
    prepare(store, traces=0, model="chatty")
    live.deploy(store, "desk", LiveSettings())
    add_traces(store, range(2))
    live.classify_new_traces(store)
    assert closecall("live", "--json").json[0]["spent_today"] is None
    assert "cost unknown" in closecall("live").out
    assert "cost unknown" in closecall("spending").out


def test_live_work_never_repeats_a_call_that_may_be_billed(store, prepare, add_traces, provider):
    prepare(store, traces=0)
    save_definition(store, changed(DESK, timeout_ms=150))
    live.deploy(store, "desk", LiveSettings())
    add_traces(store, [0])
    provider.fail("hang")
    live.classify_new_traces(store)
    for table, column in (("deployments", "deployed_at"), ("results", "created_at")):
        hours = 1 + (table == "deployments")
        writes(lambda sql, query: sql.run(query))(
            store, f"UPDATE {table} SET {column} = {column} - INTERVAL {hours} HOUR"
        )
    live.classify_new_traces(store)
    assert (len(provider.requests), find_deployment(store, "desk").today.unanswered) == (1, 1)


def test_tests_and_suites_are_in_the_ledger_too(store, prepare, db, closecall):
    import closecall as package

    prepare(store)
    closecall("test", "desk", "--limit", 2)
    closecall("connections", "test", "fake")
    case = package.Case(
        name="bag", prompt="Help", answer="baggage", classifiers=[changed(DESK, expect="baggage")]
    )
    assert package.open(db).check(package.Suite(name="desks", cases=[case]))
    bills = closecall("spending", "--since", "1h", "--json").json
    assert [(bill["purpose"], bill["calls"]) for bill in bills] == [("suite", 1), ("test", 3)]
    assert [bill.model_dump() for bill in package.open(db).spending(since="1h")] == bills
    assert not list(db.parent.glob("*.calls-*"))


def test_asking_about_given_traces_stays_within_them_when_resumed(store, prepare, provider):
    prepare(store)
    keys = trace_keys(store, TraceFilter())[3::2]
    provider.fail("refusal", when="#5.")
    run = answer_traces(store, "desk", keys, max_cost=1)
    assert (run.answered, run.errors, run.versions) == (3, 1, ["desk@1"])
    assert execute_run(store, plan_resume(store, run.id)).answered == 1
    assert answer_traces(store, "desk@1", keys).calls == answer_traces(store, "desk", []).calls == 0
    assert stored(store) == 4


def test_asking_about_given_traces_stops_at_its_cap(store, prepare, provider):
    prepare(store, input_price=30)
    provider.prices = (30, 0)
    run = answer_traces(store, "desk@1", trace_keys(store, TraceFilter()), max_cost=0.05)
    assert (run.status, run.answered) == ("capped", stored(store))
    assert 0 < provider.bill <= 0.05


def test_dropped_connections_are_paid_for_once(store, prepare, provider):
    prepare(store)
    provider.fail("disconnect", times=None)
    run = execute_run(store, plan(store))
    assert (run.errors, run.unanswered, len(provider.charges)) == (10, 10, 10)


def test_resuming_a_replaced_version_says_so(store, prepare, provider):
    prepare(store)
    provider.fail("refusal", when="#3.")
    run = execute_run(store, plan(store))
    assert plan_resume(store, run.id).warnings == []
    save_definition(store, changed(DESK, prompt="Which team?"))
    rest = plan_resume(store, run.id)
    assert (rest.refs, rest.estimate.calls) == (["desk@1"], 1)
    assert rest.warnings[0].startswith("desk@1 has been replaced by desk@2.")


def test_planning_publishes_no_version_and_starting_does(store, prepare):
    prepare(store, traces=2, model="chatty")
    first = len(list_versions(store, "issue_class")) + 1
    for number in (first, first + 1):
        add_mode(store, f"Rude {number}", "Was curt.")
        planned = plan(store, "issue_class")
        assert (planned.refs, planned.estimate.calls) == ([f"issue_class@{number}"], 2)
        assert len(list_versions(store, "issue_class")) == number - 1
        run = execute_run(store, planned)
        assert (run.versions, run.answered) == (planned.refs, 2)
        assert plan(store, "issue_class").pending.keys == []
