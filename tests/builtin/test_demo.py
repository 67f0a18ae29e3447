import shutil
from collections import Counter

import pandas as pd
import pytest
from playwright.sync_api import expect

from closecall.bundled import DATA
from closecall.client.project import Project
from closecall.engines.labels import confidence_of
from closecall.model.errors import ConflictError, InputError
from closecall.model.results import ResultFilter
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.data.traces import list_datasets
from closecall.store.engine.database import opened
from closecall.store.monitoring.alerts import list_alerts
from closecall.store.results.stored import list_results
from closecall.workflows.builtin.running import local_classifier, run_builtin
from closecall.workflows.classifiers.definitions import runnable_version
from closecall.workflows.data.demo import demo_traces, load_demo
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.floors.overlap import overlapping_labels
from support.seeding import seed
from support.serving import settle, visit


def results(store, ref):
    return list_results(store, ResultFilter(classifier=ref), 1000)


@pytest.fixture(scope="module")
def loaded(blank_database, tmp_path_factory):
    path = shutil.copy(blank_database, tmp_path_factory.mktemp("demo") / "demo.duckdb")
    with opened(path) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr("closecall.engines.local_embedding._load", None)  # It must not need the model.
        load_demo(store)
    return path


@pytest.fixture
def demo(loaded, db):
    with opened(shutil.copy(loaded, db)) as store:
        yield store


def test_loads_offline_and_once(demo):
    load_demo(demo)
    keys = [
        "topic@1",
        "topic_large@1",
        "topic_old@1",
        "topic_builtin@1",
        "frustrated@1",
        "resolution@1",
    ]
    assert [(version.ref, version.results) for version in list_versions(demo)] == [(key, 728) for key in keys]
    with pytest.raises(InputError, match="no definition to run"):
        runnable_version(demo, "topic")


def test_it_can_be_deleted_and_loaded_again(demo, closecall):
    closecall("delete", "--dataset", "demo", "--yes")
    load_demo(demo)
    assert closecall("floor", "topic_old", "--json").json["status"] == "broken"


def test_the_recordings_are_what_the_engines_give(demo):
    store = demo
    traces = {trace.id: trace for trace in demo_traces()}
    for ref in ("topic_builtin@1",):
        classifier = local_classifier(store, find_version(store, ref))
        for result in results(store, ref)[:10]:
            # Quantised arithmetic differs a little between processors.
            fresh = classifier.classify(traces[result.trace_id])
            assert fresh.probabilities == pytest.approx(result.probabilities, abs=0.1)
    for ref in ("topic", "topic_large", "topic_old", "resolution"):
        definition = find_version(store, ref).definition
        for result in results(store, ref):
            formula = confidence_of(definition, result.probabilities, result.choice)
            assert result.confidence == pytest.approx(formula, abs=0.001)


def test_a_newcomer_gets_to_a_floor_by_learning(demo, db):
    project = Project(db)
    assert project.calibrate("topic").floor is None
    found = project.improve("topic", others="topic_large", apply=True)
    assert (found.applied, found.after.coverage > 0.4) == (True, True)
    assert project.floor("topic_learned").status == "proven"
    assert set(overlapping_labels(demo, load_calibration_data(demo, "topic"))[0].labels) == {
        "billing",
        "refund",
    }


def test_the_scam_texts_show_in_the_old_classifier(demo, db):
    project = Project(db)
    assert project.floor("topic_old").status == "broken"
    assert [alert.firing for alert in list_alerts(demo)] == [True]
    (account,) = (rate for rate in project.rates("topic_old").labels if rate.label == "account")
    assert account.shown < account.interval[0]
    assert [one.value for one in project.report("topic_old", by="channel").slices if one.worse] == ["sms"]


def test_the_comparison_is_close_and_speaks_for_the_traffic_since_the_break(demo, db):
    compared = Project(db).compare("topic", "topic_large")
    assert (compared.better, compared.scope.results, compared.uncovered) == (None, 431, 297)


def test_the_week_in_the_browser(loaded, db, serve, page, closecall):
    shutil.copy(loaded, db)
    server = serve()
    visit(page, server, "/")
    page.get_by_role("link", name="See the floor").click()
    page.get_by_role("link", name="Send less to review").click()
    page.get_by_role("tab", name="Weak spots").click()
    expect(page.get_by_text("channel = sms")).to_be_visible()

    visit(page, server, "/calibrate?classifier=topic")
    marks = """[...document.querySelectorAll('.shapelayer path[data-index="0"]')]
        .flatMap(mark => [mark.getBoundingClientRect().x, mark.getBoundingClientRect().y])"""
    page.wait_for_function(f"{marks}.length === 2")
    # In one turn of the browser's loop, so the server can have played no part.
    move = f"slider => {{ slider.value = 0.6; slider.oninput(); slider.onchange(); return {marks} }}"
    before, slid = page.evaluate(marks), page.get_by_role("slider").evaluate(move)
    page.wait_for_url("**floor=0.6")
    settle(page)
    assert before != page.evaluate(marks) == pytest.approx(slid, abs=1)

    page.get_by_role("link", name="Send less to review").click()
    page.get_by_role("button", name="Learn", exact=True).first.click()
    page.get_by_role("button", name="Ship it").click()
    expect(page.get_by_text("must now ask for topic_learned")).to_be_visible()
    assert closecall("classifiers", "topic_learned").out.count("topic_large@1") == 1

    agreed = closecall(
        "calibrate", "topic", "--agree-with", "topic_large", "--max-error", "10%", "--json"
    ).json
    visit(page, server, "/calibrate?classifier=topic&agree_with=topic_large&max_error=0.1")
    page.get_by_role("button", name=f"Apply {agreed['floor']:g}").click()
    expect(page.get_by_text(f"Floor in force: {agreed['floor']:g}")).to_be_visible()
    visit(page, server, "/compare?classifier=topic&other=topic_large&tab=use_both")
    expect(page.get_by_text(f"It would use the floor of {agreed['floor']:g}")).to_be_visible()
    page.get_by_role("button", name="Save it as a classifier").click()
    page.wait_for_url("**/classifiers?*")
    closecall("run", "topic_then_topic_large", "--yes")
    rows = closecall("results", "topic_then_topic_large", "--format", "jsonl").rows
    sure = sum(one.confidence >= agreed["floor"] for one in Project(db).results("topic").itertuples())
    assert Counter(row["answered_by"] for row in rows) == {"topic@1": sure, "topic_large@1": 728 - sure}


def test_no_exchange_repeats_or_was_tuned_on():
    texts = [trace.input.lower() for trace in demo_traces()]
    tuned = [text.lower() for file in DATA.glob("tuning*.csv") for text in pd.read_csv(file).text]
    assert tuned and len({*texts, *tuned}) == len(texts) + len(tuned)


def test_leaves_a_users_own_classifier_alone(store):
    seed(store, results=[{"trace_id": "1", "classifier": "topic", "choice": "a"}])
    with pytest.raises(ConflictError, match="its own classifier called topic"):
        load_demo(store)
    assert [version.ref for version in list_versions(store)] == ["topic@1"]
    assert [dataset.name for dataset in list_datasets(store)] == ["default"]


def test_running_the_built_in_classifier_again_answers_nothing_twice(demo):
    run = run_builtin(demo, "topic")
    assert (run.ref, run.classified) == ("topic_builtin@1", 0)
