"""A floor against a dearer classifier, and the cascade that then runs the two."""

import re
import zlib

import pytest

from closecall.client.project import Project
from closecall.model.errors import InputError
from closecall.model.runs import LiveSettings
from closecall.store.runs.deployments import find_deployment
from closecall.workflows.runs.live import classify_new_traces, deploy
from support.seeding import seed

OPTIONS = ["seating", "baggage"]
BOTH = {"key": "both", "cascade": ["cheap", "dear"]}


def is_hard(number):
    return zlib.crc32(str(number).encode()) % 5 == 0


def answer(evidence, instructions, labels):
    """`dear` always says baggage. So does `cheap`, but for a fifth of traces, where it is unsure."""
    hard = is_hard(int(re.search(r"#(\d+)", evidence)[1])) and "Cheaply" in instructions
    return {"seating": 0.6, "baggage": 0.4} if hard else {"seating": 0.02, "baggage": 0.98}


@pytest.fixture
def project(store, db, provider, connect):
    provider.decide = answer
    connect(store)
    with Project(db) as project:
        project.add({"key": "cheap", "prompt": "Cheaply?", "options": OPTIONS})
        project.add({"key": "dear", "prompt": "Dearly?", "options": OPTIONS})
        yield project


def calls(provider):
    dear = sum("Dearly" in str(request) for request in provider.requests)
    return len(provider.requests) - dear, dear


def test_a_floor_is_proven_on_the_few_calls_that_it_takes(project, store, add_traces, provider, closecall):
    add_traces(store, range(400))
    project.run("cheap")
    command = ["calibrate", "cheap", "--agree-with", "dear", "--max-error", "10%"]
    assert "at least 46 traces, for about $" in closecall(*command, code=2).err
    assert "at least 46" in project.calibrate("cheap", 0.1, agree_with="dear", dry_run=True).notes[-1]
    assert calls(provider) == (400, 0)

    capped = closecall(*command, "--yes", "--max-cost", provider.bill / 40, "--json").json
    assert (capped["floor"], 0 < capped["calls"] == calls(provider)[1] <= 10) == (None, True)
    found = closecall(*command, "--yes", "--apply", "--json").json
    assert capped["calls"] + found["calls"] == calls(provider)[1] < 100
    assert (found["floor"] > 0.2, found["coverage"]) == (True, sum(not is_hard(n) for n in range(400)) / 400)
    floor = project.floor("cheap")
    assert (floor.status, floor.agrees_with, floor.max_error) == ("proven", "dear@1", None)
    for sentence in (found["summary"], floor.summary):
        assert ("differ from dear" in sentence, "wrong" in sentence) == (True, False)
    again = project.calibrate("cheap", 0.1, agree_with="dear")
    assert (again.calls, again.floor) == (0, found["floor"])
    assert "nothing to judge" in closecall("recheck", "cheap").out

    project.add(BOTH)
    assert project.decide("both", input="#1").answered_by == "cheap@1"

    # On newer traffic the two part ways.
    provider.decide = lambda _, asked, __: (
        {"seating": 0.98, "baggage": 0.02} if "Dearly" in asked else answer("#1", "", [])
    )
    add_traces(store, range(400, 440), dataset="new")
    project.run("cheap")
    assert project.calibrate("cheap", 0.1, agree_with="dear", dataset="new").no_floor == "out_of_reach"
    assert (project.floor("cheap").status, project.floor("cheap").broken_datasets) == ("doubtful", ["new"])
    assert project.decide("both", input="#1 again", dataset="new").answered_by == "dear@1"
    project.run("both", dataset="new")
    assert set(project.results("both", dataset="new").answered_by) == {"dear@1"}


def test_recorded_answers_need_no_call(closecall, shared_data, store):
    closecall("import", *(shared_data / "jev-vs-llms-clinc150").glob("*.jsonl"))
    found = closecall(
        "calibrate", "jev", "--agree-with", "terra", "--max-error", "6%", "--apply", "--json"
    ).json
    assert (found["calls"], found["coverage"] > 0.7) == (0, True)
    with Project(store.path) as project:
        project.add({"key": "both", "cascade": "jev, terra"})
        assert project.run("both").answered == 200
        assert (project.results("both").answered_by == "jev@1").mean() == found["coverage"]
        assert project.compare("both", "jev").difference > 0
        (marked,) = (step for step in project.compare("jev", "terra").a.cascade if step.marked)
    assert (round(marked.passed_on, 2), marked.accuracy) == (0.22, 0.905)


