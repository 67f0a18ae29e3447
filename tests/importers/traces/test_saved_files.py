"""Trace formats through the command, in the containers that people save them in."""

import csv
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq

from support.trace_examples import ANSWER, EXAMPLES, OBSERVATIONS, QUESTION, run, time


def save_as_excel_would(path, rows):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([[name.title() for name in rows[0]], *(row.values() for row in rows)])


def test_langfuse_tables_in_one_folder_make_one_trace(closecall, store, tmp_path):
    folder = tmp_path / "export"
    folder.mkdir()
    trace = {"id": "t1", "timestamp": time(0), "bookmarked": "false", "input": QUESTION, "output": ANSWER}
    save_as_excel_would(folder / "traces.csv", [trace])
    save_as_excel_would(folder / "observations.csv", OBSERVATIONS)
    score = {"trace_id": "t1", "name": "helpful", "data_type": "NUMERIC", "value": "0,25"}
    save_as_excel_would(folder / "scores.csv", [score])
    closecall("import", folder)
    [stored] = closecall("traces", "--format", "jsonl").rows
    assert (stored["input"], stored["output"], len(stored["messages"])) == (QUESTION, ANSWER, 5)
    [result] = closecall("results", "helpful", "--format", "jsonl").rows
    assert (result["trace_id"], result["score"]) == ("t1", 0.25)


def test_langsmith_parquet_with_json_in_its_columns(closecall, store, tmp_path):
    row = run(0, "chain", json.dumps({"question": QUESTION}), json.dumps({"answer": ANSWER}))
    pq.write_table(
        pa.Table.from_pylist([row | {"start_time": datetime(2026, 9, 21)}]), tmp_path / "runs.parquet"
    )
    closecall("import", tmp_path / "runs.parquet")
    [stored] = closecall("traces", "--format", "jsonl").rows
    assert (stored["input"], stored["output"], stored["timestamp"][:10]) == (QUESTION, ANSWER, "2026-09-21")


def test_every_example_as_a_json_file(closecall, store, tmp_path):
    folder = tmp_path / "examples"
    folder.mkdir()
    for name, (_, records) in EXAMPLES.items():
        (folder / f"{name}.json").write_text(
            json.dumps(records if len(records) > 1 else records[0], indent=1)
        )
    # Several examples give one id to conversations that differ in their spelling of a call.
    report = closecall("import", folder, "--replace", "--json").json
    assert report["rejected"] == 0
    traces = closecall("traces", "--format", "jsonl").rows
    assert {(trace["input"], trace["output"], len(trace["messages"])) for trace in traces} == {
        (QUESTION, ANSWER, 5)
    }
