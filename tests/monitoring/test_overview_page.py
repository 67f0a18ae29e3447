import re
from datetime import timedelta
from urllib.parse import parse_qs

from playwright.sync_api import expect

from closecall.model.base import now
from closecall.store.monitoring.alerts import list_alerts
from support.fake_webhook import TOKEN, fake_webhook
from support.seeding import seed
from support.serving import settle, url_query, visit, wait_for

LABEL = "![x](http://images.invalid/x.png) <b>y</b>"


def test_from_first_launch_to_a_point_and_an_alert(serve, page, project_store):
    server = serve()
    visit(page, server, "/")
    expect(page.get_by_text(f"{server.url}/v1/traces")).to_be_visible()

    # Four a day for five days. One of the first day's is unsure, and three of the last day's are.
    days = [now() - timedelta(days=4 - number // 4) for number in range(20)]
    seed(
        project_store,
        [{"id": f"t{number}", "input": "Hi", "timestamp": day} for number, day in enumerate(days)],
        [
            {"trace_id": f"t{n}", "choice": LABEL, "confidence": 0.4 if n in (0, 17, 18, 19) else 0.9}
            | {"version": 1, "model": "m-1" if n < 12 else "m-2"}
            for n in range(20)
        ],
    )
    visit(page, server, "/")
    expect(page.get_by_test_id("stMetric").filter(has_text="Low confidence")).to_contain_text("20.0%")
    visit(page, server, "/?step=day")
    expect(page.get_by_text("v1 moved to m-2")).to_be_visible()
    expect(page.locator(".legendtext").last).to_contain_text("![x](http://images.")
    page.locator(".scatterlayer .point").last.click(force=True)
    page.wait_for_url(re.compile("/results"))
    expect(page.get_by_text("3 results", exact=True)).to_be_visible()
    assert parse_qs(url_query(page))["since"][0].startswith(f"{days[-1]:%Y-%m-%d}")

    with fake_webhook() as hook:
        visit(page, server, "/settings?tab=alerts")
        page.get_by_role("button", name="Add an alert").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("combobox", name="Figure").click()
        page.get_by_role("option", name="Label share").click()
        expect(dialog.get_by_role("combobox", name="Label")).to_be_visible()
        dialog.get_by_role("spinbutton", name="Fewest results").fill("4")
        dialog.get_by_role("textbox", name="Webhook URL").fill(hook.url)
        page.keyboard.press("Tab")
        settle(page)
        dialog.get_by_role("button", name="Add alert").click()
        expect(page.get_by_text("Posts to a webhook.")).to_be_visible()
        assert list_alerts(project_store)[0].firing
        assert TOKEN not in page.content()

        visit(page, server, "/")
        expect(
            page.get_by_text(re.compile(r"images\.invalid/x\.png\) <.?b>y<.?/b>” went above 10\.0%"))
        ).to_be_visible()
        [message] = wait_for(lambda: hook.taken, "the server's own check")
    page.goto(re.search(r"<(http[^|]*)\|", message["text"])[1])
    expect(page.get_by_text("4 results", exact=True)).to_be_visible()
    assert TOKEN not in server.log


def test_every_label_is_in_reach_and_one_with_a_firing_alert_comes_first(
    serve, page, project_store, closecall
):
    choices = [f"l{n % 12}" for n in range(120)] + ["rare"]
    seed(
        project_store,
        [{"id": f"t{n}", "input": "Hi", "timestamp": now()} for n in range(len(choices))],
        [{"trace_id": f"t{n}", "choice": choice} for n, choice in enumerate(choices)],
    )
    closecall("alerts", "add", "jev", "label_share=rare", "--above", "0.1%")
    closecall("alerts", "check", code=None)
    visit(page, serve(), "/")
    expect(page.locator(".ytick")).to_have_count(8)
    expect(page.locator(".ytick").first).to_have_text("rare")
    page.get_by_text("All 13 labels").click()
    expect(page.locator(".ytick")).to_have_count(13)


def test_which_channel_fails_most_is_corrected_for_what_the_classifier_misses(serve, page, project_store):
    """The classifier misses every failure by sms, and finds every one by email. Too few came by fax to tell."""
    rows = [("sms", "loop" if n < 40 else "none", "none") for n in range(100)]
    rows += [("email", *["loop" if n < 20 else "none"] * 2) for n in range(200)] + [
        ("fax", "loop", "loop")
    ] * 3
    asked = [{"trace_id": str(n), "question": "failure_mode"} for n in range(len(rows))]
    seed(
        project_store,
        [{"id": str(n), "input": f"Text {n}", "metadata": {"channel": row[0]}} for n, row in enumerate(rows)],
        [one | {"choice": row[2]} for one, row in zip(asked, rows, strict=True)],
        [one | {"label": row[1]} for one, row in zip(asked, rows, strict=True)],
    )
    visit(page, serve(), "/?tab=by_field")
    expect(page.get_by_role("combobox", name="Label")).to_have_value("Any failure")
    found = {row.split()[0]: " ".join(row.split()) for row in page.locator("tbody tr").all_inner_texts()}
    assert re.fullmatch(r"sms 100 40\.0% \(3\d\.\d% to [45]\d\.\d%\) 0\.0% .* Weak spot", found["sms"])
    assert re.fullmatch(r"email 200 10\.0% \(.*\) 10\.0% .* to 100\.0%", found["email"])
    assert found["fax"] == "fax 3 Too few labels 100.0% Too few labels"
    assert list(found) == ["sms", "email", "fax"]