def test_a_cascade_pays_only_for_what_is_not_stored(project, store, add_traces, provider, closecall):
    add_traces(store, range(30))
    hard = {f"t{n}" for n in range(30) if is_hard(n)}
    with pytest.raises(InputError, match="cheap has no floor"):
        project.add(BOTH)
    project.run("cheap", limit=10)
    closecall("floor", "cheap", 0.5)
    project.add(BOTH)
    run = project.run("both")
    assert (run.answered, run.total, calls(provider)) == (30, 30, (30, len(hard)))
    results = project.results("both")
    assert (
        set(results[results.answered_by == "dear@1"].trace_id)
        == hard
        == set(project.results("dear").trace_id)
    )
    assert (set(results.choice), results.cost.sum()) == ({"baggage"}, pytest.approx(provider.bill))
    assert len(project.test("both", limit=30)) == 30
    assert (project.run("cheap").total, calls(provider)) == (0, (30, len(hard)))

    seed(store, labels=[{"trace_id": f"t{n}", "question": "cheap", "label": "baggage"} for n in range(30)])
    assert project.compare("both", "cheap").only_a_right == len(hard)
    assert project.calibrate("both", 0.2).coverage == 1

    closecall("floor", "cheap", 0.1)  # Another floor is another version, and these answers are all there.
    assert (project.run("both").versions, calls(provider)) == (["both@2"], (30, len(hard)))


def test_it_runs_live_in_a_suite_and_in_decide(project, store, add_traces, provider, closecall, tmp_path):
    closecall("floor", "cheap", 0.5)
    project.add(BOTH)
    deploy(store, "both", LiveSettings(daily_cap=1))
    deploy(store, "cheap", LiveSettings())
    add_traces(store, range(10))
    classify_new_traces(store)
    hard = [n for n in range(10) if is_hard(n)]
    assert (len(project.results("both")), calls(provider)) == (10, (10, len(hard)))
    assert find_deployment(store, "both").today.calls == len(hard)

    assert project.decide("both", input=f"#{hard[0]}").answered_by == "dear@1"
    assert len(project.results("dear")) == len(hard) + 1
    (tmp_path / "suite.yaml").write_text(
        f"cases: [{{prompt: 'Bags #{hard[0]}', answer: Ok, "
        "classifiers: [{name: both, cascade: [cheap, dear], expect: baggage}]}]"
    )
    for _ in range(2):
        closecall("check", tmp_path / "suite.yaml")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cascade": ["cheap"]}, "2 to 5"),
        ({"cascade": ["cheap", "both"]}, "itself"),
        ({"cascade": ["cheap", "deer"]}, "Did you mean dear"),
        ({"cascade": ["cheap", "rude"]}, "same kind"),
        ({"model": "gpt"}, "has its own"),
    ],
)
def test_a_cascade_that_cannot_run_is_refused(project, fields, cause):
    project.add({"key": "rude", "prompt": "Rude?", "criteria": {"true": "Hostile", "false": "Civil"}})
    with pytest.raises(InputError, match=cause):
        project.add(BOTH | fields)


def test_a_cascades_run_says_what_it_saved(project, store, add_traces, provider, closecall):
    add_traces(store, range(30))
    closecall("floor", "cheap", "0.5")
    project.add(BOTH)
    message = project.run("both").message
    easy = sum(not is_hard(n) for n in range(30))
    assert message.startswith(f"both answered {easy} of 30 traces without asking dear@1. Its answers cost $")
    paid = provider.bill
    project.run("dear")
    alone = (provider.bill - paid) * 30 / easy
    stated = [float(amount) for amount in re.findall(r"\$([\d.]+\d)", message)]
    assert stated == pytest.approx([paid, alone], rel=0.1)


def test_answers_that_another_answer_picked_are_not_taken_for_typical(project, store, add_traces, provider):
    add_traces(store, range(500))
    project.run("cheap")
    truth = sum(not is_hard(n) for n in range(500)) / 500
    project.calibrate("cheap", 0.1, agree_with="dear", apply=True)
    found = project.compare("cheap", "dear")
    assert (found.paired, found.b.picked) == (0, calls(provider)[1])
    assert "Run dear on a random sample of 300 traces (at most about $" in found.verdict
    project.add(BOTH)
    project.run("both")
    project.run("dear", limit=20)  # These are among the traces that nothing picked.
    assert (project.compare("cheap", "dear").paired, project.report("dear").graded) == (0, 0)
    assert project.floor("cheap").status == "proven"

    project.run("dear", sample=300)
    found = project.compare("cheap", "dear")
    assert found.paired == 300 and found.agreement_interval[0] < truth < found.agreement_interval[1]
    add_traces(store, range(500, 540))
    project.run("both")
    assert project.compare("cheap", "dear").paired == 300
    project.run("dear")
    found = project.compare("cheap", "dear")
    assert (found.paired, found.b.picked) == (540, 0)


@pytest.mark.parametrize(("is_live", "picked"), [(False, 1), (True, 0)])
def test_what_decide_passes_on_is_picked_unless_live_would_have_asked(project, store, is_live, picked):
    project.floor("cheap", 0.5)
    project.add(BOTH)
    if is_live:
        deploy(store, "dear", LiveSettings())
    hard = next(filter(is_hard, range(10)))
    assert project.decide("both", input=f"#{hard}").answered_by == "dear@1"
    found = project.compare("cheap", "dear")
    assert (found.a.picked, found.b.picked, found.paired) == (0, picked, 1 - picked)
