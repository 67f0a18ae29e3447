"""Which answers are paired, and which labels may decide between them."""

import pytest

from closecall.model.compare import ConfusionCell, LabelSet, PairFilter
from closecall.model.review import NewReview
from closecall.model.samples import FrozenScope, SampleRequest, Scope
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.relabelling import merge_labels, rename_label
from closecall.store.compare.label_maps import save_label_map
from closecall.store.compare.pairs import paired_traces
from closecall.store.data.traces import get_traces
from closecall.store.review.reviews import append_reviews
from closecall.workflows.compare.comparing import compare
from closecall.workflows.compare.confusion import confusion_matrix
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import sample_by_id, start_sample
from support.seeding import seed


def answers(key, choices, **fields):
    """One result for each character or item, on traces "0", "1" and so on."""
    return [
        {"trace_id": str(trace), "classifier": key}
        | fields
        | (choice if isinstance(choice, dict) else {"choice": choice})
        for trace, choice in enumerate(choices)
    ]


def gold(key, labels, **fields):
    return [
        {"trace_id": str(trace), "classifier": key, "label": label} | fields
        for trace, label in enumerate(labels)
        if label != "."
    ]


def review(store, ids, label, question="old", **fields):
    reviews = [
        NewReview(trace_id=str(trace), question=question, reviewer="sam", label=label, **fields)
        for trace in ids
    ]
    assert append_reviews(store, reviews).saved == len(reviews)


def members(store, sample):
    return [row.trace_id for row in next_to_label(store, sample.id)]


def against(store, **request):
    return start_sample(store, SampleRequest(classifier="old", against="new", **request))


@pytest.fixture
def rivals(store):
    """They disagree on traces 0 to 19 of 100."""
    seed(store, results=answers("old", "x" * 99 + "y") + answers("new", "y" * 20 + "x" * 79 + "y"))


def test_swapping_the_sides_only_mirrors_the_result(store):
    old = answers("old", "xxyyzzxxxy", confidence=0.6, cost=0.002, duration_ms=300)
    new = answers("new", "xyyxzyzyx", confidence=0.9, cost=0.001)
    seed(store, results=old + new, labels=gold("old", "xyyyz") + gold("new", "....zyzxx"))
    there, back = compare(store, "old", "new"), compare(store, "new", "old")
    assert (there.only_a_right, there.only_b_right, there.labels_used) == (2, 3, 9)
    assert (there.a.cost_per_1000, there.a.seconds_per_1000, there.b.seconds_per_1000) == (2, 300, None)
    assert there.a.cascade[-1].cost_per_1000 == 3
    assert (there.a, there.b, there.only_a_right) == (back.b, back.a, back.only_b_right)
    assert (there.difference, *there.interval) == (-back.difference, -back.interval[1], -back.interval[0])
    same = {"verdict", "warnings", "paired", "agree", "kappa", "p_value", "labels_used", "labels_needed"}
    assert there.model_dump(include=same) == back.model_dump(include=same)
    assert {(c.a, c.b, c.traces) for c in there.confusion} == {(c.b, c.a, c.traces) for c in back.confusion}


def test_errors_skips_and_one_sided_answers_are_all_counted(store):
    error, skip, bare = {"error": "timeout"}, {"outcome": "skipped"}, {"score": 0.4}
    old = answers("old", ["x", error, skip, skip, "x", bare, "x"], model="m")
    new = answers("new", ["x", "x", "x", skip, error, "x"], model="m")
    seed(store, results=old + new, labels=gold("old", ["x", ".", "none", "x"]))
    found = compare(store, "old", "new")
    assert {(cell.a, cell.b) for cell in found.confusion} == {("x", "x"), (None, "x"), (None, None)}
    assert (found.a.errors, found.a.scores_only, found.a.skipped, found.a.unpaired) == (1, 1, 2, 2)
    assert (found.b.errors, found.b.skipped, found.b.unpaired) == (1, 1, 2)
    assert found.only_a_right == 1  # Nothing fitted, so the skip was right.
    assert "same model (m)" in found.warnings[0]


def test_the_first_trial_with_an_answer_is_compared_and_repeats_show_the_noise(store):
    trials = [[{"error": "timeout"}, "x"], ["y", "x"], ["y", "y"]]
    old = [row for trial, choices in enumerate(trials) for row in answers("old", choices, trial=trial)]
    seed(store, results=old + answers("new", "yx"))
    found = compare(store, "old", "new")
    assert (found.paired, found.agree, found.a.errors) == (2, 2, 0)
    assert (found.a.repeats.trials, found.a.repeats.changed, found.b.repeats) == (3, 1, None)
    assert found.verdict.startswith("No difference")


def test_a_floor_is_inclusive_in_the_cascade_and_no_confidence_meets_none(store):
    sureness = [None, 0.29, 0.8099999999999999, 0.81, 1.0]
    old = answers("old", [{"choice": "x", "confidence": confidence} for confidence in sureness])
    seed(store, results=old + answers("new", "yyyyy"))
    steps = [(step.floor, step.passed_on) for step in compare(store, "old", "new").a.cascade]
    assert steps == [(0, 0), (0.01, 0.2), (0.3, 0.4), (0.82, 0.8)]


