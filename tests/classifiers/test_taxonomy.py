import pytest

from closecall.model.definitions import Definition
from closecall.model.errors import ConflictError, InputError
from closecall.model.results import ResultFilter
from closecall.store.classifiers.catalog import find_classifier
from closecall.store.classifiers.relabelling import label_uses
from closecall.store.classifiers.taxonomy import list_modes
from closecall.store.results.stored import count_results, list_results
from closecall.workflows.classifiers import taxonomy
from closecall.workflows.classifiers.definitions import runnable_version, save_definition
from support.seeding import seed

MODES = "failure_mode"


def names(store):
    return [mode.name for mode in list_modes(store)]


def review(trace, label, reviewer):
    return {"trace_id": trace, "question": MODES, "label": label, "reviewer": reviewer}


def test_a_rename_keeps_reviews_and_old_files(store):
    result = {"trace_id": "a", "question": MODES, "choice": "stuck_in_loop"}
    seed(store, results=[result], labels=[review("a", "stuck_in_loop", "one")])
    place = names(store).index("stuck_in_loop")

    taxonomy.rename_label(store, MODES, "stuck_in_loop", "looping")
    seed(store, results=[result | {"trace_id": "b"}], labels=[review("b", "looping", "one")])

    assert names(store)[place] == "looping"
    right = list_results(store, ResultFilter(gold="right"), 10)
    assert [(row.choice, row.gold) for row in right] == [("looping", "looping")] * 2
    [use] = [use for use in label_uses(store, MODES) if use.name == "looping"]
    assert (use.former_names, use.results, use.gold) == (["stuck_in_loop"], 2, 2)


def test_a_merge_is_no_disagreement_between_models_or_reviewers(store):
    result = {
        "question": MODES,
        "choice": "tool_failure",
        "expected": "wrong_tool_use",
        "probabilities": {"tool_failure": 0.5, "wrong_tool_use": 0.25, "none": 0.25},
        "min_confidence": 0.5,
    }
    seed(
        store,
        results=[
            result | {"trace_id": "a", "confidence": 0.5},
            result | {"trace_id": "b", "confidence": 0.25},
        ],
        labels=[review("a", "tool_failure", "one"), review("a", "wrong_tool_use", "two")],
    )
    assert count_results(store, ResultFilter(outcomes=["disagreement"], gold="unlabelled")) == 2

    taxonomy.merge_labels(store, MODES, "tool_failure", "wrong_tool_use")

    first, second = list_results(store, ResultFilter(), 10)
    assert (first.choice, first.gold, first.score) == ("wrong_tool_use", "wrong_tool_use", 0.75)
    assert first.probabilities == {"wrong_tool_use": 0.75, "none": 0.25}
    assert (first.outcome, second.outcome) == ("pass", "weak")
    assert "tool_failure" not in runnable_version(store, "issue_class").definition.options


def test_an_imported_label_or_a_retired_mode_joins_with_its_history(store):
    seed(store, labels=[review("a", "Slow", "one")])
    taxonomy.add_mode(store, "slow", "Took too long.")
    taxonomy.retire_mode(store, "Slow")
    assert "Slow" not in names(store)
    taxonomy.add_mode(store, "Slow", "Kept the user waiting.")
    assert list_modes(store)[-1].definition == "Kept the user waiting."
    assert label_uses(store, MODES)[-1].gold == 1


def test_merging_other_labels_publishes_the_shorter_list(store):
    desk = Definition(key="desk", prompt="Which?", options={"a": "Lost", "b": "Late", "c": None}, expect="a")
    save_definition(store, desk)

    [version] = taxonomy.merge_labels(store, "desk", "a", "b")

    assert (version.number, version.definition.options) == (2, {"b": "Late; or: Lost", "c": None})
    assert find_classifier(store, "desk").definition.expect == "b"
    with pytest.raises(InputError, match="would break desk"):
        taxonomy.merge_labels(store, "desk", "c", "b")
    assert [use.name for use in label_uses(store, "desk")] == ["b", "c"]
    assert save_definition(store, desk).warnings == [
        "a was renamed or merged, so its answers are shown as b."
    ]


def test_edits_that_would_break_the_taxonomy_are_refused(store):
    before = list_modes(store)
    save_definition(store, Definition(key="help", kind="score", prompt="How?", levels=["a", "b", "c"]))
    for edit, arguments, message in [
        (taxonomy.add_mode, ("None", "Fine"), "healthy"),
        (taxonomy.add_mode, ("Tool_Failure", "Again"), "already"),
        (taxonomy.add_mode, ("slow", " "), "definition"),
        (taxonomy.edit_mode, ("absent", "Text"), "no failure mode"),
        (taxonomy.rename_label, (MODES, "none", "fine"), "healthy"),
        (taxonomy.rename_label, (MODES, "tool_failure", "stuck_in_loop"), "Merge"),
        (taxonomy.merge_labels, (MODES, "none", "tool_failure"), "healthy"),
        (taxonomy.merge_labels, ("help", "a", "b"), "is a score"),
    ]:
        with pytest.raises(InputError, match=message):
            edit(store, *arguments)
    assert list_modes(store) == before

    for name in names(store)[1:]:
        taxonomy.retire_mode(store, name)
    with pytest.raises(InputError, match="at least one"):
        taxonomy.merge_labels(store, MODES, before[0].name, "none")


def test_a_rename_cannot_make_a_twin_in_another_case(store):
    taxonomy.rename_label(store, "failure_mode", "stuck_in_loop", "looping")
    other = next(mode.name for mode in list_modes(store) if mode.name != "looping")
    with pytest.raises(ConflictError, match="already has a label called looping"):
        taxonomy.rename_label(store, "failure_mode", other, "Looping")
    taxonomy.rename_label(store, "failure_mode", "looping", "Looping")


def test_merging_failure_modes_keeps_both_definitions(store):
    kept, merged, *_ = list_modes(store)
    taxonomy.merge_labels(store, "failure_mode", merged.name, kept.name)
    assert list_modes(store)[0].definition == f"{kept.definition.rstrip('.')}; or: {merged.definition}"


def test_a_merged_or_renamed_mode_keeps_its_name(store):
    taxonomy.merge_labels(store, MODES, "tool_failure", "wrong_tool_use")
    taxonomy.rename_label(store, MODES, "stuck_in_loop", "looping")
    before = names(store)
    for name, today in {"Tool_Failure": "wrong_tool_use", "stuck_in_loop": "looping"}.items():
        with pytest.raises(ConflictError, match=f"now counts as {today}"):
            taxonomy.add_mode(store, name, "Something else.")
        with pytest.raises(ConflictError, match=f"now counts as {today}"):
            taxonomy.edit_mode(store, before[0], "Something else.", new_name=name)
    assert names(store) == before
    taxonomy.rename_label(store, MODES, "looping", "stuck_in_loop")
    assert "stuck_in_loop" in names(store)
