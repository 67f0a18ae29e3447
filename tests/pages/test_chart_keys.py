from datetime import UTC, datetime

from playwright.sync_api import expect

from support.seeding import seed
from support.serving import settle, visit


def test_charts_work_without_a_mouse(project_store, serve, page):
    days = {f"t{n}": datetime(2026, 3, 1 + n % 2 * 4, tzinfo=UTC) for n in range(6)}
    odd = "<b>seats</b> & more"
    sure = {"choice": "bags", "confidence": 0.9, "probabilities": {"bags": 0.92, odd: 0.08}}
    unsure = {"choice": odd, "confidence": 0.2, "probabilities": {"bags": 0.38, odd: 0.62}}
    seed(
        project_store,
        [{"id": name, "input": name, "timestamp": day} for name, day in days.items()],
        [{"trace_id": name} | (unsure if name == "t1" else sure) for name in days],
    )
    visit(page, serve(), "/")
    spoken, charts, rows = (page.locator(s) for s in (".chart-keys-spoken", ".js-plotly-plot", "tbody tr"))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(chart):
        expect(chart.locator(".trace").first).to_be_attached()
        for _ in range(60):
            press("Tab")
            if chart.evaluate("chart => chart === document.activeElement"):
                return
        raise AssertionError("Tab never reached the chart")

    tab_to(charts.first)
    press("End")
    expect(spoken).to_contain_text("says")
    page.get_by_role("tab", name="Over time").press("Enter")
    expect(page.get_by_text("Labels chosen")).to_be_visible()
    settle(page)
    tab_to(charts.first)
    press("End")
    expect(spoken).to_contain_text("33.3%, 1 of 3")
    press("Enter")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("t1")

    page.get_by_role("button", name="Clear all").press("Enter")
    expect(rows).to_have_count(6)
    settle(page)
    tab_to(charts.nth(1))
    press("End", "ArrowDown", "Home", "ArrowRight")
    expect(spoken).to_have_text(f"{odd} at 0.60–0.65: 1")
    expect(page.locator(".hovertext")).to_have_text(f"{odd} at 0.60–0.65: 1")
    press("Enter")
    expect(rows).to_have_count(1)

    # The chart is drawn afresh, and keeps the focus and its place, so that Enter undoes the filter.
    settle(page)
    expect(charts.nth(1)).to_be_focused()
    press("Enter")
    expect(rows).to_have_count(6)
