import csv
import re

from playwright.sync_api import expect

from closecall.model.classifiers import LABEL_COLORS
from support.seeding import seed
from support.serving import settle, visit


def answer(number):
    top = 0.6 if number % 10 == 0 else 0.97
    choice, other = ("bags", "seats") if number % 4 else ("seats", "bags")
    row = {"trace_id": f"t{number}", "choice": choice, "expected": "bags", "min_confidence": 0.8}
    return row | {
        "confidence": round(2 * top - 1, 2),
        "probabilities": {choice: top, other: round(1 - top, 2)},
    }


def click_bar(page, chart, index):
    box = page.locator(".js-plotly-plot").nth(chart).locator(".bars .point").nth(index).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()


def test_filter_drawer_charts_and_export(project_store, serve, page):
    traces = [
        {"id": f"t{n}", "input": f"Message {n}", "metadata": {"plan": "pro" if n < 5 else "free"}}
        for n in range(41)
    ]
    traces[10]["input"] = "=Is it $5 or $10?\n<rules>"
    seed(project_store, traces, [*map(answer, range(40)), {"trace_id": "t40", "error": "Timed out"}])
    server = serve()
    visit(page, server, "/results")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(25)
    expect(rows.nth(1)).to_contain_text("bags97%seats3%")
    page.get_by_role("button", name="Page 2").click()
    expect(rows).to_have_count(16)
    expect(rows.last).to_contain_text("Timed out")

    page.get_by_role("button", name="Low confidence 4").click()
    expect(rows).to_have_count(4)
    rows.filter(has_text="t10").click()
    drawer = page.get_by_role("dialog")
    expect(drawer).to_contain_text(
        "A weak win: “bags” won with 60%, as expected, but its confidence of 0.2 is below"
    )
    assert drawer.locator(".turn .text").inner_text() == "=Is it $5 or $10?\n<rules>"
    page.reload()
    expect(drawer).to_contain_text("A weak win")
    drawer.get_by_role("button", name="Close").click()
    expect(page).not_to_have_url(re.compile("trace="))
    settle(page)
    rows.filter(has_text="t20").press("Enter")
    expect(drawer).to_contain_text(
        "A disagreement: “seats” won with 60%, but “bags” was expected and got 40%."
    )
    drawer.get_by_role("button", name="Close").click()
    settle(page)

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    with download.value.path().open(newline="") as file:
        assert [row["trace_id"] for row in csv.DictReader(file)] == ["t0", "t10", "t20", "t30"]

    visit(page, server, "/results")
    click_bar(page, 0, 1)
    expect(page.get_by_role("button", name="Label: seats")).to_be_visible()
    expect(rows).to_have_count(10)
    settle(page)
    click_bar(page, 2, 4)
    expect(page.get_by_role("button", name="Confidence 0.20–0.25")).to_be_visible()
    expect(rows).to_have_count(2)
    page.get_by_text("Clear all").click()  # The label picker has a button of that name too.
    expect(rows).to_have_count(25)
    settle(page)
    click_bar(page, 1, 0)
    expect(page.get_by_role("button", name="Probability of bags 0.00–0.05")).to_be_visible()
    expect(rows).to_have_count(8)

    visit(page, server, "/results?metadata.plan=pro")
    expect(rows).to_have_count(5)
    page.get_by_placeholder("Search text or id").fill("nothing like it")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No results match")).to_be_visible()
    visit(page, server, "/results?confidence_from=7")
    page.get_by_role("button", name="Clear the filters in this link").click()
    expect(rows).to_have_count(25)


def test_a_judges_bare_scores_are_charted_and_filtered(project_store, serve, page):
    scores = [0.1, 0.12, 0.5, 0.9]
    rows = [{"trace_id": f"t{n}", "score": score, "reason": "Curt."} for n, score in enumerate(scores)]
    seed(project_store, results=[row | {"kind": "score"} for row in rows])
    visit(page, serve(), "/results?score_to=0.5&turns_below=3")
    page.get_by_role("button", name="Turns < 3").click()
    expect(page.locator("thead th")).to_have_text(["Trace (time in UTC)", "Why", "Score"])
    expect(page.locator("tbody tr")).to_have_count(3)
    settle(page)
    click_bar(page, 0, 2)
    expect(page.get_by_role("button", name="Score 0.10–0.15")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(2)


def test_a_filter_turns_the_chart_back_and_a_bar_reads_true(project_store, serve, page):
    names = [f"label{n:02}" for n in range(len(LABEL_COLORS) + 1)]  # The first and the last share a colour.
    shares = dict.fromkeys(names, 0.0) | {names[0]: 0.576, names[-1]: 0.384, names[1]: 0.04}
    result = {"trace_id": "t0", "choice": names[0], "confidence": 0.5, "probabilities": shares}
    seed(project_store, [{"id": "t0", "input": "Hello"}], [result])
    visit(page, serve(), "/results")
    back = page.get_by_role("button", name="Previous page")
    page.get_by_role("button", name="Next page").click()
    expect(back).to_be_enabled()
    page.get_by_placeholder("Search text or id").fill("hello")
    page.keyboard.press("Enter")
    expect(back).to_be_disabled()

    colors = page.locator("td .swatch").evaluate_all(
        "all => all.map(one => getComputedStyle(one).backgroundColor)"
    )
    assert len(set(colors)) == 3
    page.get_by_role("cell", name="Hello").click()
    expect(page.get_by_role("dialog")).to_contain_text("20 points ahead")  # Of bars that say 58% and 38%.
