"""Populations whose truth is known, and on which a careless estimate says something false or impossible."""

import re

import pytest

import closecall as client
from closecall.model.definitions import Definition
from closecall.model.errors import InputError
from closecall.model.results import Answer, TraceFilter
from closecall.model.review import NewReview
from closecall.model.samples import SampleRequest
from closecall.reports.rates.weekly import weekly_html
from closecall.store.classifiers.catalog import find_version, publish
from closecall.store.classifiers.labels import new_options
from closecall.store.data.traces import get_traces, trace_keys
from closecall.store.results.stored import Answered, add_answers
from closecall.store.review.history import latest_labels
from closecall.store.samples.stored import edited_at
from closecall.workflows.classifiers.definitions import likely_renames, save_definition
from closecall.workflows.compare.comparing import compare
from closecall.workflows.data.spans import receive_spans
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.report import report
from closecall.workflows.rates.estimating import rates
from closecall.workflows.rates.weekly import week_of
from closecall.workflows.review.dealing import label_trace, save_reviews
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import close_sample, start_sample
from support.seeding import seed
from support.trace_examples import envelope, gen_ai_call, span
from support.worlds import DECEMBER, OCTOBER, World

DESK = Definition(key="desk", prompt="Which desk?", options={"bags": "Lost bags", "billing": "Money"})
WITH_REFUND = DESK.but(options=DESK.options | {"refund": "Money back"})


@pytest.fixture
def world(store):
    return World(store)


def answer_all(store, definition, choose):
    """`choose` gets a trace's number, and gives a label or None for an error."""
    version = publish(store, definition)
    answers = []
    for trace in get_traces(store, trace_keys(store, TraceFilter())):
        choice = choose(int(trace.id, 16 if len(trace.id) == 32 else 10))
        answer = Answer(choice=choice, confidence=0.9) if choice else Answer(error="It timed out.")
        answers.append(Answered(trace.key, answer))
    add_answers(store, version, answers)
    return version


def truth(number):
    return ("refund", "billing", "billing", "bags", "bags")[number % 5]


def before_refund(number):
    return truth(number).replace("refund", "billing")


def desk(store, count=200, labelled=True):
    gold = [{"trace_id": str(n), "question": "desk", "label": before_refund(n)} for n in range(count)]
    seed(store, [{"id": str(n), "input": f"Text {n}"} for n in range(count)])
    answer_all(store, DESK, before_refund)
    seed(store, labels=gold * labelled)


def label(store, choose, reviewer="ben", most=None, **request):
    sample = start_sample(store, SampleRequest(**request))
    rows = next_to_label(store, sample.id, most)
    shared = {"question": sample.question, "sample": sample.id, "reviewer": reviewer}
    seed(
        store,
        labels=[shared | {"trace_id": row.trace_id, "label": choose(int(row.trace_id))} for row in rows],
    )
    return len(rows)


@pytest.mark.parametrize("by_sample", [False, True])
def test_gold_from_before_a_new_option_is_asked_again(store, closecall, by_sample):
    desk(store, labelled=not by_sample)
    if by_sample:
        label(store, before_refund, "ada", classifier="desk", size=200)
    assert save_definition(store, WITH_REFUND).new_options[0].asked_again == 200
    answer_all(store, WITH_REFUND, truth)
    found = rates(store, "desk")
    assert {rate.estimate for rate in found.labels} == {None}
    assert "200 gold labels were given before the option refund existed" in found.summary
    versus = compare(store, "desk@1", "desk@2", not_fitted=True)
    assert (versus.better, versus.only_a_right) == (None, 0)
    assert report(store, "desk@1").accuracy == 1

    said = closecall("new-option", "desk", "refund", "--takes-from", "billing", "--json").json
    assert (said["takes_from"], said["asked_again"]) == (["billing"], 120)
    assert label(store, truth, classifier="desk", size=200) == 120
    refund = next(rate for rate in rates(store, "desk").labels if rate.label == "refund")
    assert refund.estimate == pytest.approx(0.2, abs=0.01)
    assert compare(store, "desk@1", "desk@2").no_verdict == "fitted"
    assert compare(store, "desk@1", "desk@2", not_fitted=True).better == "b"


