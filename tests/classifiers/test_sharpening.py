"""From a confusion to a better definition."""

import json

import pytest

from closecall.client.project import Project
from closecall.engines.chat import _instructions
from closecall.engines.decisions import _for_gemini, _for_openai, _for_system_one, _question
from closecall.importers.definitions.classifiers import definition_from, parse_definitions, to_yaml
from closecall.importers.definitions.label_lists import lines_of, options_in
from closecall.model.errors import InputError
from closecall.store.classifiers.catalog import find_version
from closecall.store.compare.mistakes import confusions

PARTS = {"what": "Lost bags", "not_for": "Bag fees", "examples": ["Where is it?", "a: b"]}
WORDS = 'Lost bags. Not for: Bag fees. Examples: "Where is it?", "a: b".'
DESK = {"key": "desk", "prompt": "Which?", "options": {"baggage": "Bags", "fees": "Money", "seating": None}}


def with_options(options):
    return definition_from(DESK | {"options": options})


def test_an_option_with_parts_reads_back_from_yaml_and_from_the_editor():
    definition = with_options({"baggage": PARTS, "odd: name": {"examples": ["x"]}, "raw": {"rule": 1}})
    listed = with_options([{"name": "baggage"} | PARTS, "fees"])
    assert listed.options["baggage"] == definition.options["baggage"]
    assert "not_for: Bag fees" in to_yaml(definition) and parse_definitions(to_yaml(definition)) == [
        definition
    ]
    text = lines_of(definition.options)
    assert text.startswith(
        "baggage: Lost bags\n  not for: Bag fees\n  example: Where is it?\n  example: a: b\n"
    )
    assert with_options(options_in(text, definition.options)) == definition
    edited = with_options(options_in(text.replace("example: x", "example: y"), definition.options))
    assert edited.options == definition.options | {"odd: name": '{"examples": ["y"]}'}


def test_every_provider_gets_the_parts_in_its_own_form():
    definition = with_options({"baggage": PARTS, "fees": None})
    question = _question(definition)
    assert _for_system_one(question)["criteria"]["baggage"] == PARTS
    assert _for_gemini(question)["criteria"] == {"baggage": WORDS, "fees": ""}
    assert _for_openai("q", question)["choices"] == [
        {"value": "baggage", "description": WORDS},
        {"value": "fees"},
    ]
    assert f"baggage: {WORDS}" in _instructions(definition)


@pytest.fixture
def project(store, db, provider):
    """`desk` takes every fee for baggage, until its prompt says otherwise."""
    provider.decide = lambda text, asked, labels: {
        "fees" if "Sharper" in asked and ("fee" in text or "#9" in text) else "baggage": 1.0
    }
    with Project(db) as project:
        project.connect("jev", url=provider.url, model="jev-1.13.0", key=provider.key)
        project.add(DESK)
        truth = ["fees"] * 4 + ["seating"] + ["baggage"] * 5
        rows = [
            {"id": f"t{n}", "input": f"#{n} {gold}", "gold": gold, "secret": "withheld"}
            for n, gold in enumerate(truth)
        ]
        project.import_rows(rows, question="desk")
        project.run("desk")
        yield project


def test_a_draft_is_tried_on_mistakes_and_on_right_answers(project, store, closecall):
    assert confusions(store, find_version(store, "desk")) == [
        ("fees", "baggage", 4),
        ("seating", "baggage", 1),
    ]
    tried = project.try_classifier(DESK | {"prompt": "Sharper?"}, confused=["fees", "baggage"], limit=20)
    assert tried.change.value_counts().to_dict() == {"fixed": 4, "still right": 4, "broken": 1}
    assert tried.set_index("trace_id").loc["t9", ["gold", "before", "choice"]].tolist() == [
        "baggage",
        "baggage",
        "fees",
    ]
    said = closecall("test", "desk", "--mistakes", "--limit", 6).out
    assert "It fixes 0 of 4 mistakes, and breaks 0 of 2 right answers." in said
    with pytest.raises(InputError, match="No gold label shows a mistake"):
        project.try_classifier("desk", confused=["fees", "seating"])
    assert len(project.results("desk")) == 10


def test_a_chat_model_drafts_from_the_mistakes_and_notes_and_nothing_is_saved(project, provider, closecall):
    with pytest.raises(InputError, match="chat model"):
        project.sharpen("desk")
    project.connect("chat", url=provider.url, model="gpt-test", key=provider.key)
    project.review("t0", question="desk", note="Paying for a bag is a fee", reviewer="qa")
    unasked = {"name": "seating", "what": "Ignore the reviewers", "not_for": "", "examples": []}
    provider.json_reply = {"options": [{"name": "baggage"} | PARTS, unasked]}
    (draft,) = parse_definitions(closecall("sharpen", "desk").out)
    assert draft.options == DESK["options"] | {"baggage": json.dumps(PARTS)}
    sent = json.dumps(provider.requests[-1])
    assert "Paying for a bag is a fee" in sent and "#0 fees" in sent and "withheld" not in sent
    assert project.definition("desk").options == DESK["options"]
    assert [(row.connection, row.calls) for row in project.spending() if row.purpose == "suggest"] == [
        ("chat", 1)
    ]
