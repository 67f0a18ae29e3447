import json
import re

import pytest
from playwright.sync_api import expect

from closecall.model.errors import InputError
from closecall.model.results import TraceFilter
from closecall.model.review import NewReview
from closecall.store.data.browsing import browse_traces
from closecall.workflows.review.dealing import label_trace
from support.seeding import seed
from support.serving import settle, visit

MESSAGES = [
    {"role": "user", "content": 'Où est "my" bag?\nIt is red'},
    {"role": "assistant", "tool_calls": [{"id": "c1", "name": "find_bag", "arguments": '{"tag": "ZX9"}'}]},
    {"role": "tool", "tool_call_id": "c1", "content": "In Oslo"},
]


def test_search_finds_what_was_written_and_not_the_fields_around_it(store):
    seed(store, [{"id": "a", "messages": MESSAGES}, {"id": "b", "input": "What is my role?"}])

    def found(text):
        return [row.id for row in browse_traces(store, TraceFilter(search=text), "q", None, 1).rows]

    assert [found(text) for text in ('OÙ EST "my"', "?\nit", "oslo", "find_bag", "zx9")] == [["a"]] * 5
    assert [found(text) for text in ("role", "assistant", "content", "tool_call", "nfind")] == [
        ["b"],
        [],
        [],
        [],
        [],
    ]


def test_labels_on_a_question_alone_grade_a_later_classifier(store, closecall):
    def give(trace, label, question="tone"):
        label_trace(store, NewReview(trace_id=trace, question=question, label=label, reviewer="Ada"))

    seed(store, [{"id": str(n), "input": f"Text {n}", "metadata": {"n": n}} for n in range(3)])
    give("0", "rude")
    give("1", "Rude")
    with pytest.raises(InputError, match="Give slow a definition"):
        give("2", "slow", "failure_mode")
    page = browse_traces(store, TraceFilter(), "tone", False, 7)
    assert (page.labelled, page.page, [row.id for row in page.rows]) == (2, 1, ["2"])
    seed(store, results=[{"trace_id": "1", "question": "tone", "choice": "kind", "confidence": 0.1}])
    (row,) = closecall("results", "--low-confidence", "--format", "jsonl").rows
    assert (row["gold"], row["input"], row["output"], row["metadata"]) == ("rude", "Text 1", None, {"n": 1})


def test_traces_are_read_and_labelled_with_no_classifier(project_store, serve, page, closecall):
    seed(project_store, [{"id": f"t{n}", "input": f"**Text** {n}"} for n in range(30)])
    visit(page, serve(), "/results")
    page.get_by_role("link", name="Read and label your traces").click()
    page.get_by_text("**Text** 24").click()
    page.get_by_label("Your name").fill("Ada")
    page.get_by_label("Note").fill("Sorry, twice")
    box = page.get_by_role("combobox", name="Failure mode")
    box.click()
    box.fill("apologises")
    page.keyboard.press("Enter")
    page.get_by_label("Its definition").fill("It says sorry and does nothing.")
    settle(page)
    page.get_by_role("button", name="Save and next").click()
    expect(page.get_by_role("dialog")).to_contain_text("**Text** 25")  # On the next page.
    settle(page)
    page.get_by_role("button", name="Previous", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("Sorry, twice")
    page.reload()
    expect(page.get_by_label("Your name")).to_have_value("Ada")
    (label,) = closecall("labels", "--format", "jsonl").rows
    assert (label["trace_id"], label["label"], label["reviewer"]) == ("t24", "apologises", "Ada")
    assert "says sorry" in json.dumps(closecall("modes", "--json").json)


def test_a_search_shows_its_match_and_reads_notes(store):
    seed(store, [{"id": "a", "messages": MESSAGES}, {"id": "b", "input": "Hello"}])
    for reviewer, label in (("Ada", "rude"), ("Ben", "kind")):
        note = f"{reviewer} thinks of OSLO"
        label_trace(
            store, NewReview(trace_id="b", question="tone", label=label, reviewer=reviewer, note=note)
        )
    found = browse_traces(store, TraceFilter(search="oslo"), "tone", None, 1)
    assert {row.id: (row.match, row.labels_differ) for row in found.rows} == {
        "a": (("Tool: In ", "Oslo", ""), False),
        "b": (("Note: Ada thinks of ", "OSLO", ""), True),
    }
    assert (found.labelled, found.unlabelled) == (1, 1)


def test_working_down_the_unlabelled_traces(project_store, serve, page):
    seed(project_store, [{"id": f"t{n}", "input": f"Text {n}."} for n in range(40)])
    for reviewer, label in (("Ada", "rude"), ("Ben", "kind")):
        label_trace(project_store, NewReview(trace_id="t39", question="tone", label=label, reviewer=reviewer))
    label_trace(project_store, NewReview(trace_id="t38", question="tone", label="kind", reviewer="Ben"))
    server, dialog = serve(), page.get_by_role("dialog")

    def press(name):
        settle(page)
        dialog.get_by_role("button", name=name).click()

    visit(page, server, "/traces?show=unlabelled&trace=t24")
    page.get_by_label("Your name").fill("Ada")
    page.get_by_label("Note").fill("Half a thought")
    press("Previous")
    expect(dialog).to_contain_text("Text 23.")
    expect(page.get_by_label("Note")).to_have_value("")
    press(re.compile("Next$"))
    expect(page.get_by_label("Note")).to_have_value("Half a thought")
    settle(page)
    page.get_by_role("combobox", name=re.compile("Label for.*tone")).click()
    page.get_by_role("option", name="rude").click()
    press("Save and next")
    expect(dialog).to_contain_text("Text 25.")
    press(re.compile("Next$"))
    expect(dialog).to_contain_text("Text 26.")

    visit(page, server, "/traces?search=thought")
    expect(page.locator("mark")).to_have_text("thought")
    page.locator("mark").click()
    settle(page)
    press("Remove")
    expect(page.get_by_text("No traces match")).to_be_visible()
    expect(dialog).not_to_contain_text("Half a thought")

    visit(page, server, "/traces?show=labelled")
    expect(page.get_by_text("Labels differ")).to_be_visible()
    page.get_by_text("Text 38.").click()
    expect(dialog).to_contain_text("Ben")
    expect(dialog.get_by_role("button", name="Remove")).to_have_count(0)