def test_an_options_first_case_costs_no_label(store, closecall):
    desk(store)
    answer_all(store, WITH_REFUND, before_refund)
    assert report(store, "desk").accuracy is None
    assert "0 older gold labels" in closecall("new-option", "desk", "refund", "--first-case").out
    assert report(store, "desk").labelled == 200
    assert "not a new option" in closecall("new-option", "desk", "bags", code=2).err

    given = {"question": "failure_mode", "reviewer": "ada", "blind": True}
    label_trace(store, NewReview(trace_id="0", label="none", **given))
    label_trace(store, NewReview(trace_id="1", label="slow", **given), "Kept the user waiting.")
    closecall("modes", "add", "rude", "Was rude.")
    assert [(one.label, one.asked_again) for one in new_options(store, "failure_mode")] == [
        ("slow", 0),
        ("rude", 2),
    ]


def test_an_option_that_is_renamed_keeps_its_gold_labels(store, db):
    desk(store)
    draft = DESK.but(options={"billing": "Money", "luggage": "Lost bags"})
    assert likely_renames(store, DESK, draft) == {"bags": "luggage"}
    with client.open(db) as project:
        saved = project.save_classifier(draft, renamed=["bags"])
    assert (saved.version, saved.new_options) == (2, [])
    answer_all(store, draft, lambda n: before_refund(n).replace("bags", "luggage"))
    assert [report(store, ref).accuracy for ref in ("desk@1", "desk@2")] == [1, 1]


def test_a_merge_says_what_it_moves_before_it_does(store, closecall):
    desk(store)
    publish(store, WITH_REFUND)
    command = ["relabel", "desk", "bags", "billing", "--merge"]
    planned = closecall(*command, "--dry-run", "--json").json
    assert (planned["results"], planned["gold"], planned["published"], planned["done"]) == (
        80,
        80,
        ["desk@3"],
        False,
    )
    assert "80 results and 80 gold labels would count as billing" in closecall(*command, code=2).err
    assert find_version(store, "desk@1").labels == ["bags", "billing"]


def test_a_copy_under_a_new_key_and_new_code_are_edits(store):
    desk(store)
    copy = DESK.but(key="copy", question="desk", prompt="Which desk, really?")
    answer_all(store, copy, before_refund)
    assert calibrate(store, "copy").no_floor == "fitted"
    assert edited_at(store, publish(store, copy.but(key="copy_of_the_copy"))) is not None
    assert calibrate(store, "copy", not_fitted=True).floor is not None
    same_words = answer_all(store, DESK.but(key="other_model", question="desk", model="x"), before_refund)
    assert edited_at(store, same_words) is None

    function = Definition(key="rule", function="rule.py:pick", options=DESK.options, code_digest="1")
    assert edited_at(store, publish(store, function)) is None
    assert edited_at(store, publish(store, function.but(code_digest="2"))) is not None


def test_a_late_span_withdraws_results_and_labels(store):
    def send(numbers, *spans):
        each = [span(at, given, trace_id=f"{n + 1:032x}") for n in numbers for at, given in spans]
        assert receive_spans(store, envelope(*each)).added

    def results_of(numbers):
        return [{"trace_id": f"{n + 1:032x}", "question": "jev", "choice": "fine"} for n in numbers]

    send(range(150), (2, gen_ai_call(1)))
    seed(store, results=results_of(range(150)))
    send(range(150), (1, {}), (3, gen_ai_call(3)))  # The agent's own results overtook its root spans.
    shared = {"question": "jev", "label": "fine", "reviewer": "ada"}
    seed(store, labels=[shared | {"trace_id": row["trace_id"]} for row in results_of(range(150))])
    send(range(150), (4, {"http.method": "GET"}))
    assert rates(store, "jev").scope.labels == 150

    complaint = '[{"role": "user", "parts": [{"type": "text", "content": "That was useless."}]}]'
    send(range(60), (5, gen_ai_call(3) | {"gen_ai.input.messages": complaint}))
    found = rates(store, "jev")
    assert (found.results, "leaves out 60 traces whose text has changed" in found.summary) == (90, True)
    (old,) = latest_labels(store, "jev", None, f"{1:032x}", 5)
    assert (old.label, old.stands, old.earlier_text) == ("fine", False, True)
    seed(store, results=results_of(range(60)))
    assert rates(store, "jev").labels[0].estimate is None
    assert start_sample(store, SampleRequest(classifier="jev", size=150)).remaining == 60


