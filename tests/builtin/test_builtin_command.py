import pytest

from closecall.engines import local_embedding
from closecall.store.classifiers.catalog import list_versions
from closecall.workflows.builtin.running import run_builtin
from support.seeding import seed

TEXTS = {"1": "My suitcase is lost", "2": "Can I sit by the window?", "3": "My bag was damaged"}
TRACES = [{"id": trace, "input": text} for trace, text in TEXTS.items()]
RESULTS = [
    {"trace_id": "1", "choice": "baggage", "expected": "baggage"},
    {"trace_id": "2", "choice": "seating", "expected": "baggage"},
]


@pytest.fixture
def labels(tmp_path):
    path = tmp_path / "labels.txt"
    path.write_text("baggage: Bags and suitcases\nseating: Where to sit\nmeals\n")
    return path


def test_reaches_70_percent_on_clinc(closecall, shared_data):
    file = shared_data / "jev-clinc150" / "decisions.csv"
    closecall("import", file, "--classifier", "jev", "--map", "confidence=jev_confidence")
    closecall("builtin", "jev")
    report = closecall("report", "jev_builtin", "--json").json
    assert report["labelled"] == 1000
    assert report["accuracy"] >= 0.7


def test_answers_the_same_traces_and_says_what_it_is(closecall, project_store):
    seed(project_store, TRACES, [*RESULTS, {"trace_id": "textless", "choice": "seating"}])
    run = closecall("builtin", "jev", "--json")
    assert "inferred" in run.err
    assert "topic classifier" in run.err
    assert (run.json["classified"], run.json["without_text"]) == (2, 1)
    rows = closecall("results", "jev_builtin", "--format", "jsonl").rows
    answers = {row["trace_id"]: (row["choice"], row["outcome"]) for row in rows}
    assert answers == {"1": ("baggage", "pass"), "2": ("seating", "disagreement")}


def test_a_label_file_makes_a_version_that_later_runs_keep(closecall, project_store, labels):
    seed(project_store, TRACES, RESULTS)
    closecall("builtin", "jev")
    assert "inferred" not in closecall("builtin", "jev", "--labels", labels).err
    again = closecall("builtin", "jev", "--json").json
    assert (again["version"], again["labels"], again["classified"], again["already_answered"]) == (2, 3, 0, 2)


def test_traces_without_results_need_a_label_file(closecall, project_store, labels):
    seed(project_store, TRACES, labels=[{"trace_id": "3", "label": "baggage"}])
    assert "--labels" in closecall("builtin", "desk", code=2).err
    assert closecall("builtin", "desk", "--labels", labels, "--json").json["classified"] == 3
    assert closecall("report", "desk_builtin", "--json").json["on_labelled"]["labelled"] == 1


def test_an_interrupted_run_keeps_its_answers_and_resumes(store):
    def interrupt(done, total):
        raise KeyboardInterrupt

    seed(store, TRACES, RESULTS)
    with pytest.raises(KeyboardInterrupt):
        run_builtin(store, "jev", progress=interrupt)
    run = run_builtin(store, "jev")
    assert (run.version, run.already_answered, run.classified) == (1, 1, 1)


def test_results_without_text_are_explained(closecall, project_store):
    seed(project_store, results=RESULTS)
    assert "nothing to read" in closecall("builtin", "jev", code=2).err
    assert [version.key for version in list_versions(project_store)] == ["jev"]


def test_a_failed_download_says_how_to_work_offline(closecall, project_store, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.delenv("CLOSECALL_MODEL_DIR", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    local_embedding._load.cache_clear()
    seed(project_store, TRACES, RESULTS)
    assert "--model-dir" in closecall("builtin", "jev", code=2).err
    assert [version.key for version in list_versions(project_store)] == ["jev"]
