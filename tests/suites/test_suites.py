import json
import sys
from xml.etree import ElementTree

import pytest
import yaml

from closecall.bundled import DATA
from closecall.importers.definitions.suites import read_suite
from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.results import ResultFilter
from closecall.model.suites import Case, Suite, Task
from closecall.store.classifiers.catalog import list_versions
from closecall.store.results.stored import list_results
from closecall.workflows.suites.checking import check
from support.bills import assert_bills_agree
from support.fake_provider import FakeProvider

DESK = {"name": "desk", "prompt": "Which desk?", "options": ["seating", "baggage"], "expect": "baggage"}


@pytest.fixture
def provider(monkeypatch, project_store):
    with FakeProvider() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        yield fake
    assert_bills_agree(project_store, fake)


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(*cases, **fields):
        path = tmp_path / "gate.yaml"
        path.write_text(yaml.safe_dump({"classifiers": [DESK], "cases": list(cases)} | fields))
        return path

    return write


def case(name, answer="baggage", prompt="Help", **overrides):
    return {"name": name, "prompt": prompt, "answer": answer, "classifiers": [{"name": "desk"} | overrides]}


def test_each_failure_is_told_apart_in_the_terminal_junit_and_dashboard(
    closecall, store, provider, write, tmp_path
):
    provider.fail("not_json", times=None, when="broken")
    suite = write(
        case("at the floor", minConfidence=0.8),
        case("weak", minConfidence="81%"),
        case("[red]wrong\x1b[2J", "seating"),
        case("down", "broken"),
    )
    junit = tmp_path / "reports" / "junit.xml"

    output = closecall("check", suite, "--junit", junit, code=1).out

    assert [line.split("  ")[0] for line in output.splitlines() if line[:4].isupper()] == [
        "PASS",
        "WEAK WIN",
        "DISAGREEMENT [red]wrong\ufffd[2J",
        "UNREACHABLE",
    ]
    assert "baggage won at 0.80, below the floor of 0.81" in output
    assert f"baggage {'█' * 2}{'·' * 22} 0.10  expected" in output
    tree = ElementTree.parse(junit).getroot()
    assert [tree.get(count) for count in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert [fault.get("type") for fault in tree.findall(".//testcase/*")] == ["weak", "disagreement", "error"]
    stored = list_results(store, ResultFilter(classifier="suite_gate_desk", dataset="suite_gate"), 10)
    assert [(row.outcome, row.min_confidence, row.expected) for row in stored] == [
        ("pass", 0.8, "baggage"),
        ("weak", 0.81, "baggage"),
        ("disagreement", None, "baggage"),
        ("error", None, "baggage"),
    ]


def test_a_command_gets_the_prompt_on_stdin_and_the_model_sees_nothing_else(store, provider, write, tmp_path):
    script = "import sys; print('a log line', file=sys.stderr); print(sys.stdin.read().upper(), sys.argv[1])"
    suite = write(
        case("private name", prompt="{{ thing }} in café") | {"variables": {"thing": "baggage"}},
        tasks=[{"command": [sys.executable, "-X", "utf8", "-c", script, "$(touch made)"]}],
    )
    assert check(store, suite).passed
    [request] = provider.requests
    assert list(request["state"].values()) == ["baggage in café", "BAGGAGE IN CAFÉ $(touch made)"]
    assert "private name" not in json.dumps(request)
    assert not (tmp_path / "made").exists()


def test_a_failing_task_fails_its_case_and_leaks_no_key(store, provider, write, tmp_path):
    (tmp_path / "agent.py").write_text("def crash(prompt): 1 / 0\ndef silent(prompt): pass")
    leak = "import os, sys; sys.exit('bad key ' + os.environ['TYPESAFE_API_KEY'])"
    tasks = {
        "exits": {"command": [sys.executable, "-c", leak]},
        "hangs": {"command": [sys.executable, "-c", "import time; time.sleep(60)"], "timeoutMs": 50},
        "floods": {"command": [sys.executable, "-c", "while True: print('x' * 10**5)"]},
        "raises": {"call": "agent.py:crash"},
        "returns nothing": {"call": "agent.py:silent"},
    }
    report = check(store, write(case("a"), tasks=tasks, concurrency=4))
    assert {result.status for result in report.cases} == {"task_error"}
    for words in (
        "exited with 1: bad key [key]",
        "took over 50 ms",
        "10 MB",
        "ZeroDivisionError",
        "returned NoneType",
    ):
        assert words in str(report)
    assert provider.requests == []


def test_a_suite_of_callables_needs_every_trial_to_pass(store, provider):
    answers = iter(["baggage", "seating", "baggage"])

    async def steady(prompt):
        return "baggage"

    desk = Definition(
        key="desk", prompt="Which?", options={"seating": None, "baggage": None}, expect="baggage"
    )
    suite = Suite(
        name="python",
        trials=3,
        cases=[Case(name="lost", prompt="Help", classifiers=[desk])],
        tasks=[Task(name="flaky", call=lambda prompt: next(answers)), Task(name="steady", call=steady)],
    )
    report = check(store, suite)

    assert [(result.task, result.passed_trials) for result in report.cases] == [("flaky", 2), ("steady", 3)]
    assert not report
    assert "trial 2\n    answer: seating\n    desk: disagreement: expected baggage" in str(report)
    assert [row.trial for row in list_results(store, ResultFilter(), 10)] == [0, 1, 0, 0, 1, 2]


def test_a_baseline_tells_regressed_and_fixed_from_new(closecall, store, provider, write, tmp_path):
    baseline = tmp_path / "baseline.json"
    names = ["same", "breaks", "prompt", "options", "expect", "model", "dropped"]
    closecall(
        "check", write(*map(case, names), case("mends", "seating")), "--save-baseline", baseline, code=1
    )
    suite = write(
        case("same"),
        case("breaks", "seating"),
        case("prompt", "seating") | {"classifiers": [DESK | {"prompt": "Which one?"}]},
        case("options", "seating", options=["baggage", "seating", "meals"]),
        case("expect", expect="seating"),
        case("model", "seating", model="jev-1.14.0"),
        case("mends"),
    )
    report = closecall("check", suite, "--baseline", baseline, "--json", code=1).json

    changes = [result["change"] for result in report["cases"]]
    assert changes == ["unchanged", "regressed", "new", "new", "new", "regressed", "fixed"]
    assert (report["removed"], report["passed"]) == (["dropped [recorded]"], False)
    versions = len(list_versions(store))
    assert "2 regressed, 1 fixed, 3 new" in closecall("check", suite, "--baseline", baseline, code=1).out
    assert len(list_versions(store)) == versions


def test_a_refused_key_is_tried_once_and_nothing_passes(store, provider, write, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "not-the-right-key")
    report = check(store, write(case("a"), case("b")))
    assert [result.status for result in report.cases] == ["error", "error"]
    assert str(report).count("refused the key") == len(provider.requests) == 1


def test_a_classifier_may_change_its_kind_or_come_from_a_file(store, provider, write, tmp_path):
    assert check(store, write(case("a")))
    (tmp_path / "desk.yaml").write_text("key: desk\nprompt: Rude?\ncriteria: {true: Hostile, false: Civil}")
    modes = {"name": "modes", "prompt": "What failed?", "taxonomy": True, "expect": "none"}
    changed = case("a", "none", expect=False)
    changed["classifiers"].append(modes)
    assert check(store, write(changed, classifiers=[{"file": "desk.yaml"}]))
    assert sorted(version.kind for version in list_versions(store)) == ["choice", "choice", "noul"]


FAULTS = [
    (case("b", expect="meals"), {}, "case 'b': classifier 'desk': expect: 'meals' is not an option"),
    (case("A"), {}, "used twice"),
    (case("b") | {"classifiers": ["desk", "desk"]}, {}, "'desk' is used twice"),
    (case("b") | {"classifiers": ["dsek"]}, {}, "shared classifier: desk"),
    (case("b") | {"classifiers": []}, {}, "at least one"),
    (case("b") | {"classifiers": [{"name": "x", "prompt": "y", "options": ["c", "d"]}]}, {}, "add expect"),
    (case("b") | {"classifiers": [{"name": "x", "prompt": "y", "taxonomy": True, "expect": "z"}]}, {}, "'z'"),
    (case("b", prompt="{{city}}"), {}, "add city under variables"),
    (case("b", evidence=["metadata"]), {}, "only its prompt, answer and messages"),
    (case("b", connection="absent"), {}, "no connection called absent"),
    (case("b", apiKey="hunter2"), {}, "credential"),
    (case("b", None), {}, "no answer is recorded for b"),
    (case("b"), {"command": "cat | tee"}, "no shell"),
    (case("b"), {"command": ["./absent"]}, "no program"),
    (case("b"), {"call": "os.path:absent"}, "no function called absent"),
]


def test_the_whole_suite_is_checked_before_any_call(store, provider, write):
    for last, task, message in FAULTS:
        with pytest.raises(InputError, match=message):
            check(store, write(case("a"), last, tasks=[{"name": "first"}, {"name": "second"} | task]))
    assert provider.requests == []


def test_a_suite_file_is_read_as_people_save_it(write):
    path = write(case("007", "no", minConfidence=0.8), trials=2)
    clean = read_suite(path)
    text = path.read_text().replace("'", "").replace("0.8", "80%").replace("trials", "Trials")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert read_suite(path) == clean
    assert (clean.cases[0].name, clean.cases[0].answer) == ("007", "no")


def test_the_example_suite_passes_with_no_key(closecall, store, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert "support: 8 of 8 cases passed" in closecall("check", DATA / "suites" / "support.yaml").out
