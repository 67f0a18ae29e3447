"""What makes a realistic suite green or red: stored floors, a pass rate, a baseline, and exported cases."""

import pytest
import yaml

from closecall.importers.definitions.suites import read_suite
from closecall.model.base import now
from closecall.model.classifiers import Floor
from closecall.model.floors import Assessment
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.labels import label_names
from closecall.store.floors.records import add_floor
from support.seeding import seed

ROUTE = "key: route\nprompt: Which desk?\noptions: [seating, baggage]\n"


@pytest.fixture
def suite(tmp_path, monkeypatch, provider, store):
    """Each answer is a case that expects baggage. The fake picks the label that the text names, at 0.8."""
    monkeypatch.chdir(tmp_path)
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "route.yaml").write_text(ROUTE)

    def write(*answers, own=(), **fields):
        judge = {"file": "route.yaml", "expect": "baggage", **dict(own)}
        cases = [
            {"name": f"c{n}", "prompt": "Help", "answer": a, "classifiers": [judge]}
            for n, a in enumerate(answers)
        ]
        (tmp_path / "gate.yaml").write_text(yaml.safe_dump({"cases": cases} | fields))
        return "gate.yaml"

    return write


def test_the_stored_floor_applies_where_the_suite_states_none(closecall, suite):
    assert "route: no floor, in the suite or stored" in closecall("check", suite("baggage")).out
    closecall("add", "route.yaml")
    closecall("floor", "route", "0.9")

    output = closecall("check", suite("baggage"), code=1).out
    assert "below the floor of 0.9" in output and "route: the stored floor of 0.9" in output
    stated = closecall("check", suite("baggage", own={"minConfidence": 0}), "--json").json
    assert stated["floors"][0]["summary"] == "route: the suite's floor of 0, not the stored floor of 0.9"


def test_floors_by_label_apply_too(closecall, store, suite):
    closecall("add", "route.yaml")
    ids = {name: label for label, name in label_names(store).items()}
    for own, code, words in [
        (0.5, 0, "floor for each label"),
        (0.9, 1, "floor of 0.9"),
        (None, 1, "every baggage"),
    ]:
        evidence = {"by_label_id": {ids["seating"]: 0.99, ids["baggage"]: own}}
        floor = Floor(
            classifier="route", version=1, value=0.99, source="manual", evidence=evidence, created_at=now()
        )
        add_floor(store, floor, [], Assessment(status="by_hand"), [])
        assert words in closecall("check", suite("baggage"), code=code).out


def test_a_pass_rate(closecall, suite):
    file = suite("baggage", "baggage", "baggage", "seating", minPassRate="75%")
    assert "Passed: the pass rate, 3 of 4, reaches 75%" in closecall("check", file).out
    assert "is below 75.1%" in closecall("check", file, "--min-pass-rate", "0.751", code=1).out
    assert "min_pass_rate" in closecall("check", suite("baggage", min_pass_rate=95), code=2).err


def test_only_regressions(closecall, suite, provider):
    closecall("check", suite("baggage", "seating"), "--save-baseline", "base.json", code=1)
    mode = ("--baseline", "base.json", "--only-regressions")

    assert (
        "Passed: no case regressed" in closecall("check", suite("baggage", "seating", "seating"), *mode).out
    )
    assert "Failed: 1 case regressed" in closecall("check", suite("seating", "baggage"), *mode, code=1).out
    closecall("check", suite("baggage", "seating", min_pass_rate=0.6), *mode, code=1)
    asked = len(provider.requests)
    assert "add --baseline" in closecall("check", "gate.yaml", "--only-regressions", code=2).err
    assert "none could regress" in closecall("check", suite("x", own={"prompt": "Other?"}), *mode, code=2).err
    assert len(provider.requests) == asked


def test_labelled_traces_come_back_as_cases(closecall, store, suite, tmp_path):
    closecall("add", "route.yaml")
    assert "No trace" in closecall("cases", "route", code=2).err
    said = [("user", "Hello"), ("assistant", "How can I help?"), ("user", "My baggage is lost")]
    turns = [{"role": role, "content": text} for role, text in said]
    traces = [
        {"id": "007", "input": "No: {{name}} lost\n\xa0 baggage"},
        {"id": "007", "dataset": "other", "input": "null", "output": "New seating"},
        {"id": "wrong", "input": "My baggage took my seat"},
        {"id": "long", "input": "Hello", "messages": turns},
        {"id": "odd", "input": "A meal"},
    ]
    golds = ["baggage", "seating", "seating", "baggage", "meals"]
    named = [{"trace_id": one["id"], "dataset": one.get("dataset", "default")} for one in traces]
    seed(
        store,
        traces,
        labels=[at | {"question": "route", "label": gold} for at, gold in zip(named, golds, strict=True)],
    )
    closecall("run", "route", "--yes")

    exported = closecall("cases", "route")
    assert "4 cases, from 5" in exported.err and "1 whose label is not an option" in exported.err
    (tmp_path / "cases.yaml").write_bytes(exported.raw)
    cases = read_suite("cases.yaml").cases
    assert [case.rendered_prompt for case in cases] == [one["input"] for one in traces[3::-1]]
    assert [[turn.model_dump(exclude_defaults=True) for turn in case.messages] for case in cases[:2]] == [
        turns,
        [],
    ]
    checked = closecall("check", "cases.yaml", "--json", code=1).json
    assert [case["status"] for case in checked["cases"]] == ["pass", "disagreement", "pass", "pass"]
    assert [case["name"] for case in yaml.safe_load(closecall("cases", "route", "--wrong").out)["cases"]] == [
        "wrong"
    ]
    assert find_version(store, "route").results == 5


def test_a_case_needs_only_its_messages_and_no_task_replays_them(closecall, suite, provider, tmp_path):
    said = [("user", "Hello {{there}}"), ("assistant", "How can I help?"), ("user", "My seating is broken")]
    case = {"name": "long", "messages": [{"role": role, "content": text} for role, text in said]}
    written = {"cases": [case | {"classifiers": [{"file": "route.yaml", "expect": "seating"}]}]}
    (tmp_path / "long.yaml").write_text(yaml.safe_dump(written))
    assert closecall("check", "long.yaml", "--json").json["cases"][0]["prompt"] == "Hello {{there}}"
    assert "My seating is broken" in str(provider.requests[-1])
    (tmp_path / "long.yaml").write_text(yaml.safe_dump(written | {"tasks": [{"command": ["cat"]}]}))
    assert "cannot replay the messages of long" in closecall("check", "long.yaml", code=2).err
