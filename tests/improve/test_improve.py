"""Learning corrections: what `improve` says, and the learned classifier at work."""

import random
from pathlib import Path

import pytest

import closecall as package
from closecall.model.errors import InputError
from closecall.store.classifiers.catalog import find_version
from closecall.workflows.improve.measuring import should_learn_again
from closecall.workflows.runs.live import classify_new_traces
from support.engine_helpers import DESK
from support.seeding import seed


@pytest.fixture
def project(store, db):
    with package.open(db) as project:
        yield project


def answers(count, start=0, gold=True):
    """A third are truly c, which `jev` always calls b, and is less sure of. The traces have no text."""
    rows = []
    for n in range(start, start + count):
        truth = "abc"[n % 3]
        sure = {"a": 0.95, "b": 0.9, "c": 0.6}[truth]
        choice, other = ("a", "b") if truth == "a" else ("b", "c")
        row = {
            "id": f"t{n}",
            "choice": choice,
            "confidence": sure,
            "probabilities": {choice: sure, other: round(1 - sure, 2)},
        }
        rows.append(row | ({"gold": truth} if gold else {}))
    return rows


UNSURE = {"choice": "b", "confidence": 0.6, "probabilities": {"b": 0.6, "c": 0.4}}


def test_it_learns_proves_and_ships_with_no_text_and_no_calls(project, closecall):
    project.import_rows(answers(300), classifier="jev")
    assert project.calibrate("jev", 0.05, review_budget=0.1).goal == "out_of_reach"
    found = closecall("improve", "jev", "--review-budget", "10%", "--apply", "--json").json
    assert found["summary"].startswith(
        "Review falls from 33% to 0%, still with at most 5% of accepted answers wrong. "
        "On 300 random labels, learning fixes 100"
    )
    assert "must now ask for jev_learned" in found["summary"]
    facts = [found[key] for key in ("classifier", "taught_by", "fixed", "broken", "goal", "applied")]
    assert facts == ["jev_learned@1", 300, 100, 0, "met", True]
    assert (found["before"]["accuracy"], found["after"]["accuracy"]) == (pytest.approx(2 / 3), 1)
    assert [(one["said"], one["becomes"], one["right"]) for one in found["corrections"]] == [("b", "c", 100)]
    assert (
        project.improve("jev_learned").classifier == "jev_learned@1"
    )  # The same labels make no new version.
    assert project.results("jev_learned", label="c").source_choice.unique().tolist() == ["b"]
    assert project.compare("jev", "jev_learned").better == "b"

    decided = project.decide("jev_learned", trace_id="new", answer=UNSURE)
    assert (decided.action, decided.choice) == ("accept", "c")
    assert "new" in set(project.results("jev").trace_id)
    refused = [
        project.decide("jev_learned", answers={"jev": answer}).reason
        for answer in (UNSURE | {"model": "other"}, {"choice": "d", "confidence": 1}, {"error": "Timed out"})
    ]
    assert [*refused, project.decide("jev_learned", input="No answer").reason] == [
        "other_model",
        "new_label",
        "error",
        "error",
    ]
    with pytest.raises(InputError, match="does not ask nano"):
        project.decide("jev_learned", answers={"nano": UNSURE})


def test_a_learned_floor_records_its_stricter_test_for_when_it_loses_labels(project, store):
    project.import_rows(answers(300), classifier="jev")
    project.improve("jev", apply=True)
    assert find_version(store, "jev_learned").classifier.floor.evidence["proof"]["share"] == 0.5


def test_a_source_with_no_confidence_gets_one_from_another(project):
    rows = answers(300)
    project.import_rows(
        [{key: row[key] for key in ("id", "choice", "gold")} for row in rows], classifier="chat"
    )
    project.import_rows(answers(300, gold=False), classifier="jev", question="chat")
    assert project.calibrate("chat").no_floor == "no_confidence"
    alone, together = project.improve("chat"), project.improve("chat", others="jev")
    assert (alone.after.coverage, together.after.coverage) == (pytest.approx(1 / 3), 1)
    assert "2 versions have been learned from these labels" in " ".join(together.notes)


def test_hand_picked_labels_teach_but_show_no_gain(project):
    project.import_rows(answers(600, gold=False), classifier="jev")
    with pytest.raises(InputError, match="at least 20 gold labels"):
        project.improve("jev")
    project.import_rows([{"id": f"t{n}", "gold": "c"} for n in range(2, 120, 3)], question="jev")
    found = project.improve("jev", apply=True)
    assert (found.taught_by, found.before, found.after, found.fixed, found.applied) == (
        40,
        None,
        None,
        None,
        False,
    )
    assert "too early to tell" in found.summary


