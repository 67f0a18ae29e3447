"""Uploading on the Data page, in a real browser."""

from playwright.sync_api import expect

from support.serving import settle, visit

FILE = "ref,words,said,sure\na,![x](http://127.0.0.1:9/x.png) $5,bags,0.9\nb,Window?,seats,high\n"


def choose(page, field, column):
    box = page.get_by_role("combobox", name=field, exact=True)
    box.click()
    box.fill(column)
    page.get_by_role("option", name=column, exact=True).click()
    settle(page)


def test_a_file_is_mapped_previewed_and_imported(page, serve, closecall):
    visit(page, serve(), "/data")
    expect(page.get_by_text("Nothing is loaded yet")).to_be_visible()
    upload = {"name": "May run.csv", "mimeType": "text/csv", "buffer": FILE.encode()}
    page.locator("input[type=file]").first.set_input_files(upload)
    expect(page.get_by_text("For the answer, pick its column under Choice.")).to_be_visible()
    settle(page)

    for field, column in {"Choice": "said", "Id": "ref", "Input": "words", "Confidence": "sure"}.items():
        choose(page, field, column)
    button = page.get_by_test_id("stBaseButton-primary")
    expect(page.get_by_text("To import the rest, tick Skip rejected rows.")).to_be_visible()
    expect(button).to_be_disabled()
    page.get_by_text("Skip rejected rows", exact=True).click()
    expect(page.get_by_text("1 row will be skipped")).to_be_visible()
    settle(page)
    button.click()

    expect(page.get_by_text("Added 1 trace, 1 result and 0 gold labels; 1 row rejected.")).to_be_visible()
    expect(page.get_by_role("link", name="Browse may_run")).to_be_visible()
    (result,) = closecall("results", "may_run", "--format", "jsonl").rows
    assert (result["trace_id"], result["choice"], result["confidence"]) == ("a", "bags", 0.9)

    labels = {"name": "gold.csv", "mimeType": "text/csv", "buffer": b"id,gold\na,\n"}
    page.locator("input[type=file]").first.set_input_files(labels)
    expect(page.get_by_text("Its columns are: id, gold (empty).")).to_be_visible()
