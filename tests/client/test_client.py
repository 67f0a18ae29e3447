import subprocess
import sys

import pytest

import closecall as package
from support.fake_provider import FakeProvider

DESK = {"key": "desk", "prompt": "Which desk?", "options": {"baggage": "Bags", "seating": "Seats"}}


@pytest.mark.parametrize("served", [False, True], ids=["alone", "served"])
def test_the_whole_loop(db, serve, tmp_path, monkeypatch, served):
    if served:
        serve()
    file = tmp_path / "results.csv"
    lines = [
        f"{n},{'My baggage' if n % 2 else 'My seating'} {n},baggage,baggage,{0.5 if n < 3 else 0.9}"
        for n in range(150)
    ]
    file.write_text("\n".join(["id,text,choice,gold,sure", *lines]))
    with package.open(db) as project, FakeProvider() as provider:
        assert project.import_file(file, classifier="jev", map={"confidence": "sure"}).results == 150
        assert list(project.results("jev", low_confidence=True).trace_id) == ["0", "1", "2"]
        assert "choice" in project.results("jev", outcome="error").columns
        assert len(project.traces()) == project.report("jev").labelled == 150
        assert project.calibrate("jev", max_error=0.05, apply=True).coverage == 1

        # The key is in this process only, so a server could not have made these calls.
        monkeypatch.setenv("FAKE_KEY", provider.key)
        project.connect("fake", url=provider.url, model="jev-1.13.0", key_env="FAKE_KEY")
        assert len(project.test(DESK, limit=2)) == 2
        assert project.add(DESK)[0].version == 1
        assert project.run("desk", limit=10).answered == 10
        assert project.run("desk", limit=2).answered == 2
        comparison = project.compare("jev", "desk")
        assert (comparison.paired, comparison.agree) == (12, 6)

        case = package.Case(
            name="bag", prompt="Help", classifiers=[package.Definition(**DESK, expect="baggage")]
        )
        task = package.Task(name="agent", call=lambda prompt: "Ask the baggage desk")
        assert project.check(package.Suite(name="desks", cases=[case], tasks=[task]))

        with pytest.raises(package.InputError, match="replace=True"):
            project.import_rows([{"id": "1", "choice": "seating"}], classifier="jev")
        copy = project.backup(tmp_path / "copy.duckdb")
        assert package.open(copy).report("jev") == project.report("jev")


def test_an_open_project_locks_nobody_out(db):
    with package.open(db) as project:
        project.import_rows([{"id": "1", "input": "Hello"}])
        listed = subprocess.run([sys.executable, "-m", "closecall", "traces"], capture_output=True, text=True)
    assert "Hello" in listed.stdout