def test_it_says_when_nothing_is_gained(project):
    draw = random.Random(0)
    rows = [
        {
            "id": str(n),
            "choice": "ab"[n % 2],
            "confidence": 0.9,
            "gold": "ab"[(n + (draw.random() < 0.01)) % 2],
        }
        for n in range(400)
    ]
    project.import_rows(rows, classifier="jev")
    found = project.improve("jev", apply=True)
    assert (found.summary.startswith("Learning does not lower review here"), found.applied) == (True, False)


def test_it_suggests_learning_again_once_the_labels_have_grown_by_half(project, store):
    project.import_rows(answers(100), classifier="jev")
    project.improve("jev")
    for start, count, is_due in ((100, 40, False), (140, 10, True)):
        project.import_rows(answers(count, start), classifier="jev")
        assert should_learn_again(store, "jev") == is_due


def test_a_large_project_gets_a_random_part_answered(project, monkeypatch):
    monkeypatch.setattr("closecall.workflows.improve.learning._MOST_AT_ONCE", 500)
    monkeypatch.setattr("closecall.workflows.improve.learning._RANDOM_PART", 400)
    project.import_rows([row | {"input": row["id"]} for row in answers(1_000, gold=False)], classifier="jev")
    monkeypatch.setattr("closecall.workflows.improve.learning._evidence", lambda _: [])
    sample = project.sample("jev", size=300)
    sheet = project.next_to_label(sample.id).to_dict("records")
    project.import_rows(
        [row | {"label": "abc"[int(row["trace_id"][1:]) % 3], "reviewer": "qa"} for row in sheet]
    )
    found = project.improve("jev")
    assert (found.labels_used, found.after.coverage, len(project.results("jev_learned"))) == (300, 1, 400)
    assert project.run("jev_learned").calls == 0
    assert len(project.results("jev_learned")) == 1_000


def test_the_goal_is_met_needs_labels_or_is_out_of_reach(project):
    project.import_rows(answers(900, gold=False), classifier="jev")
    unlabelled = project.calibrate("jev", 0.05, review_budget=0.4)
    assert (unlabelled.goal, 59 <= unlabelled.labels_needed <= 400) == ("needs_labels", True)
    project.import_rows([{"id": row["id"], "gold": row["gold"]} for row in answers(900)], question="jev")
    assert project.calibrate("jev", 0.05, review_budget=0.4).goal == "met"
    found = project.calibrate("jev", 0.05, review_budget=0.2)
    assert "Even with every trace labelled, about 33% would go to review" in found.summary
    assert [(step.kind, step.review_share, step.is_estimate) for step in found.steps[:1]] == [
        ("learn", 0, True)
    ]
    assert (found.steps[-1].kind, found.steps[-1].is_estimate) == ("loosen", False)


def test_it_runs_live_in_suites_and_in_cascades_and_pays_for_no_stored_answer(
    project, store, provider, closecall
):
    def add(numbers):
        texts = (
            "My baggage is lost",
            "Change my seating",
            "Never mind the baggage, the baggage is fine: the seating hurts",
        )
        seed(store, [{"id": f"t{n}", "input": f"{texts[n % 3]}, case {n}"} for n in numbers])

    add(range(90))
    project.connect("fake", url=provider.url, model="jev-1.13.0", key=provider.key, requests_per_minute=10**6)
    project.add(DESK)
    project.run("desk")
    project.import_rows(
        [{"id": f"t{n}", "gold": "seating" if n % 3 else "baggage"} for n in range(90)], question="desk"
    )
    found = project.improve("desk", max_error=0.1, apply=True)
    assert (found.applied, found.fixed, len(provider.requests)) == (True, 30, 90)

    project.add(DESK.but(prompt="An edit, which the learned classifier does not follow"))
    closecall("live", "deploy", "desk_learned")
    add([92])
    classify_new_traces(store)
    assert project.results("desk_learned").set_index("trace_id").choice["t92"] == "seating"
    assert (len(project.results("desk@1")), len(provider.requests)) == (91, 91)
    assert project.decide("desk_learned", input="My baggage is lost").final_label == "baggage"

    project.add({"key": "both", "cascade": ["desk_learned", "desk"]})
    assert (project.run("both").calls, set(project.results("both").answered_by)) == (0, {"desk_learned@1"})
    Path("suite.yaml").write_text(
        "name: s\ntasks: [{name: echo, command: [cat]}]\ncases:\n  - name: one\n    prompt: My baggage is lost\n"
        "    classifiers: [{name: desk_learned, corrects: [desk@1], expect: baggage}]\n"
    )
    closecall("check", "suite.yaml")
    assert project.floor("desk_learned").version == project.report("desk_learned").version == 1


def test_on_jevs_real_answers(closecall, shared_data):
    closecall("import", shared_data / "jev-clinc150" / "decisions.csv", "--classifier", "jev")
    found = closecall("improve", "jev", "--max-error", "2%", "--json").json
    assert (found["before"]["coverage"], found["after"]["coverage"]) == (pytest.approx(0.89, abs=0.01), 1)
    assert (found["fixed"] >= 24, found["broken"] <= 3) == (True, True)
