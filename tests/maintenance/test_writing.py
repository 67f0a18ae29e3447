import json
import os
import shutil

import pytest

import closecall as library
from closecall.model.errors import InputError
from closecall.workflows.data.writing import write_text, writing
from support.fake_provider import FakeProvider
from support.seeding import seed


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "desk.yaml").write_text("{key: desk, prompt: Which, options: [seat, bag], expect: bag}")
    (tmp_path / "agent.py").write_text("def answer(prompt): return 'bag'")
    case = {"prompt": "Help", "classifiers": [{"file": "desk.yaml"}]}
    (tmp_path / "gate.yaml").write_text(json.dumps({"cases": [case], "tasks": [{"call": "agent.py:answer"}]}))
    with FakeProvider() as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        yield provider


def test_no_command_writes_over_the_database_or_its_side_files(store, closecall, suite, db, tmp_path):
    seed(store, results=[{"trace_id": "1", "classifier": key, "choice": "a"} for key in ("jev", "nano")])
    (tmp_path / "link").symlink_to(db)
    (tmp_path / "here").symlink_to(tmp_path)
    (tmp_path / "hard").hardlink_to(db)
    shutil.copy(db, "other.duckdb")
    sides = [f"test.duckdb.{side}" for side in ("wal", "secrets", "secrets.lock", "server", "tmp/x")]
    targets = [db, "link", "hard", "new/../test.duckdb", "here/test.duckdb.wal", "other.duckdb", *sides]
    commands = ["check gate.yaml --junit", "check gate.yaml --save-baseline", "compare jev nano --html"]
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    for target in targets:
        for command in commands:
            assert "database" in closecall(*command.split(), target, code=2).err
        closecall("backup", target, code=2)
        with pytest.raises(InputError, match="database"):
            library.open(db).check("gate.yaml", junit=target)
    closecall("export", "test.duckdb.tmp", code=2)
    assert {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()} == before
    assert not suite.requests
    closecall("backup", "test.duckdb.bak")


def test_a_check_keeps_its_own_inputs_but_may_renew_its_baseline(store, closecall, suite):
    for flag in ("--junit", "--save-baseline"):
        for target in ("./gate.yaml", "desk.yaml", "agent.py"):
            assert "would be lost" in closecall("check", "gate.yaml", flag, target, code=2).err
    closecall("check", "gate.yaml", "--junit", "base.json", "--save-baseline", "base.json", code=2)
    closecall("check", "gate.yaml", "--save-baseline", "base.json")
    closecall("check", "gate.yaml", "--baseline", "base.json", "--junit", "base.json", code=2)
    closecall("check", "gate.yaml", "--baseline", "base.json", "--save-baseline", "base.json")


def test_a_failure_leaves_the_old_file_and_success_keeps_its_link_and_mode(store, tmp_path):
    report, link = tmp_path / "report.html", tmp_path / "latest.html"
    report.touch(0o600)
    link.symlink_to(report)
    write_text(store, link, "old")
    with pytest.raises(KeyboardInterrupt), writing(store, link) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert (report.read_text(), link.is_symlink(), report.stat().st_mode & 0o777) == ("old", True, 0o600)
    assert not list(tmp_path.glob("*.partial"))
    for target in (tmp_path, report / "inside"):
        with pytest.raises(InputError, match="cannot be written"):
            write_text(store, target, "new")


def test_a_pipe_is_written_to_and_not_replaced(store, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_text(store, tmp_path / "pipe", "report")
    assert os.read(reader, 99) == b"report"
    os.close(reader)
