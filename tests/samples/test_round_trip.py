"""A sample goes out as a sheet and comes back, or goes the whole way in Python or over HTTP."""

import csv
import io
import json

import httpx
import openpyxl
import pytest

import closecall as library
from support.seeding import seed
from support.worlds import World

IDS = ["007", "7", "0042", "123456789012345678", "1e5", "=cmd", "3-4", "plain"]


@pytest.fixture
def sheet(store, closecall):
    traces = [
        {"id": name, "input": f"=Größe; text {'ABCDEFGH'[n]}\nsecond line"} for n, name in enumerate(IDS)
    ]
    seed(store, traces, [{"trace_id": name, "choice": "Seats", "confidence": 0.9} for name in IDS])
    assert closecall("sample", "jev", "--size", 8, "--json").json["id"] == 1
    return lambda form: closecall("samples", "next", 1, "--format", form).raw


def filled(text):
    rows = list(csv.DictReader(io.StringIO(text.decode("utf-8-sig"), newline="")))
    return [
        row | {"label": f"label {row['input'].split('text ')[1][0]}", "reviewer": "vendor"} for row in rows
    ]


def as_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(encoding)


def as_a_spreadsheet_leaves_it(rows):
    changed = {
        "007": "7",
        "0042": "42",
        "123456789012345678": "1,23457E+17",
        "1e5": "1,00E+05",
        "3-4": "04. Mär",
    }
    return [row | {"trace_id": changed.get(row["trace_id"], row["trace_id"])} for row in reversed(rows)]


def test_a_sheet_is_blind(sheet):
    first = json.loads(sheet("jsonl").splitlines()[0])
    assert list(first) == [
        "trace_id",
        "dataset",
        "question",
        "sample",
        "input",
        "output",
        "label",
        "reviewer",
        "allowed_labels",
    ]
    assert (first["label"], first["reviewer"]) == (None, None)
    assert first.pop("allowed_labels") == ["Seats"]
    assert "Seats" not in str(first)
    assert [row["allowed_labels"] for row in filled(sheet("csv"))] == ["Seats", *[""] * 7]
    assert sheet("csv").count(b"Seats") == 1


@pytest.mark.parametrize(
    "saved",
    [
        as_csv,
        lambda rows: as_csv(as_a_spreadsheet_leaves_it(rows), "cp1252", delimiter=";"),
        lambda rows: as_csv(rows, "utf-16", delimiter="\t"),
        lambda rows: as_csv(
            [{key.title(): row[key] for key in reversed(row) if key != "output"} for row in rows]
        ),
    ],
)
def test_a_filled_sheet_counts_however_it_was_saved(sheet, saved, closecall, tmp_path):
    (tmp_path / "back.csv").write_bytes(saved(filled(sheet("csv"))))
    added = closecall("import", tmp_path / "back.csv", "--json").json
    assert (added["traces"], added["labels"]) == (0, 8)
    given = {row["trace_id"]: row["label"] for row in closecall("labels", "--format", "jsonl").rows}
    assert given == {name: f"label {letter}" for name, letter in zip(IDS, "ABCDEFGH", strict=True)}
    assert closecall("report", "jev", "--json").json["scope"]["labelled_by"] == {"vendor": 8}
    assert closecall("import", tmp_path / "back.csv", "--json").json["labels"] == 0


def test_a_workbook_comes_back_half_done_with_a_skip(sheet, closecall, tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(sheet("xlsx")))
    page = book.active
    assert {cell.data_type for row in page for cell in row if cell.value} == {"s"}
    for row, label in zip(range(2, 6), [" seats ", "SEATS", "?", None], strict=True):
        page.cell(row, 7, label), page.cell(row, 8, "vendor")
    book.save(tmp_path / "back.xlsx")
    closecall("import", tmp_path / "back.xlsx")
    (sample,) = closecall("samples", "--json").json
    assert (sample["labelled"], sample["holes"], sample["remaining"]) == (2, 1, 5)
    assert closecall("report", "jev", "--json").json["on_labelled"] == {"labelled": 2, "right": 2}


def test_a_row_that_fits_no_trace_is_named(sheet, closecall, tmp_path):
    rows = filled(sheet("csv"))
    (tmp_path / "back.csv").write_bytes(as_csv([*rows, rows[0] | {"trace_id": "typo", "input": "Other"}]))
    assert "has the id typo" in closecall("import", tmp_path / "back.csv", code=2).err


def test_python_goes_from_unlabelled_results_to_a_floor_a_break_and_a_new_floor(store, db):
    def label_all(sample):
        while (
            len(rows := project.next_to_label(sample.id, size=50))
            and project.calibrate("jev", 0.15).floor is None
        ):
            for row in rows.itertuples():
                project.review(
                    row.trace_id, question=row.question, label="a", reviewer="qa", sample=sample.id
                )

    world, project = World(store), library.open(db)
    world.add(600, error=0)
    label_all(project.sample("jev", max_error=0.15, since="7d"))
    assert project.calibrate("jev", max_error=0.15, apply=True).applied
    assert project.floor("jev").status == "proven"

    seed(
        store,
        results=[
            {"trace_id": f"new{n}", "choice": "ab"[n % 2], "confidence": 1 - n % 2 / 200} for n in range(300)
        ],
    )
    watch = project.sample("jev", size=80, every="7d")
    for row in project.next_to_label(watch.id).itertuples():
        project.review(row.trace_id, question=row.question, label="a", reviewer="qa", sample=row.sample)
    assert project.recheck("jev").status == "broken"
    label_all(project.sample("jev", max_error=0.15))
    assert project.calibrate("jev", max_error=0.15, apply=True).floor == 1
    assert (project.floor("jev", "80%").status, project.floor("jev", clear=True).floor) == ("by_hand", None)


def test_http_goes_the_whole_way(project_store, serve):
    World(project_store).add(400, error=0)
    with httpx.Client(base_url=serve().url, timeout=60) as api:
        sample = api.post("/api/samples", json={"classifier": "jev", "max_error": "10%"}).json()
        rows = api.get(f"/api/samples/{sample['id']}/next", params={"size": 60}).json()
        said = {"label": "a", "reviewer": "qa"}
        reviews = [
            {key: row[key] for key in ("trace_id", "dataset", "question", "sample")} | said for row in rows
        ]
        assert api.post("/api/reviews", json={"reviews": reviews}).json()["saved"] == 60
        assert api.post(f"/api/samples/{sample['id']}/close").json()["state"] == "closed"
        assert api.post("/api/calibrate", json={"classifier": "jev", "max_error": 0.1, "apply": True}).json()[
            "applied"
        ]
        assert api.get("/api/floor", params={"classifier": "jev"}).json()["status"] == "proven"
        assert api.get("/api/recheck", params={"classifier": "jev"}).json()["status"] == "undecided"
        assert (
            api.get("/api/report", params={"classifier": "jev", "metadata": "team=x"}).json()["results"] == 0
        )
        assert api.post("/api/floor", json={"classifier": "jev", "floor": 0.5}).json()["status"] == "by_hand"
        assert api.post("/api/floor", json={"classifier": "jev", "floor": None}).json()["floor"] is None
        assert api.get("/api/samples/99").status_code == 404
