"""A floor in production: the ways in which it could fail open, and what `decide` does under load."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import closecall as package
from closecall.model.errors import ConflictError
from closecall.workflows.decide import deciding
from closecall.workflows.runs.live import classify_new_traces
from support.engine_helpers import DESK
from support.seeding import seed
from support.worlds import DECEMBER, OCTOBER, World

SURE = {"choice": "a", "confidence": 0.99}


@pytest.fixture
def project(store, db):
    with package.open(db) as project:
        yield project


def rows(prefix, count, wrong=0, gold="a", **fields):
    return [
        {
            "id": f"{prefix}{n}",
            "input": f"{prefix} {n}",
            "choice": "b" if n < wrong else "a",
            "confidence": 0.99,
        }
        | ({"gold": gold} if gold else {})
        | fields
        for n in range(count)
    ]


@pytest.fixture
def proven(project):
    project.import_rows(
        [
            *rows("good", 200, timestamp=str(OCTOBER)),
            *rows("low", 20, 20, confidence=0.5, timestamp=str(OCTOBER)),
        ],
        classifier="jev",
    )
    assert project.calibrate("jev", 0.05, apply=True).applied
    return project


def reason(project, key="jev", dataset=None, **answer):
    return project.decide(key, input="New", dataset=dataset, answer=SURE | answer).reason


def break_it(project):
    """Sixty calls are labelled, and half of them are wrong. Returns the import that brought the labels."""
    for n in range(60):
        project.decide("jev", input=f"Call {n}", trace_id=f"c{n}", answer=SURE)
    told = project.import_rows([{"id": f"c{n}", "gold": "ab"[n % 2]} for n in range(60)], question="jev")
    assert "is broken: 30 of 60" in told.notes[-1]
    return project.imports()[0].id


def test_a_break_outlasts_traffic_corrections_deletions_and_a_restart(proven, db):
    break_it(proven)
    assert [reason(proven), reason(proven), reason(proven, model="fallback")] == ["broken"] * 3
    for n in range(1, 60, 2):
        proven.review(f"c{n}", question="jev", label="a", reviewer="qa")
    proven.delete(before=OCTOBER + timedelta(1))
    proven.close()
    assert (reason(package.open(db)), proven.floor("jev").status) == ("broken", "broken")


def test_a_break_ends_when_its_labels_are_taken_back(proven):
    proven.undo_import(break_it(proven), yes=True)
    assert (proven.floor("jev").status, reason(proven)) == ("proven", None)


def test_clearing_a_broken_floor_does_not_let_the_old_labels_prove_it_again(proven):
    first = proven.floor("jev").id
    break_it(proven)
    proven.floor("jev", clear=True)
    assert reason(proven) == "no_floor"
    assert proven.calibrate("jev", 0.05, until=OCTOBER + timedelta(1), apply=True).floor is None
    assert proven.restore_floor("jev", first).status == "broken"


def test_a_floor_from_before_a_break_is_doubtful_until_new_labels_confirm_it(proven):
    first = proven.floor("jev").id
    proven.floor("jev", 0.1, max_error=0.05)
    proven.import_rows(rows("unsure", 100, 40, confidence=0.3), classifier="jev")
    assert proven.floor("jev").status == "broken"
    assert (proven.restore_floor("jev", first).status, reason(proven)) == ("doubtful", None)
    proven.import_rows(rows("later", 200), classifier="jev")
    assert [(one.status, one.in_force) for one in proven.floor_history("jev")] == [
        ("proven", True),
        ("broken", False),
        ("proven", False),
    ]


def test_it_refuses_another_model_and_a_new_label(proven):
    found = [
        reason(proven, model="other"),
        reason(proven),
        reason(proven, choice="c"),
        reason(proven, confidence=None),
    ]
    assert found == ["other_model", None, "new_label", "no_confidence"]
    assert proven.floor("jev").status == "proven"


def test_later_labels_on_earlier_results_break_it(project, store):
    world = World(store)
    world.add(1_000, error=0.4, start=OCTOBER)
    world.add(300, error=0, dataset="clean", gold=True)
    assert project.calibrate("jev", 0.05, dataset="clean", apply=True).applied
    sample = world.sample(size=200, dataset="default")
    assert reason(project) is None
    world.label(sample)
    assert project.floor("jev").status == project.recheck("jev").status == "broken"


def test_a_file_of_hard_cases_stops_only_its_own_dataset(proven):
    proven.import_rows(rows("hard", 60, 30), classifier="jev", dataset="hard")
    assert (proven.floor("jev").status, reason(proven), reason(proven, dataset="hard")) == (
        "doubtful",
        None,
        "broken",
    )


def test_one_rare_label_breaks_alone(project):
    rare = {"choice": "b", "gold": "b"}
    project.import_rows([*rows("a", 200), *rows("b", 200, **rare)], classifier="jev")
    assert project.calibrate("jev", 0.05, per_label=True, apply=True).applied
    project.import_rows(
        [*rows("new_a", 600), *rows("new_b", 8, **rare), *rows("bad_b", 12, 12)], classifier="jev"
    )
    assert (project.floor("jev").broken_labels, reason(project), reason(project, choice="b")) == (
        ["b"],
        None,
        "broken",
    )


@pytest.mark.parametrize(("wrong_later", "status"), [(0, "proven"), (4, "broken")])
def test_seven_wrong_in_46_is_doubtful_and_one_sample_settles_it(proven, wrong_later, status):
    proven.import_rows(rows("week", 400, gold=False, timestamp=str(DECEMBER)), classifier="jev")

    def label(sample, is_wrong):
        sheet = proven.next_to_label(sample.id).to_dict("records")
        proven.import_rows(
            [row | {"label": "ab"[is_wrong(n)], "reviewer": "qa"} for n, row in enumerate(sheet)]
        )

    label(proven.sample("jev", size=46, every="7d"), lambda n: n % 7 == 0)
    assert (proven.floor("jev").status, reason(proven)) == ("doubtful", None)
    assert "7 of 46" in proven.floor("jev").reason
    settling = proven.check_floor("jev")
    assert (settling.population, settling.size, proven.check_floor("jev").id) == (400, 50, settling.id)
    label(settling, lambda n: n % 25 < wrong_later)
    assert proven.floor("jev").status == status


def test_a_proof_that_loses_labels_is_doubtful_and_then_stale_and_deleting_changes_neither(project):
    project.import_rows(rows("good", 62, timestamp=str(OCTOBER)), classifier="jev")
    project.import_rows(rows("kept", 1, gold=False, timestamp=str(DECEMBER)), classifier="jev")
    assert project.calibrate("jev", review_budget=0, until=DECEMBER, apply=True).max_error < 0.05
    project.review("good0", question="jev", label="b", reviewer="qa", blind=True, new_label=True)
    assert (project.floor("jev").status, reason(project)) == ("doubtful", None)
    replaced = rows("good", 12, gold=False, confidence=0.98, timestamp=str(OCTOBER))
    project.import_rows(replaced, classifier="jev", replace=True)
    assert (project.floor("jev").status, reason(project)) == ("stale", "stale")
    project.delete(before=DECEMBER)
    assert project.floor("jev").status == "stale"


def test_deleting_old_traces_leaves_a_proof(proven):
    assert reason(proven) is None
    proven.delete(before=DECEMBER)
    assert (proven.floor("jev").status, reason(proven)) == ("proven", None)


def test_a_month_without_a_check_needs_attention(proven):
    assert not proven.floor("jev").needs_check
    proven.import_rows(
        rows("later", 100, gold=False, timestamp=str(DECEMBER + timedelta(90))), classifier="jev"
    )
    assert proven.floor("jev").needs_check
    assert proven.check_floor("jev").population == 100


def test_a_repeat_carries_the_persons_label(proven):
    ask = {"trace_id": "t", "input": "Hm", "answer": SURE | {"confidence": 0.2}}
    first = proven.decide("jev", **ask)
    assert (first.reason, first.final_label, first.decided_by) == ("below_floor", None, None)
    proven.review("t", question="jev", label="b", reviewer="qa")
    proven.floor("jev", 0)
    assert proven.decide("jev", **ask) == first.but(final_label="b", decided_by="qa")
    accepted = proven.decide("jev", answer=SURE)
    assert (accepted.final_label, accepted.decided_by) == ("a", "floor")


@pytest.fixture
def desk(project, store, prepare):
    """The classifier `desk`, which calls a model, with a proven floor on version 1."""
    prepare(store, traces=70)
    project.run("desk")
    seed(
        store,
        labels=[
            {"trace_id": f"t{n}", "question": "desk", "label": ("baggage", "seating")[n % 2]}
            for n in range(70)
        ],
    )
    assert project.calibrate("desk", 0.1, apply=True).applied
    return project


def asked(project, **fields):
    decision = project.decide("desk", input="My baggage is lost", **fields)
    return decision.reason, decision.version


def test_edits_and_other_models_leave_production_alone(desk, store, connect, provider, closecall, add_traces):
    connect(store, "other", model="jev-2.0.0")
    closecall("run", "desk", "--connection", "other", "--sample", 5, "--yes")
    assert (asked(desk), provider.requests[-1]["model"]) == ((None, 1), "jev-1.13.0")
    (edit,) = desk.add(DESK.but(prompt=DESK.prompt + ".", min_confidence=0.1))
    assert "Production has not changed" in edit.summary
    assert [(step.command, step.argument) for step in edit.next_steps] == [
        ("calibrate", "desk@3"),
        ("floor", "desk@3 0.1"),
    ]
    connect(store, model="jev-3.0.0")
    assert (asked(desk), provider.requests[-1]["model"]) == ((None, 1), "jev-1.13.0")
    closecall("live", "deploy", "desk")
    add_traces(store, [100])
    classify_new_traces(store)
    assert "t100" in set(desk.results("desk@1").trace_id)
    connect(store)
    assert [one.version for one in desk.add(DESK)] == [1]
    assert (desk.floor("desk").status, desk.report("desk").version) == ("proven", 1)


def test_a_model_that_changes_behind_its_name_is_refused(desk, provider):
    provider.resolved_model = "jev-1.14.0"
    assert asked(desk) == ("other_model", 1)


def test_going_back_from_a_bad_version(desk, closecall):
    first = desk.floor("desk")
    desk.add(DESK.but(prompt="Which desk, really?"))
    assert f"restore floor {first.id}" in closecall("floor", "desk", 0.5).err
    assert asked(desk) == (None, 2)
    assert closecall("floor", "desk", "--restore", first.id, "--json").json["status"] == "proven"
    assert asked(desk) == (None, 1)
    assert [one["version"] for one in closecall("floor", "desk", "--history", "--json").json] == [1, 2, 1]


def hold_answers(provider):
    """Make the provider wait until the returned event is set."""
    may_answer = threading.Event()
    provider.decide = lambda *_: may_answer.wait(30) and "baggage"
    return may_answer


def wait_for_requests(provider, count):
    deadline = time.monotonic() + 30
    while len(provider.requests) < count and time.monotonic() < deadline:
        time.sleep(0.01)


def test_a_late_answer_is_stored_and_paid_for_once(desk, provider):
    may_answer, before = hold_answers(provider), len(provider.requests)
    assert [asked(desk, trace_id="slow", timeout=0.2) for _ in range(2)] == [("timeout", 1)] * 2
    may_answer.set()
    assert (asked(desk, trace_id="slow"), len(provider.requests)) == ((None, 1), before + 1)


def test_calls_at_once_about_one_trace_pay_once(desk, provider, db):
    may_answer, before = hold_answers(provider), len(provider.requests)
    with package.open(db) as second, ThreadPoolExecutor(9) as pool:
        calls = [
            pool.submit((desk, second)[n % 2].decide, "desk", input="Bags", trace_id="one") for n in range(8)
        ]
        wait_for_requests(provider, before + 1)
        other_text = pool.submit(desk.decide, "desk", input="Seats", trace_id="one")
        may_answer.set()
        assert len({call.result().model_dump_json() for call in calls}) == 1
        with pytest.raises(ConflictError):
            other_text.result()
    assert len(provider.requests) == before + 1


def test_past_the_limit_it_answers_at_once(desk, provider, monkeypatch):
    monkeypatch.setattr(deciding, "MOST_WAITING", 2)
    may_answer, before = hold_answers(provider), len(provider.requests)
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(asked, desk) for _ in range(2)]
        wait_for_requests(provider, before + 2)
        assert asked(desk) == ("busy", 1)
        assert asked(desk, answer={"choice": "baggage", "confidence": 0.99}) == (None, 1)
        may_answer.set()
    assert [call.result() for call in waiting] == [(None, 1)] * 2
