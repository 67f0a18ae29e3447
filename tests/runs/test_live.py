from datetime import timedelta

import pytest

from closecall.model.base import now
from closecall.model.errors import InputError
from closecall.model.results import ResultFilter
from closecall.model.runs import LiveSettings
from closecall.store.engine.sql import writes
from closecall.store.results.stored import count_results
from closecall.store.runs.deployments import find_deployment
from closecall.store.runs.history import list_runs
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.live import classify_new_traces, deploy
from support.engine_helpers import DESK, RUDE, changed


def scored(store, key="desk", **wanted):
    return count_results(store, ResultFilter(classifier=key, **wanted))


@writes
def run_sql(sql, query):
    sql.run(query)


def test_new_traces_are_scored_once_in_shared_requests(store, prepare, add_traces, provider, closecall):
    prepare(store, traces=3)
    closecall("live", "deploy", "desk")
    closecall("live", "deploy", "rude")
    provider.requests.clear()
    add_traces(store, range(3, 8))
    classify_new_traces(store)
    save_definition(store, changed(DESK, prompt="Which desk, then?"))
    classify_new_traces(store)
    assert (scored(store), scored(store, "rude"), len(provider.requests)) == (5, 5, 5)
    assert list_runs(store) == []

    closecall("live", "pause", "desk")
    add_traces(store, range(8, 10))
    classify_new_traces(store)
    assert [(d["state"], d["scored_today"]) for d in closecall("live", "--json").json] == [
        ("paused", 5),
        ("live", 7),
    ]
    closecall("live", "resume", "desk")
    classify_new_traces(store)
    assert scored(store, "desk@2") == 2
    closecall("live", "stop", "desk")
    assert "not live" in closecall("live", "pause", "desk", code=2).err


def test_a_classifier_that_fails_its_test_is_not_deployed(store, prepare, provider):
    prepare(store)
    provider.fail("unknown_model")
    with pytest.raises(InputError, match="Unknown model"):
        deploy(store, "desk", LiveSettings())
    assert find_deployment(store, "desk") is None


def test_sampling_picks_the_same_traces_on_every_pass(closecall, store, prepare, add_traces):
    prepare(store, traces=0)
    assert "20% of new traces" in closecall("live", "deploy", "desk", "--sample-rate", "20%").out
    add_traces(store, range(100))
    classify_new_traces(store)
    first = scored(store)
    classify_new_traces(store)
    assert 10 <= first == scored(store) <= 30


def test_a_trace_waits_until_its_spans_stop_arriving(store, prepare, add_traces):
    prepare(store, traces=0)
    deploy(store, "desk", LiveSettings())
    add_traces(store, [0])
    run_sql(store, "INSERT INTO spans SELECT key, 's', false, '{}', now() FROM traces")
    classify_new_traces(store)
    assert scored(store) == 0
    run_sql(store, "UPDATE spans SET received_at = received_at - INTERVAL 1 HOUR")
    classify_new_traces(store)
    assert scored(store) == 1


def test_a_daily_cap_holds_back_one_classifier_until_tomorrow(store, prepare, add_traces, monkeypatch):
    prepare(store, traces=0)
    deploy(store, "desk", LiveSettings(daily_cap=0.00005))
    deploy(store, "rude", LiveSettings())
    add_traces(store, range(20))
    classify_new_traces(store)
    capped = find_deployment(store, "desk")
    assert (capped.state, scored(store, "rude")) == ("waiting", 20)
    assert 0 < capped.spent_today <= 0.00005

    for module in ("store.runs.deployments", "workflows.runs.live"):
        monkeypatch.setattr(f"closecall.{module}.now", lambda: now() + timedelta(days=1))
    classify_new_traces(store)
    assert scored(store) > capped.scored_today


def test_a_bad_key_holds_back_only_its_own_classifier(store, prepare, connect, add_traces):
    prepare(store, traces=0)
    connect(store, "stale", key="a-wrong-key")
    save_definition(store, changed(RUDE, connection="stale"))
    for key in ("desk", "rude"):
        deploy(store, key, LiveSettings())
    add_traces(store, range(3))
    classify_new_traces(store)
    assert (scored(store), scored(store, "rude")) == (3, 0)
    assert "refused the key" in find_deployment(store, "rude").problem


def test_an_outage_is_retried_later_and_a_refusal_is_not(store, prepare, add_traces, provider):
    prepare(store, traces=0)
    deploy(store, "desk", LiveSettings())
    add_traces(store, range(2))
    provider.fail("overloaded", times=3, when="#0.", headers={"retry-after-ms": "1"})
    provider.fail("refusal", when="#1.")
    classify_new_traces(store)
    classify_new_traces(store)
    assert scored(store, outcomes=["error"]) == 2
    run_sql(store, "UPDATE deployments SET deployed_at = deployed_at - INTERVAL 1 HOUR")
    run_sql(store, "UPDATE results SET created_at = created_at - INTERVAL 11 MINUTE")
    classify_new_traces(store)
    assert scored(store, outcomes=["error"]) == 1


def test_the_status_names_a_live_classifier_that_is_stuck(store, prepare, add_traces, provider, closecall):
    prepare(store, traces=0)
    deploy(store, "desk", LiveSettings())
    add_traces(store, range(2))
    provider.fail("refusal", times=None)
    classify_new_traces(store)
    [stuck] = closecall("status", "--json", code=1).json["attention"]
    assert (stuck["kind"], stuck["what"]) == ("live", "desk is not scoring new traces.")
    assert stuck["next"] == "To try it, run `closecall test desk`."
    provider.recover()
    closecall("test", "desk")
    add_traces(store, range(2, 5))
    classify_new_traces(store)
    closecall("status")

    deploy(store, "desk", LiveSettings(daily_cap=1e-9))
    add_traces(store, [5])
    classify_new_traces(store)
    [capped] = closecall("status", "--json", code=1).json["attention"]
    assert "cap" in capped["why"]
    assert capped["next"] == "To see its settings and spending, run `closecall live`."
    closecall("live", "pause", "desk")
    closecall("status")
