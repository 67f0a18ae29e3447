"""Uploading on the Data page, in a real browser."""

import json
import re

import pandas as pd
from playwright.sync_api import expect

from support.serving import settle, visit

FILE = "ref,words,said,sure\na,![x](http://127.0.0.1:9/x.png) $5,bags,0.9\nb,Window?,seats,high\n"


def choose(page, field, column):
    box = page.get_by_role("combobox", name=field, exact=True)
    box.click()
    box.fill(column)
    page.get_by_role("option", name=re.compile(rf"^{re.escape(column)}( · |$)")).click()
    settle(page)


def test_a_file_is_mapped_previewed_and_imported(page, serve, closecall):
    visit(page, serve(), "/data")
    expect(page.get_by_text("What a file needs")).to_be_visible()
    upload = {"name": "May run.csv", "mimeType": "text/csv", "buffer": FILE.encode()}
    page.locator("input[type=file]").first.set_input_files(upload)
    expect(page.get_by_text("No column looks like text, an answer or a gold label.")).to_be_visible()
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
    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("(empty)")


def test_each_file_has_its_mapping_and_each_remedy_is_at_hand(page, serve, closecall, tmp_path):
    with pd.ExcelWriter(tmp_path / "desk.xlsx") as book:
        pd.DataFrame({"id": ["old"], "pred": ["x"]}).to_excel(book, sheet_name="April", index=False)
        rows = {"id": ["a"], "date": ["01/02/2026"], "bags_score": [0.6], "seats_score": [0.2]}
        pd.DataFrame(rows).to_excel(book, sheet_name="May", index=False)
    (tmp_path / "truth.csv").write_text("ref,right\na,seats\n")
    visit(page, serve(), "/data")
    page.locator("input[type=file]").first.set_input_files([tmp_path / "desk.xlsx", tmp_path / "truth.csv"])
    expect(page.get_by_text("truth.csv: No column looks like")).to_be_visible()
    settle(page)
    steps = [("Id", "ref"), ("Gold label", "right"), ("Sheet of file 1", "May"), ("Of the file", "desk.xlsx")]
    for field, column in [*steps, ("Probabilities", "bags_score"), ("Probabilities", "seats_score")]:
        choose(page, field, column)
    page.keyboard.press("Escape")
    page.get_by_text("Day first", exact=True).click()
    settle(page)
    page.get_by_test_id("stBaseButton-primary").click()
    expect(page.get_by_text("1 result and 1 gold label.")).to_be_visible()
    (result,) = closecall("results", "desk", "--format", "jsonl").rows
    assert (result["choice"], result["gold"], result["timestamp"][:10]) == ("bags", "seats", "2026-02-01")


def test_a_mapping_is_remembered_and_a_replacement_is_counted_and_undone(page, serve, closecall, tmp_path):
    def upload(name, text):
        page.locator("input[type=file]").first.set_input_files(
            {"name": name, "mimeType": "text/csv", "buffer": f"ref,words,said\n1,{text},bags\n".encode()}
        )
        expect(page.get_by_text("The form is filled in as it was then")).to_be_visible()
        settle(page)

    def press(name):
        settle(page)
        page.get_by_role("button", name=name).first.click()

    (tmp_path / "week.csv").write_text("ref,words,said\n1,My bag,bags\n")
    mapping = ["--map", "id=ref", "--map", "input=words", "--map", "choice=said"]
    closecall("import", tmp_path / "week.csv", "--classifier", "jev", *mapping)
    visit(page, serve(), "/data")
    upload("week (1).csv", "My bag")
    page.get_by_test_id("stBaseButton-primary").click()
    expect(
        page.get_by_text("Added 0 traces, 0 results and 0 gold labels; 1 row already stored.")
    ).to_be_visible()

    upload("next.csv", "Another bag")
    expect(page.get_by_role("button", name="Use a new dataset")).to_be_visible()
    page.get_by_text("Replace conflicting rows", exact=True).click()
    expect(page.get_by_text("Replacing overwrites 1 trace, 1 result.")).to_be_visible()
    settle(page)
    page.get_by_test_id("stBaseButton-primary").click()
    expect(page.get_by_text("1 row replaced")).to_be_visible()
    press("Undo…")
    expect(page.get_by_role("dialog")).to_contain_text("Restores what it replaced: 1 trace, 1 result.")
    press("Undo the import")
    expect(page.get_by_text("Undone", exact=True)).to_be_visible()
    expect(page.get_by_text("1 row replaced")).to_be_hidden()
    assert [trace["input"] for trace in closecall("traces", "--format", "jsonl").rows] == ["My bag"]


def test_nested_fields_a_missing_header_and_an_encoding_are_chosen_by_example(page, serve, closecall):
    def upload(name, content):
        page.locator("input[type=file]").first.set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": content}
        )

    def store(summary):
        settle(page)
        page.get_by_test_id("stBaseButton-primary").click()
        expect(page.get_by_text(summary).first).to_be_visible()
        settle(page)

    rows = [
        {"key": f"k{n}", "case": {"said": f"Locker {n} will not open", "guess": "lock"}} for n in range(3)
    ]
    visit(page, serve(), "/data")
    upload("nested.json", json.dumps(rows).encode())
    page.get_by_role("button", name="Use the suggested fields").click()
    expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
    expect(page.get_by_role("combobox", name="Input", exact=True)).to_have_value(
        re.compile("case.said · Locker 0")
    )
    store("Added 3 traces, 3 results")

    upload("bare.csv", "k0,señal\nk1,lock\nk2,lock\n".encode("cp1252"))
    expect(page.get_by_role("combobox", name="Header", exact=True)).to_have_value("No header")
    settle(page)
    choose(page, "Id", "1")
    choose(page, "Gold label", "2")
    expect(page.get_by_text("The file is not UTF-8")).to_be_visible()
    choose(page, "Encoding", "Western European (cp1252)")
    store("3 gold labels")
    assert {row["gold"] for row in closecall("results", "nested", "--format", "jsonl").rows} == {
        "señal",
        "lock",
    }


def test_traces_alone_lead_to_reading_them_though_older_results_exist(page, serve, closecall, tmp_path):
    (tmp_path / "old.csv").write_text("id,text,choice\na,My bag,bags\n")
    closecall("import", tmp_path / "old.csv")
    visit(page, serve(), "/data")
    upload = {"name": "new.csv", "mimeType": "text/csv", "buffer": b"id,input\nb,Any window left?\n"}
    page.locator("input[type=file]").first.set_input_files(upload)
    expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
    settle(page)
    page.get_by_test_id("stBaseButton-primary").click()
    expect(page.get_by_role("link", name="Read the traces")).to_be_visible()
    expect(page.get_by_role("link", name="Choose a floor")).to_have_count(0)
