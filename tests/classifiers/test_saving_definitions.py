import pytest

from closecall.model.definitions import Definition
from closecall.model.errors import ConflictError, InputError
from closecall.store.classifiers.catalog import find_classifier, list_versions, publish
from closecall.workflows.classifiers import taxonomy
from closecall.workflows.classifiers.definitions import runnable_version, save_definition, save_definitions
from support.seeding import seed

DESK = Definition(key="desk", prompt="Which desk?", options={"baggage": "Lost bags", "seating": None})


def edited(**changes):
    return DESK.model_copy(update=changes)


def test_only_an_edit_to_what_is_asked_publishes_a_version(store):
    assert save_definition(store, DESK).is_new
    settings = save_definition(store, edited(name="Desk", min_confidence=0.8, timeout_ms=5))
    assert (settings.is_new, settings.diff) == (False, "")
    assert runnable_version(store, "desk").definition.timeout_ms == 5

    reworded = save_definition(store, edited(options={"baggage": "Lost bags", "seating": "Seat changes"}))
    assert reworded.version == 2
    assert [line for line in reworded.diff.splitlines() if line[0] in "+-"] == [
        "-   seating",
        "+   seating: Seat changes",
    ]
    assert runnable_version(store, "desk@1").definition.options == DESK.options


def test_several_definitions_are_saved_together_or_not_at_all(store):
    seed(store, results=[{"trace_id": "a", "kind": "noul", "probabilities": {"true": 0.9, "false": 0.1}}])
    with pytest.raises(ConflictError, match="noul"):
        save_definitions(store, [DESK, edited(key="jev")])
    assert [version.key for version in list_versions(store)] == ["jev"]
    with pytest.raises(InputError, match="no definition"):
        runnable_version(store, "jev")


def test_a_trained_version_keeps_what_it_learned(store):
    publish(store, DESK, details={"learned": 1})
    save_definition(store, edited(name="Desk"))
    assert list_versions(store, "desk")[-1].details == {"learned": 1}
    assert runnable_version(store, "desk").details == {"learned": 1}


def test_a_key_from_the_environment_is_refused_whatever_it_looks_like(store, monkeypatch):
    monkeypatch.setenv("TYPESAFE_API_KEY", "plain words only")
    with pytest.raises(InputError, match="TYPESAFE_API_KEY") as error:
        save_definition(store, edited(prompt="Use plain words only"))
    assert "plain words" not in str(error.value)


def test_issue_class_is_built_in_and_reserved(store):
    assert list_versions(store) == []
    with pytest.raises(ConflictError, match="reserved"):
        save_definition(store, edited(key="issue_class"))
    built_in = find_classifier(store, "issue_class").definition
    save_definition(store, built_in.model_copy(update={"connection": "chat"}))
    version = list_versions(store, "issue_class")[-1]
    assert (version.question, version.definition.engine, version.labels[-1]) == (
        "failure_mode",
        "llm",
        "none",
    )


def test_the_taxonomy_is_read_afresh_and_recorded(store):
    first = runnable_version(store, "issue_class")
    assert runnable_version(store, "issue_class").id == first.id

    taxonomy.add_mode(store, "slow", "Took too long.")
    taxonomy.retire_mode(store, "stuck_in_loop")
    second = runnable_version(store, "issue_class")
    assert second.number == 2
    assert second.labels == [*(name for name in first.labels[:-1] if name != "stuck_in_loop"), "slow", "none"]
    assert list_versions(store)[0].definition.options == first.definition.options
    assert find_classifier(store, "issue_class").definition.options == {}
