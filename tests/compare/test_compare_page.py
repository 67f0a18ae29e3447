"""The Compare page in a real browser, from one classifier to a drawn sample."""

import re
from pathlib import Path

from playwright.sync_api import expect

from closecall.workflows.compare.comparing import compare
from support.seeding import seed
from support.serving import settle, url_query, visit

ODD = "![x](http://127.0.0.1:1/x.png) <b>$5</b>"
SAID = [
    ("other", "other"),
    ("other", "bags"),
    ("other", "bags"),
    ("bags", "bags"),
    ("bags", ODD),
    ("bags", "other"),
]


def results(key, side, **fields):
    return [
        {"trace_id": str(trace), "classifier": key, "choice": pair[side], "confidence": 0.9 - trace / 20}
        | {"probabilities": {pair[side]: 0.9}}
        | fields
        for trace, pair in enumerate(SAID)
    ]


def test_from_one_classifier_to_a_sample_of_disagreements(project_store, serve, page):
    traces = [{"id": str(trace), "input": f"Message {trace} costs $5 or $10"} for trace in range(len(SAID))]
    seed(project_store, traces, results("modes", 0, question="failure_mode"))
    server = serve()
    visit(page, server, "/compare")
    expect(page.get_by_role("link", name="Run Issue Classification")).to_be_visible()

    seed(project_store, results=results("old", 0) + results("new", 1, question="old"))
    visit(page, server, "/compare?classifier=old")
    expect(page.get_by_text("No verdict yet: old and new disagree on 4 of 6 traces.")).to_be_visible()
    expect(page.get_by_text("1 of 4", exact=True)).to_be_visible()
    expect(page.get_by_role("tab")).to_have_text(
        ["Disagreements", "Side by side", "Use both", "Another opinion"]
    )

    # Off the centre of the only cell that holds two traces: the whole cell takes the click.
    count = page.locator(".js-plotly-plot .textpoint", has_text="2")
    count.scroll_into_view_if_needed()
    box = count.bounding_box()
    page.mouse.click(box["x"] + 25, box["y"] + 20, delay=100)
    expect(page.get_by_text("1 of 2", exact=True)).to_be_visible()
    expect(page.get_by_text("Message 1 costs $5 or $10")).to_be_visible()
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_text("Message 2 costs $5 or $10")).to_be_visible()
    assert "other=new&row=label%3Aother&column=label%3Abags&at=2" in url_query(page)

    page.get_by_role("button", name="Map labels").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_text("<b>$5</b>").first).to_be_visible()
    dialog.get_by_test_id("stSelectbox").get_by_role("combobox").click()
    page.get_by_role("option", name="bags").click()
    settle(page)
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_text("disagree on 3 of 6 traces.")).to_be_visible()
    assert compare(project_store, "new", "old").mapping == {ODD: "bags"}

    page.get_by_role("button", name="Swap").click()
    expect(page.get_by_text("new and old disagree on 3 of 6 traces.")).to_be_visible()
    settle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download report").click()
    assert "new against old" in Path(download.value.path()).read_text()

    page.get_by_role("button", name="Label until one is proven better").click()
    page.wait_for_url("**/review?*sample=*")
    assert compare(project_store, "old", "new").open_sample


def test_two_versions_get_only_the_blocks_that_apply(project_store, serve, page):
    seed(project_store, results=[row for n in (0, 1) for row in results("desk", n, version=n + 1, model="m")])
    page.set_viewport_size({"width": 1366, "height": 768})
    visit(page, serve(), "/compare?classifier=desk")
    expect(page.get_by_role("tab")).to_have_text(["Disagreements", "Side by side", "The edit"])
    expect(page.get_by_role("button", name="Label until one is proven better")).to_be_in_viewport(ratio=1)
    expect(page.get_by_test_id("stPlotlyChart")).to_be_in_viewport(ratio=1)
    page.get_by_role("tab", name="Side by side").click()
    expect(page.get_by_text("Agreement", exact=True)).to_be_visible()
    settle(page)
    assert not page.get_by_text(re.compile("same model|Gains and losses|^–$")).count()


def test_an_unrelated_classifier_is_compared_only_on_request(project_store, serve, page):
    seed(
        project_store,
        results=[{"classifier": key, "trace_id": "t", "choice": key} for key in ("desk", "tone")],
    )
    visit(page, serve(), "/compare?classifier=desk")
    expect(page.get_by_role("button", name="Run the built-in classifier")).to_be_visible()
    page.get_by_role("button", name="a classifier that uses other labels").click()
    expect(page.get_by_role("button", name="Map labels")).to_be_visible()


def test_more_than_two_open_on_the_leaderboard_and_a_confusion_leads_to_the_editor(
    project_store, serve, page
):
    traces = [{"id": str(trace), "input": f"Message {trace}"} for trace in range(len(SAID))]
    answers = [
        row for side, key in enumerate("abc") for row in results(key, side % 2, question="q", cost=0.001)
    ]
    seed(project_store, traces, answers, [{"trace_id": "4", "question": "q", "label": "other"}])
    server = serve()
    visit(page, server, "/compare?classifier=a")
    expect(page.get_by_role("cell", name="Could be best")).to_have_count(3)
    page.get_by_test_id("stButton").filter(has_text="b@1").get_by_role("button").click()
    expect(page.get_by_role("tab", name="Side by side")).to_be_visible()
    page.get_by_role("button", name="All 3").click()
    page.get_by_role("button", name="Label 5 more traces").click()
    expect(page.get_by_role("heading", name="Review", exact=True)).to_be_visible()

    visit(page, server, "/improve?classifier=b&tab=common_mistakes")
    page.get_by_role("link", name="Sharpen").click()
    expect(page.get_by_text("Asks the draft about traces that were wrong")).to_be_visible()