def test_a_note_needs_no_label_and_withdraws_none(store, closecall):
    desk(store, 5, labelled=False)
    who = ["--question", "desk", "--reviewer", "ada"]
    closecall("review", "1", *who, "--label", "billing")
    assert closecall("review", "1", *who, "--note", "Two topics", "--json").json["saved"] == 1
    assert report(store, "desk").on_labelled.labelled == 1
    exported = closecall("labels", "desk", "--format", "jsonl").rows
    assert [(row["label"], row["note"]) for row in exported] == [("billing", None), (None, "Two topics")]
    assert "Choose a label, or write a note" in closecall("review", "1", *who, code=2).err


def test_in_a_gate_an_error_is_wrong(store, closecall):
    desk(store)
    answer_all(store, DESK.but(key="flaky", question="desk"), lambda n: None if n % 10 else before_refund(n))
    assert "error on 180 traces" in closecall("compare", "desk", "flaky", "--fail-if-worse", code=1).err
    assert "error on 90.0%" in closecall("report", "flaky", "--min-accuracy", "90%", code=1).err
    answer_all(store, DESK.but(key="steady", question="desk"), lambda n: before_refund(n) if n else None)
    closecall("compare", "desk", "steady", "--fail-if-worse")
    closecall("report", "steady", "--min-accuracy", "90%")


def test_a_gate_waits_for_enough_labels(world, closecall):
    world.add(600, rival=0.38)
    sample = world.sample(against="nano")
    world.label(sample, 1)
    closecall("compare", "jev", "nano", "--fail-if-worse", code=2)
    world.label(sample)
    closecall("compare", "jev", "nano", "--fail-if-worse", code=1)
    world.label(world.sample(size=2))
    closecall("report", "jev", "--min-accuracy", "90%", code=2)


def test_with_many_skips_the_headline_is_a_range(store, world):
    world.add(600, error=0.2)
    world.label(world.sample(size=300), skip=lambda row: row["wrong"])
    found = report(store, "jev")
    assert found.accuracy_interval[0] < 1 - world.error(0)
    assert found.summary.startswith("jev@1 is right on between") and found.scope.hole_ids[0] in found.summary
    assert re.match(
        r"[\w ]+ commonest labels? is \w+, in \d+% to \d+% of traces\.", rates(store, "jev").summary
    )


def test_the_weekly_report_takes_no_absence_for_evidence(store, world):
    world.add(600, start=OCTOBER, days=20)
    world.label(world.sample(size=46))
    assert "too few traces are labelled" in weekly_html(week_of(store, "jev"))
    assert (week_of(store, "jev").results, week_of(store, "jev", all_time=True).results) == (210, 600)


def test_gold_labels_with_other_names_are_not_wrong_answers(store, closecall):
    desk(store, 40, labelled=False)
    names = {"bags": "Luggage", "billing": "Money"}
    seed(
        store,
        labels=[
            {"trace_id": str(n), "question": "desk", "label": names[before_refund(n)]} for n in range(40)
        ],
    )
    found = report(store, "desk")
    assert (found.accuracy, found.label_matches) == (None, {"Luggage": "bags", "Money": "billing"})
    assert "Luggage into bags" in found.summary and "right on" not in found.summary
    assert calibrate(store, "desk").no_floor == "names_differ"
    for gold, match in found.label_matches.items():
        closecall("relabel", "desk", gold, match, "--merge", "--yes")
    assert report(store, "desk").accuracy == 1


