import sys

import pytest

from closecall.importers.definitions.classifiers import definition_from
from closecall.model.errors import InputError
from closecall.model.runs import RunRequest
from closecall.store.classifiers.catalog import publish
from closecall.workflows.classifiers.definitions import save_definition
from closecall.workflows.runs.backfills import plan_run
from closecall.workflows.runs.trying import try_definition
from support.seeding import seed

CODE = """
import pathlib
pathlib.Path(__file__).with_name("ran").touch()

def is_short(trace): return len(trace.output) < 10
def size(trace): return {2: "small", 20: "large"}.get(len(trace.output), "huge")
async def share(trace): return len(trace.output) / 25
"""
FILE = """
- {key: short, function: "checks.py:is_short"}
- {key: size, function: "checks:size", options: [small, large]}
- {key: share, function: "checks.py:share", kind: score}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch, project_store):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    folder = tmp_path / "evals"
    folder.mkdir()
    (folder / "checks.py").write_text(CODE)
    (folder / "all.yaml").write_text(FILE)
    outputs = {"a": "ok", "b": "x" * 20, "c": "x" * 30, "d": None}
    seed(project_store, [{"id": name, "input": "Hi", "output": text} for name, text in outputs.items()])
    return folder


def test_a_function_gives_a_truth_a_label_or_a_number(closecall, store, folder):
    closecall("add", folder / "all.yaml")
    assert not (folder / "ran").exists()
    closecall("run", "short", "size", "share", "--yes", code=1)

    rows = {
        (row["classifier"], row["trace_id"]): row for row in closecall("results", "--format", "jsonl").rows
    }
    assert [(rows["short", at]["choice"], rows["short", at]["score"]) for at in "ab"] == [
        ("true", 1),
        ("false", 0),
    ]
    assert [(rows["size", at]["choice"], rows["size", at]["confidence"]) for at in "ab"] == [
        ("small", 1),
        ("large", 1),
    ]
    assert [(rows["share", at]["choice"], rows["share", at]["score"]) for at in "ab"] == [
        ("low", 0.08),
        ("high", 0.8),
    ]
    assert "returned 'huge'" in rows["size", "c"]["error"] and "from 0 to 1" in rows["share", "c"]["error"]
    assert rows["short", "d"]["error"].startswith("TypeError")


def test_changed_code_is_a_new_version(closecall, store, folder):
    closecall("add", folder / "all.yaml")
    closecall("run", "short", "--yes", code=1)
    (folder / "checks.py").write_text(CODE.replace("< 10", "< 25"))

    assert "has changed" in closecall("run", "short@1", "--yes", code=2).err
    closecall("run", "short", "--yes", code=1)
    for ref, choice in [("short@1", "false"), ("short@2", "true")]:
        assert closecall("results", ref, "--format", "jsonl").rows[1]["choice"] == choice


def test_a_suite_needs_no_model_for_one(closecall, store, folder):
    (folder / "suite.yaml").write_text(
        "classifiers: [{name: short, function: 'checks.py:is_short', expect: true}]\n"
        "cases: [{prompt: A, answer: ok, classifiers: [short]}, {prompt: B, answer: Far too long, "
        "classifiers: [short]}]"
    )
    report = closecall("check", folder / "suite.yaml", "--json", code=1).json
    assert [case["status"] for case in report["cases"]] == ["pass", "disagreement"]


def test_the_server_neither_saves_nor_runs_one(closecall, store, folder):
    definition = definition_from({"key": "other", "function": f"{folder}/checks.py:is_short"})
    closecall("add", folder / "all.yaml")
    for attempt in (
        lambda: save_definition(store, definition),
        lambda: try_definition(store, definition),
        lambda: plan_run(store, RunRequest(classifiers=["short"])),
        lambda: plan_run(store, RunRequest(classifiers=["short@1"])),
    ):
        with pytest.raises(InputError, match="runs nobody's code"):
            attempt()
    assert "runs nobody's code" in closecall("live", "deploy", "short", code=2).err

    publish(store, definition)
    for command in (
        ("run", "other", "--yes"),
        ("run", "other@1", "--yes"),
        ("test", "other"),
        ("cases", "other"),
    ):
        assert "was not added" in closecall(*command, code=2).err
    assert not (folder / "ran").exists()


def test_a_restored_one_waits_to_be_added_again(closecall, folder):
    closecall("add", folder / "all.yaml")
    closecall("backup", folder / "copy.duckdb")
    closecall("restore", folder / "copy.duckdb", "--yes")

    assert "was not added" in closecall("run", "short", "--yes", code=2).err
    assert not (folder / "ran").exists()
    closecall("add", folder / "all.yaml")
    closecall("run", "short", "--limit", 1, "--yes")
