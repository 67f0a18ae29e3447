"""Giving a sample out, sheets that come back, scorecards, and setting a reviewer's labels aside."""

import csv
import io
from collections import Counter

import openpyxl
import pytest
from playwright.sync_api import expect

import closecall as package
from closecall.model.errors import InputError
from support.serving import settle, visit


@pytest.fixture
def project(db):
    shares = {"billing": 0.9, "seats": 0.1}
    rows = [
        {"id": f"t{n}", "input": f"Text {n}", "choice": "billing", "confidence": 0.9, "probabilities": shares}
        for n in range(300)
    ]
    with package.open(db) as project:
        project.import_rows(rows, classifier="jev")
        yield project


def share_of(project, sample, holder=None):
    return list(project.next_to_label(sample, holder=holder).trace_id)


def label(project, sample, reviewer, ids, said="billing"):
    given = {"question": "jev", "reviewer": reviewer, "sample": sample, "label": said}
    assert project.save_reviews([given | {"trace_id": one} for one in ids]).saved == len(ids)


def test_work_is_split_evenly_reserved_and_taken_back(project, closecall):
    sample = project.sample("jev", size=100).id
    everything = share_of(project, sample)
    closecall(
        "samples",
        "assign",
        sample,
        "--to",
        "ana",
        "--to",
        "bo",
        "--to",
        "vendor",
        "--size",
        90,
        "--overlap",
        "20%",
    )
    shares = {name: share_of(project, sample, name) for name in ("ana", "bo", "vendor")}
    assert [len(ids) for ids in shares.values()] == [36, 36, 36]
    assert Counter(Counter(one for ids in shares.values() for one in ids).values()) == {1: 72, 2: 18}
    assert all(set(shares["ana"]) & set(shares[other]) for other in ("bo", "vendor"))
    assert share_of(project, sample) == everything[90:]

    label(project, sample, "Ana", shares["ana"])
    label(project, sample, "bo", shares["bo"][:6])
    assert [(one["holder"], one["done"]) for one in closecall("work", "--json").json["work"]] == [
        ("ana", 36),
        ("bo", 6),
        ("vendor", 0),
    ]
    closecall("samples", "take-back", sample, "--for", "bo")
    freed = set(shares["bo"][6:]) - set(shares["ana"]) - set(shares["vendor"])
    assert set(share_of(project, sample)) == freed | set(everything[90:])
    assert (share_of(project, sample, "bo"), share_of(project, sample, "vendor")) == ([], shares["vendor"])
    project.close_sample(sample)
    assert project.work().work == []


def test_a_sample_with_a_goal_gives_each_batch_new_traces(project):
    sample = project.sample("jev", max_error=0.05).id
    project.assign(sample, to=["ana"], size=30)
    project.assign(sample, to=["bo"], size=30)
    assert len({*share_of(project, sample, "ana"), *share_of(project, sample, "bo")}) == 60


@pytest.fixture
def returned(project, closecall, tmp_path):
    """Writes the same four traces as a filled sheet, with these labels and names."""
    sample = project.sample("jev", size=4).id
    blank = list(csv.DictReader(io.StringIO(closecall("samples", "next", sample).raw.decode("utf-8-sig"))))

    def write(name, labels, reviewers=("",) * 4):
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, blank[0])
            writer.writeheader()
            writer.writerows(
                row | {"label": said, "reviewer": who}
                for row, said, who in zip(blank, labels, reviewers, strict=True)
            )
        return tmp_path / name

    return write


def test_a_label_that_is_not_allowed_is_refused(project, closecall, returned):
    project.add({"key": "desk", "question": "jev", "prompt": "Which desk?", "options": ["billing", "seats"]})
    file = returned("slip.csv", ["biling", "Billing ", "weather", "?"], ["ana"] * 4)
    told = closecall("import", file, code=2).err
    assert "biling is not a label of jev: did you mean billing?" in told
    assert "weather is not a label of jev. Use one of seats" in told
    assert project.labels().empty
    assert project.import_file(file, skip_bad=True).rejected == 2
    assert list(project.labels().label.dropna()) == ["billing"]


def test_each_sheet_must_say_whose_it_is_once(project, closecall, returned):
    first, second = returned("a.csv", ["billing"] * 4), returned("b.csv", ["seats"] * 4)
    assert "names no reviewer. To say whose, add --reviewer NAME" in closecall("import", first, code=2).err
    with pytest.raises(InputError, match="Several of these sheets"):
        project.import_file([first, second], reviewer="ana")
    closecall("import", first, "--reviewer", "ana")
    project.import_file(
        [
            returned("b.csv", ["seats"] * 4, ["bo", "", "", ""]),
            returned("c.csv", ["billing"] * 4, ["", "", "cy", ""]),
        ]
    )
    assert Counter(project.labels().reviewer) == {"ana": 4, "bo": 4, "cy": 4}
    assert {
        card["reviewer"]: (card["shared"], card["agreed"]) for card in closecall("reviewers", "--json").json
    } == {
        "ana": (4, 4),
        "bo": (4, 0),
        "cy": (4, 4),
    }


