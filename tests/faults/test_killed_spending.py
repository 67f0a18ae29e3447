"""`kill -9` while money is being spent: every call is still accounted for, and few answers are lost."""

import time

import duckdb
import pytest

from closecall.model.connections import Connection
from closecall.model.runs import LiveSettings
from closecall.store.engine.sql import reads
from closecall.store.runs.deployments import find_deployment
from closecall.store.runs.history import list_runs
from closecall.store.runs.journal import spending
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.backfills import plan_resume, recover_killed_work
from closecall.workflows.runs.connections import save_connection
from closecall.workflows.runs.live import deploy
from support import children
from support.bills import assert_bills_agree
from support.engine_helpers import DESK
from support.seeding import seed
from support.serving import wait_for

PER_SECOND = 20


@pytest.fixture(autouse=True)
def project(project_store, provider):
    with project_store.hold():
        fake = Connection(
            name="fake", url=provider.url, model="jev-1.13.0", requests_per_minute=60 * PER_SECOND
        )
        save_connection(project_store, fake, provider.key)
        save_definition(project_store, DESK)


def add_traces(store, count):
    seed(store, [{"id": str(n), "input": f"My baggage #{n}"} for n in range(count)])


@reads
def stored_state(sql):
    return sql.value("SELECT status FROM runs"), sql.value("SELECT count(*) FROM calls")


def test_calls_under_way_may_be_billed_and_count_against_a_resumed_cap(child, project_store, provider, db):
    add_traces(project_store, 8)
    provider.fail("hang", times=None, after=5)
    process = child(children.command, "run", "desk", "--max-cost", 1, "--yes")
    wait_for(lambda: len(provider.charges) == 8 and list_runs(project_store)[0].answered == 5)
    process.kill()

    (run,) = list_runs(project_store)
    assert (run.status, run.calls, run.unanswered) == ("interrupted", 5, 3)
    assert run.cost == pytest.approx(sum(provider.charges[:5]))
    assert plan_resume(project_store, run.id).request.max_cost == 1 - run.at_most
    assert_bills_agree(project_store, provider)

    # Those reads stored nothing, and storing changes nothing that they showed.
    assert stored_state(project_store)[0] == "running" and stored_state(project_store)[1] <= 5
    bills = spending(project_store)
    recover_killed_work(project_store)
    assert stored_state(project_store) == ("interrupted", 8)
    assert list_runs(project_store)[0].but(finished_at=None, cost=run.cost) == run.but(
        may_be_billed=pytest.approx(run.may_be_billed)
    )
    assert [bill.at_most for bill in spending(project_store)] == [pytest.approx(bills[0].at_most)]
    assert not [*db.parent.glob("*.calls-*"), *db.parent.glob("*.lease-*")]


def test_a_run_that_is_kept_from_the_file_loses_only_a_second_of_answers(child, project_store, provider, db):
    add_traces(project_store, 300)
    process = child(children.command, "run", "desk", "--yes")
    wait_for(lambda: len(provider.charges) > 10)

    def take_the_file():
        try:
            return duckdb.connect(db)
        except duckdb.IOException:
            return None

    with wait_for(take_the_file):
        time.sleep(2.5)
        process.kill()

    (run,) = list_runs(project_store)
    assert (run.calls, run.cost) == (len(provider.charges), pytest.approx(provider.bill))
    assert 0 < run.calls - run.answered <= 1.5 * PER_SECOND


def test_a_killed_server_does_not_get_its_daily_cap_back(child, project_store, provider):
    deploy(project_store, "desk", LiveSettings(daily_cap=1))
    add_traces(project_store, 3)
    provider.fail("hang", times=None, after=1)
    server = child(children.serve)
    wait_for(lambda: len(provider.charges) == 3)
    server.kill()

    today = find_deployment(project_store, "desk").today
    assert (today.calls, today.unanswered) == (1, 2)
    assert today.at_most >= provider.bill


def test_a_journal_that_is_cut_short_or_read_twice_counts_each_call_once(child, project_store, provider, db):
    add_traces(project_store, 2)
    provider.gate.clear()
    process = child(children.command, "test", "desk")
    wait_for(lambda: len(provider.charges) == 2)
    process.kill()

    (journal,) = db.parent.glob("*.calls-*")
    written = journal.read_bytes()
    assert b"baggage" not in written
    for _ in range(2):
        journal.write_bytes(written + written[:40])
        assert [(bill.purpose, bill.unanswered) for bill in spending(project_store)] == [("test", 2)]
        recover_killed_work(project_store)