def test_a_blank_in_a_closed_sheet_is_one_hole(store, world):
    world.add(2000)
    sample = world.sample(size=500)
    blank, *rest = [row.trace_id for row in next_to_label(store, sample.id)]
    seed(store, labels=world.gold(rest[:399], sample=sample.id, reviewer="qa"))
    assert report(store, "jev").accuracy is None
    assert blank in close_sample(store, sample.id).summary
    found = report(store, "jev")
    assert (found.labelled, found.scope.hole_ids) == (399, [blank])
    assert [row.trace_id for row in next_to_label(store, sample.id)] == [blank]
    seed(store, labels=world.gold([blank], sample=sample.id, reviewer="qa"))
    assert (report(store, "jev").labelled, next_to_label(store, sample.id)) == (400, [])


def test_a_closed_goal_takes_no_trace_below_its_floor_for_a_blank(store, world):
    world.add(2000, error=0)
    sample = world.sample(max_error=0.05)
    blank, *rest = [row.trace_id for row in next_to_label(store, sample.id, 200)]
    seed(store, labels=world.gold(rest, sample=sample.id, reviewer="qa"))
    close_sample(store, sample.id)
    found = calibrate(store, "jev")
    assert (found.floor, found.scope.hole_ids) == (None, [blank])
    assert "Label it to prove a floor as low as 0.67" in found.summary
    seed(store, labels=world.gold([blank], sample=sample.id, reviewer="qa"))
    assert calibrate(store, "jev").floor == 0.67


def test_the_gaps_of_a_nearly_full_import_are_holes_to_fill(store, world):
    ids = world.add(500)
    gaps = [name for name in ids if world.rows[name]["confidence"] > 0.97][:10]
    world.import_gold([name for name in ids if name not in gaps])
    assert report(store, "jev").labelled == 490
    found = calibrate(store, "jev", 0.04)
    assert (found.floor, found.labels_needed, "Label these 10" in found.summary) == (None, 10, True)
    save_reviews(store, [NewReview(**row, reviewer="qa", blind=True) for row in world.gold(gaps)])
    found = calibrate(store, "jev", 0.04)
    assert (found.floor is not None, found.confidence) == (True, 0.95)


@pytest.mark.parametrize(("count", "copies", "target"), [(728, 1, 0.003), (1000, 50, 0.05)])
def test_advice_asks_for_no_more_texts_than_there_are(store, world, closecall, count, copies, target):
    world.add(count, copies=copies)
    found = calibrate(store, "jev", target)
    assert found.needs_traces and "more traces are needed" in found.summary
    advice = closecall("calibrate", "jev", "--max-error", target).err
    assert "run it on more traces" in advice and "closecall sample" not in advice


def test_a_comparison_asks_for_no_sample_that_cannot_start(store):
    desk(store)
    answer_all(store, DESK.but(prompt="Which?"), lambda n: "bags")
    found = compare(store, "desk@1", "desk@2")
    assert (found.no_verdict, found.labels_needed, "more traces" in found.verdict) == ("fitted", None, True)
    with pytest.raises(InputError, match="nothing to draw"):
        start_sample(store, SampleRequest(classifier="desk@1", against="desk@2"))


def test_an_outnumbered_sample_still_gives_its_figures_and_dates(store, world):
    world.add(300, start=OCTOBER)
    world.label(world.sample(size=100))
    before = report(store, "jev").summary.split(". ")[0].removeprefix("jev@1 is ")
    world.add(900, start=DECEMBER)
    found = report(store, "jev")
    assert (
        found.accuracy is None
        and before in found.summary
        and "from 1 to " in found.summary
        and "Oct 2026" in found.summary
    )
    assert re.search(r"There, [\w ]+ commonest labels? is \w+, in about", rates(store, "jev").summary)