def test_labels_given_with_the_answers_in_view_decide_nothing(store, rivals):
    review(store, range(20), "y", source="disagreements")
    found = compare(store, "old", "new")
    assert (found.difference, found.labels_used, found.labels_left_out) == (None, 0, 20)


def test_gold_on_every_disagreement_is_enough(store, rivals):
    seed(store, labels=gold("old", "y" * 19 + "x"))
    found = compare(store, "old", "new")
    assert (found.difference, found.labels_used, found.a.accuracy) == (-0.18, 20, None)
    assert found.verdict.startswith(
        "new is better, by about 18.0 points of accuracy. The true lead is between"
    )


def test_a_targeted_review_never_overrides_an_imported_label(store, rivals):
    seed(store, labels=gold("old", "y" * 20))
    review(store, range(5), "x", source="low_confidence")
    assert compare(store, "old", "new").only_b_right == 20


def test_a_goal_stops_as_soon_as_one_side_is_proven_better(store, rivals):
    sample = against(store)
    asked = members(store, sample)
    assert set(asked) == set(map(str, range(20)))
    review(store, asked[:7], "y", sample=sample.id)
    found = compare(store, "old", "new")
    assert (found.better, found.open_sample.id, found.labels_used) == (None, sample.id, 7)
    review(store, asked[7:8], "y", sample=sample.id)
    found = compare(store, "old", "new")
    assert (found.better, found.open_sample, found.confidence, found.p_value) == ("b", None, 0.95, None)
    assert "In a sample of 8 disagreements, new is right on 8 and old on 0." in found.verdict
    assert (sample_by_id(store, sample.id).state, members(store, sample)) == ("done", [])


def test_a_skipped_disagreement_counts_against_whichever_side_leads(store, rivals):
    sample = against(store, size=9)
    asked = members(store, sample)
    review(store, asked[:7], "y", sample=sample.id)
    review(store, asked[7:], None, skip=True, sample=sample.id)
    found = compare(store, "old", "new")
    assert (found.only_b_right, found.scope.holes, found.better) == (7, 2, None)


def test_a_sample_of_one_dataset_names_it(store, rivals):
    seed(store, results=answers("old", "xx", dataset="live") + answers("new", "yy", dataset="live"))
    sample = against(store, size=3, dataset="default")
    review(store, members(store, sample), "y", sample=sample.id)
    found = compare(store, "old", "new")
    assert (found.labels_used, found.scope.datasets, found.uncovered) == (3, ["default"], 2)
    assert compare(store, "old", "new", Scope(dataset="live")).labels_used == 0


def test_gold_labels_that_differ_between_the_questions_are_left_out(store, rivals):
    seed(store, labels=gold("old", "xyy") + gold("new", "yy"))
    found = compare(store, "old", "new")
    assert (found.labels_used, found.labels_in_conflict, found.disagreements_to_label) == (0, 1, 20)


def test_renames_and_merges_are_no_disagreement_and_keep_the_map(store):
    seed(store, results=answers("old", "xyz", question="q") + answers("new", "xzw", question="q"))
    save_label_map(store, find_version(store, "old"), find_version(store, "new"), {"w": "z"})
    merge_labels(store, "q", "y", "z")
    rename_label(store, "q", "z", "zed")
    found = compare(store, "old", "new")
    assert (found.agree, found.mapping) == (3, {"w": "zed"})


def test_traces_that_are_not_shared_give_a_reason_and_no_figures(store):
    seed(store, results=answers("old", "x") + answers("new", "x", dataset="live"))
    found = compare(store, "old", "new")
    assert (found.paired, found.kappa, found.agreement, found.p_value) == (0, None, None, None)
    assert "paired by dataset and id" in found.verdict


def test_the_most_confident_clash_comes_first_and_filters_narrow_it(store):
    def sure(choices, confidences):
        return [{"choice": c, "confidence": p} for c, p in zip(choices, confidences, strict=True)]

    old, new = sure("xxxx", [1, 0.7, 0.9, 1]), sure("yyzx", [0.3, 0.7, 0.8, 1])
    seed(store, results=answers("old", old) + answers("new", new), labels=gold("new", "yx"))

    def listed(**wanted):
        pairs = paired_traces(
            store,
            find_version(store, "old"),
            find_version(store, "new"),
            FrozenScope(),
            PairFilter(**wanted),
            9,
        )
        return "".join(trace.id for trace in get_traces(store, [pair.key for pair in pairs]))

    assert listed() == "210"
    assert listed(b=LabelSet(labels=["y"], rest=True), disagreements_only=False) == "23"
    assert listed(right="b") == "0"


def test_a_label_called_other_is_not_the_group_of_other_labels():
    pairs = [("other", "x", 9), ("y", "y", 5), ("y", "z", 2), (None, "x", 1)]
    matrix = confusion_matrix([ConfusionCell(a=a, b=b, traces=n) for a, b, n in pairs], 2, [])
    assert [group.key for group in matrix.groups] == ["label:other", "label:x", "skipped", "other"]
    assert (matrix.agreeing, matrix.differing) == ({(3, 3): 5}, {(0, 1): 9, (3, 3): 2, (2, 1): 1})
    assert matrix.groups[-1].members == LabelSet(labels=["other", "x", None], rest=True)
    assert "includes 2 disagreements" in matrix.folding_note
