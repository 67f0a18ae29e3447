import pytest

from closecall.engines.labels import confidence_of
from closecall.model.errors import ConflictError, InputError
from closecall.model.filters import ResultFilter
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.data.traces import list_datasets
from closecall.store.results.stored import list_results
from closecall.workflows.builtin.running import local_classifier, run_builtin
from closecall.workflows.classifiers.definitions import runnable_version
from closecall.workflows.data.demo import demo_labels, demo_traces, load_demo
from closecall.workflows.floors.evidence import load_evidence
from closecall.workflows.floors.overlap import overlapping_labels
from support.seeding import seed


def results(store, ref):
    return list_results(store, ResultFilter(classifier=ref), 1000)


def test_loads_offline_and_once(store, monkeypatch):
    monkeypatch.setattr("closecall.engines.local_embedding._load", None)
    load_demo(store)
    load_demo(store)
    assert {version.ref: version.results for version in list_versions(store)} == {
        "topic_builtin@1": 608,
        "topic_builtin@2": 608,
        "topic@1": 205,
        "topic@2": 608,
        "frustrated@1": 608,
        "resolution@1": 608,
    }
    assert sum(result.gold is not None for result in results(store, "topic")) == 400
    with pytest.raises(InputError, match="no definition to run"):
        runnable_version(store, "topic")


def test_the_recordings_are_what_the_engines_give(store):
    load_demo(store)
    traces = {trace.id: trace for trace in demo_traces()}
    for ref in ("topic_builtin@1", "topic_builtin@2"):
        classifier = local_classifier(store, find_version(store, ref))
        for result in results(store, ref)[:10]:
            # Quantised arithmetic differs a little between processors.
            fresh = classifier.classify(traces[result.trace_id])
            assert fresh.probabilities == pytest.approx(result.probabilities, abs=0.1)
    for ref in ("topic", "resolution"):
        definition = find_version(store, ref).definition
        for result in results(store, ref):
            formula = confidence_of(definition, result.probabilities, result.choice)
            assert result.confidence == pytest.approx(formula, abs=0.001)


def test_a_newcomer_finds_a_floor_and_the_overlapping_pair(closecall, project_store):
    load_demo(project_store)
    calibration = closecall("calibrate", "topic_builtin", "--max-error", "0.1", "--json").json
    assert calibration["floor"] is not None
    assert calibration["labels_used"] == 400
    for key in ("topic", "topic_builtin"):
        first = overlapping_labels(project_store, load_evidence(project_store, key))[0]
        assert set(first.labels) == {"billing", "refund"}


def test_no_exchange_repeats_and_no_gold_label_was_trained_on():
    traces = demo_traces()
    assert len({trace.input for trace in traces}) == len(traces)
    assert not demo_labels("labels.csv").keys() & demo_labels("training.csv").keys()


def test_leaves_a_users_own_classifier_alone(store):
    seed(store, results=[{"trace_id": "1", "classifier": "topic", "choice": "a"}])
    with pytest.raises(ConflictError, match="its own classifier called topic"):
        load_demo(store)
    assert [version.ref for version in list_versions(store)] == ["topic@1"]
    assert [dataset.name for dataset in list_datasets(store)] == ["default"]


def test_running_the_built_in_classifier_again_keeps_its_training(store):
    load_demo(store)
    run = run_builtin(store, "topic")
    assert (run.ref, run.classified) == ("topic_builtin@2", 0)