def test_a_workbook_has_a_dropdown_and_its_holders_name(project, closecall, tmp_path):
    sample = project.sample("jev", size=4).id
    project.assign(sample, to=["vendor"])
    book = openpyxl.load_workbook(
        io.BytesIO(closecall("samples", "next", sample, "--for", "vendor", "--format", "xlsx").raw)
    )
    sheet = book["labels"]
    (dropdown,) = sheet.data_validations.dataValidation
    assert (sheet["G1"].value, str(dropdown.sqref), dropdown.formula1) == (
        "label",
        "G2:G5",
        "choices!$A$1:$A$3",
    )
    assert [row[0] for row in book["choices"].values] == ["billing", "seats", "?"]
    for row in range(2, 6):
        sheet[f"G{row}"] = "seats"
    book.save(tmp_path / "back.xlsx")
    assert not [note for note in project.import_file(tmp_path / "back.xlsx").notes if "choices" in note]
    assert [(one.holder, one.done) for one in project.work().work] == [("vendor", 4)]


def test_floors_follow_a_reviewer_who_is_set_aside_and_taken_back(project, closecall):
    proof = project.sample("jev", size=80).id
    label(project, proof, "ana", share_of(project, proof))
    assert project.calibrate("jev", 0.05, apply=True).applied
    project.import_rows(
        [{"id": f"n{n}", "choice": "billing", "confidence": 0.9} for n in range(100)],
        classifier="jev",
        dataset="new",
    )
    project.decide("jev", input="In use", dataset="new", answer={"choice": "billing", "confidence": 0.9})
    check = project.sample("jev", size=40, dataset="new").id
    label(project, check, "careless", share_of(project, check), "seats")

    statuses = [project.floor("jev").status]
    for words in (["Careless"], ["careless", "--undo"], ["careless"], ["ana"], ["ana", "--undo"]):
        closecall("set-aside", *words)
        statuses.append(project.floor("jev").status)
    assert statuses == ["broken", "proven", "broken", "proven", "stale", "proven"]
    assert [(card.reviewer, card.labels, card.set_aside) for card in project.reviewers("jev")] == [
        ("ana", 80, False),
        ("careless", 40, True),
    ]
    assert len(share_of(project, check)) == 40


def test_the_data_page_asks_whose_a_sheet_is(project, returned, serve, page):
    visit(page, serve(), "/data")
    page.locator("input[type=file]").first.set_input_files(returned("a.csv", ["billing"] * 4))
    page.get_by_role("textbox", name="Reviewer").fill("ana")
    page.keyboard.press("Enter")
    expect(page.get_by_text("names no reviewer")).to_have_count(0)
    settle(page)
    page.get_by_test_id("stBaseButton-primary").click()
    expect(page.get_by_text("4 gold labels").first).to_be_visible()
    settle(page)
    assert list(project.labels().reviewer) == ["ana"] * 4


def test_a_sample_of_one_period_is_started_and_closed_in_plain_view(project, serve, page):
    old = {"choice": "billing", "confidence": 0.9, "timestamp": "2020-03-02"}
    project.import_rows([{"id": f"old{n}", "input": "Old"} | old for n in range(8)], classifier="jev")
    project.sample("jev", size=5)
    page.add_init_script("localStorage.setItem('closecall.reviewer', 'Ada')")
    page.set_viewport_size({"width": 1366, "height": 768})
    visit(page, serve(), "/review?queue=sample")
    page.get_by_role("button", name="New sample").click()
    page.get_by_role("radio", name="Measure accuracy").click()
    settle(page)
    page.get_by_role("combobox", name="Draw from").click()
    page.get_by_role("option", name="The last 7 days").click()
    settle(page)
    page.get_by_role("button", name="Start the sample").click()
    page.wait_for_url("**sample=2*")
    settle(page)
    assert [("2 Mar 2020" in one.name, one.population) for one in project.samples()] == [
        (True, 308),
        (False, 300),
    ]
    page.get_by_role("button", name="Close").click()
    page.get_by_role("button", name="Close this sample").click()
    expect(page.locator("#ending-title")).to_have_text("Nothing more to label")
    expect(page.locator("#ending-text")).to_contain_text("closed")


def test_the_conflicts_badge_follows_each_settlement(project, serve, page):
    given = [
        {"trace_id": f"t{n}", "question": "jev", "reviewer": who, "label": said}
        for n in range(3)
        for who, said in (("ana", "billing"), ("bo", "seats"))
    ]
    project.save_reviews(given)
    page.add_init_script("localStorage.setItem('closecall.reviewer', 'Ada')")
    visit(page, serve(), "/review?queue=conflicts")
    for left in (3, 2, 1):
        expect(page.get_by_role("radio", name="Reviewer conflicts")).to_contain_text(str(left))
        page.locator("#options").get_by_text("seats").click()
    expect(page.get_by_role("radio", name="Reviewer conflicts")).to_have_text("Reviewer conflicts")
