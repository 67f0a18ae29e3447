"""One table, saved in the ways that people and their tools save it."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from closecall.importers.files import json_files
from closecall.model import limits
from closecall.model.errors import InputError
from support.reading import jsonl, read

HEADER = ["id", "time", "text", "choice", "confidence", "duration_ms", "gold"]
ROWS = [
    ["007", "2026-03-25 14:05:00", 'Café, "à emporter"; £5', "food", "0.85", "1234.5", "food"],
    ["1.0", "2026-04-02 09:00:00", "Two\nlines", "NA", "1", "20", "none"],
]


def saved(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def changed(**columns):
    return [HEADER] + [
        [columns[name][at] if name in columns else cell for name, cell in zip(HEADER, row, strict=True)]
        for at, row in enumerate(ROWS)
    ]


CLEAN = saved([HEADER, *ROWS])
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
VARIANTS = {
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "tabs": saved([HEADER, *ROWS], delimiter="\t"),
    "decimal commas": saved(changed(confidence=["0,85", "1"], duration_ms=["1.234,5", "20"]), delimiter=";"),
    "sep line": "sep=;\n" + saved([HEADER, *ROWS], delimiter=";"),
    "title": "Run of 3 May, all desks,,,,,,\n\n" + CLEAN,
    "empty rows": saved([HEADER, [], ROWS[0], [""] * 7, ROWS[1], [" "]]),
    "header again": saved([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "header case": saved([["ID", " Time", "TEXT", "Choice", "Confidence", "Duration (ms)", "Gold"], *ROWS]),
    "empty column": saved([[*row, ""] for row in (HEADER, *ROWS)]),
    "percent": saved(changed(confidence=["85%", "100 %"], duration_ms=["1,234.5", "20"])),
    "percent without the sign": saved(changed(confidence=["85", "100"])),
    "padded cells": saved(changed(choice=[" food ", "NA "], id=["007 ", " 1.0"])),
    "day first": saved(changed(time=["25/03/2026 14:05", "02/04/2026 09:00"])),
    "month first": saved(changed(time=["3/25/26 2:05 PM", "4/2/26 9:00 AM"])),
    "dotted dates": saved(changed(time=["25.03.2026 14:05", "02.04.2026 09:00"])),
    "month names and zones": saved(changed(time=["25 Mar 2026 16:05 GMT+2", "April 2, 2026 5:00 AM EDT"])),
    "epoch": saved(changed(time=["1774447500", "1775120400000"])),
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": saved([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "jsonl": jsonl(*RECORDS),
    "jsonl with gaps": "\ufeff" + jsonl(*RECORDS).replace("}\n", "}\r\n\r\n"),
    "pasted csv": f"```csv\n{CLEAN}```\n",
    "pasted jsonl": f"```jsonl\n// May\n{jsonl(*RECORDS)}```\n",
    "pasted json": f"```json\n{json.dumps(RECORDS, indent=2)}\n```\n",
    "json array": json.dumps(RECORDS),
    "indented json": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "envelope": json.dumps({"count": 2, "results": RECORDS}),
    "keyed by id": json.dumps({r["id"]: {k: v for k, v in r.items() if k != "id"} for r in RECORDS}),
    "pandas columns": json.dumps({name: {at: r[name] for at, r in enumerate(RECORDS)} for name in HEADER}),
    "pandas split": json.dumps({"columns": HEADER, "index": [0, 1], "data": ROWS}),
}


def test_the_clean_file_is_read_exactly(tmp_path):
    found = read(tmp_path, CLEAN)
    assert found.column("trace_id") == ["007", "1.0"]
    assert (found.column("choice"), found.gold) == (["food", "NA"], ["food", "none"])
    assert (found.column("confidence"), found.column("duration_ms")) == ([0.85, 1], [1234.5, 20])
    assert [trace["input"] for trace in found.traces] == [row[2] for row in ROWS]
    assert found.traces[0]["timestamp"] == datetime(2026, 3, 25, 14, 5, tzinfo=UTC)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_what_the_clean_file_does(tmp_path, name):
    found = read(tmp_path, VARIANTS[name])
    assert not found.problems
    assert found.content == read(tmp_path, CLEAN).content


def test_a_workbook_gives_what_the_clean_file_does(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this run"])
    sheet = book.create_sheet("Answers")
    times = [datetime.fromisoformat(row[1]) for row in ROWS]
    for row in [["March"], [], *changed(time=times, confidence=[0.85, 1], duration_ms=[1234.5, 20])]:
        sheet.append(row)
    book.save(tmp_path / "run.xlsx")
    found = read(tmp_path, None, "run.xlsx")
    assert found.content == read(tmp_path, CLEAN).content
    assert "'Answers'" in found.notes
    with pytest.raises(InputError, match="Its sheets are: Sheet, Answers"):
        read(tmp_path, None, "run.xlsx", sheet="Other")


def test_parquet_types_give_what_the_clean_file_does(tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    for name, kind in {
        "time": pa.timestamp("ns"),
        "confidence": pa.float32(),
        "duration_ms": pa.float64(),
    }.items():
        table = table.set_column(HEADER.index(name), name, table[name].cast(kind))
    pq.write_table(
        table.set_column(3, "choice", table["choice"].dictionary_encode()), tmp_path / "run.parquet"
    )
    assert read(tmp_path, None, "run.parquet").content == read(tmp_path, CLEAN).content


def test_a_date_that_reads_two_ways_needs_a_flag(tmp_path):
    text = "id,date,text\na,01/02/2026,hello\n"
    assert "add --day-first. If the month, add --month-first." in read(tmp_path, text).problems[0][1]
    assert read(tmp_path, text, day_first=True).traces[0]["timestamp"].month == 2
    assert read(tmp_path, text, day_first=False).traces[0]["timestamp"].month == 1


def test_bad_rows_are_given_with_their_lines(tmp_path):
    rows = [
        'a,"two\nlines",x,0.5,1',
        "b,t,x,high,1",
        "c,t,x,1.5,1",
        "d,t,u,x,0.5,1",
        "e,t,,0.5,1",
        "f,t,x,0.5,-1",
    ]
    found = read(tmp_path, "\n".join(["id,text,choice,confidence,cost", *rows, "g,t,x"]))
    assert found.column("trace_id") == ["a"]
    assert [line for line, _ in found.problems] == [4, 5, 6, 7, 8, 9]
    assert found.problems[0][1] == "confidence: 'high' is not a number."


def test_a_number_that_reads_two_ways_is_rejected(tmp_path):
    assert "could be 1234 or 1.234" in read(tmp_path, "id;choice;duration_ms\na;x;1,234\n").problems[0][1]


def test_a_json_array_as_python_writes_it_may_hold_nan(tmp_path):
    rows = [{"id": "a", "choice": "x", "cost": float("nan")}, {"id": "b", "choice": "x", "cost": 1}]
    assert read(tmp_path, json.dumps(rows)).column("cost") == [None, 1]


def test_half_an_emoji_does_not_lose_its_row(tmp_path):
    (trace,) = read(tmp_path, [{"id": "a", "text": "\U0001f600 \\ud83d cut \ud83d"}]).traces
    assert trace["input"] == "\U0001f600 \\ud83d cut \ufffd"


def test_bad_json_lines_are_rejected_one_by_one(tmp_path):
    good, deep = (
        '{"id": "a", "choice": "x"}',
        '{"id": "d", "choice": "x", "v": ' + "[" * 5000 + "]" * 5000 + "}",
    )
    found = read(tmp_path, "\n".join([good, '{"id": "b", "cho', "[1]", deep, good.replace('"a"', '"e"')]))
    assert found.column("trace_id") == ["a", "e"]
    assert [line for line, _ in found.problems] == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("id,choice\n", "no rows"),
        ('id,choice,text\na,x,"open\nb,y,z\n', "Line 2 opens a quote"),
        ('[\n{"id": "a"},\n{"id": }\n]\n', "Line 3 is not valid JSON"),
        ('[{"id": "a", "choice": "x"}', "cut short"),
        (gzip.compress(CLEAN.encode())[:-20], "damaged or cut short"),
        (b"PAR1" + bytes(40), "Parquet data is damaged"),
        (b"PK\x03\x04" + bytes(40), "not an xlsx"),
        (b"\x89PNG\r\n\x1a\n" + b"\0\0\0\rIHDR\0\0\1\0" * 3, "not text"),
        ("ref,words\n1,hello\n", "each with an example, are:\n  ref    1\n  words  hello"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("marker", "offset"), [(b"sheet1.xml", 10), (b"PK\1\2", 8), (b"PK\1\2", 10)])
def test_a_workbook_with_damaged_data_a_lock_or_an_unknown_packing_says_so(tmp_path, marker, offset):
    book = openpyxl.Workbook()
    book.active.append(["id", "choice"])
    book.save(saved := io.BytesIO())
    content = bytearray(saved.getvalue())
    content[(content.rindex if marker.startswith(b"PK") else content.index)(marker) + offset] = 7
    with pytest.raises(InputError, match="not an xlsx"):
        read(tmp_path, bytes(content))


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_FILE_BYTES", CLEAN, "The file is over"),
        ("MAX_UNPACKED_BYTES", gzip.compress(CLEAN.encode()), "unpacks to over"),
        ("MAX_COLUMNS", CLEAN, "over 5 columns"),
    ],
    ids=range(3),
)
def test_limits_are_held(tmp_path, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("form", ["csv", "jsonl", "json"])
def test_what_first_appears_in_a_later_chunk_is_read(tmp_path, monkeypatch, form):
    monkeypatch.setattr(json_files, "CHUNK_CHARACTERS", 700)
    records = [{"id": f"t{at}", "text": "one\ntwo", "choice": "x", "confidence": 1} for at in range(60)]
    records.append({"id": "last", "text": "end", "choice": "y", "confidence": 0.4, "gold": "x"})
    table = [list(records[-1]), *([record.get(name, "") for name in records[-1]] for record in records)]
    found = read(tmp_path, {"csv": saved(table), "jsonl": jsonl(*records), "json": json.dumps(records)}[form])
    assert found.column("confidence") == [1] * 60 + [0.4]
    assert (found.gold, found.results[-1]["line"]) == (["x"], 122 if form == "csv" else 61)
