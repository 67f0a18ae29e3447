import csv
import io

import pyarrow as pa
import pyarrow.parquet
import pytest

from closecall.model.results import ResultFilter
from closecall.store.results.stored import count_results
from closecall.workflows.data import export
from support.seeding import seed

CONTRACT = [
    "trace_id",
    "classifier",
    "version",
    "model",
    "choice",
    "expected",
    "probabilities",
    "confidence",
    "min_confidence",
    "score",
    "reason",
    "duration_ms",
    "error",
    "outcome",
    "low_confidence",
    "turns_omitted",
    "gold",
]


@pytest.fixture(autouse=True)
def three_results(store):
    call = {"role": "assistant", "tool_calls": [{"name": "refund"}]}
    traces = [
        {"id": "=1+1", "input": "Café 100%", "timestamp": "2026-12-01T10:00Z", "metadata": {"a/b": 1}},
        {
            "id": "2",
            "messages": [{"role": "user", "content": 'say "hi"'}, call],
            "timestamp": "2026-12-02T10:00Z",
        },
    ]
    results = [
        {
            "trace_id": "=1+1",
            "choice": "@cmd",
            "confidence": 0.35,
            "probabilities": {"@cmd": 0.7, "[b]x": 0.3},
        },
        {"trace_id": "2", "choice": "[b]x", "expected": "[b]x"},
        {"trace_id": "3", "error": "boom \x1b[2J"},
    ]
    seed(store, traces, results)
    seed(store, labels=[{"trace_id": "2", "classifier": "jev", "label": "@cmd"}])


@pytest.mark.parametrize(
    ("wanted", "count"),
    [
        ({"search": "CAFÉ 100%"}, 1),
        ({"search": '"hi"'}, 1),
        ({"search": ".*"}, 0),
        ({"search": "' OR 1=1 --"}, 0),
        ({"metadata": {"a/b": "1"}}, 1),
        ({"since": "2026-12-02T10:00Z", "until": "2026-12-03"}, 1),
        ({"until": "2026-12-02T10:00Z"}, 1),
        ({"labels": ["@cmd"]}, 1),
        ({"outcomes": ["error", "pass"]}, 2),
        ({"confidence_from": 0.35, "confidence_to": 0.35}, 1),
        ({"confidence_bin": 7}, 1),
        ({"confidence_bin": 19}, 0),
        ({"no_confidence": True}, 1),
        ({"probability_of": "[b]x", "probability_bin": 6}, 1),
        ({"low_confidence": True, "floor": 0.35}, 0),
        ({"gold": "wrong"}, 1),
        ({"gold": "right"}, 0),
        ({"gold": "unlabelled"}, 2),
        ({"tool": "refund", "min_tool_calls": 1}, 1),
    ],
)
def test_filters(store, wanted, count):
    assert count_results(store, ResultFilter(**wanted)) == count


def test_jsonl_has_the_promised_keys_across_pages(closecall, monkeypatch):
    monkeypatch.setattr(export, "_PAGE", 2)
    rows = closecall("results", "jev", "--format", "jsonl").rows
    assert [row["outcome"] for row in rows] == ["classified", "pass", "error"]
    assert set(CONTRACT) <= set(rows[0])
    assert len(closecall("results", "--format", "jsonl", "--limit", 1).rows) == 1
    traces = closecall("traces", "--format", "jsonl").rows
    assert {"id", "timestamp", "input", "output", "messages", "metadata"} <= set(traces[0])
    assert traces[1]["messages"][0]["content"] == 'say "hi"'


def test_csv_is_safe_in_a_spreadsheet(closecall):
    first = next(csv.DictReader(io.StringIO(closecall("results", "--format", "csv").out)))
    assert (first["trace_id"], first["choice"], first["confidence"]) == ("'=1+1", "'@cmd", "0.35")


def test_parquet(closecall):
    table = pyarrow.parquet.read_table(pa.BufferReader(closecall("results", "--format", "parquet").raw))
    assert table["probabilities"][0].as_py() == [("@cmd", 0.7), ("[b]x", 0.3)]


def test_the_table_shows_text_as_text(closecall):
    out = closecall("results").out
    assert "[b]x 30%" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["jev@9"], "Its versions are 1"),
        (["--dataset", "nope"], "The datasets are default"),
        (["--since", "last tuesday"], "is not a time"),
        (["--floor", "80"], "floor"),
        (["--outcome", "fail"], "disagreement"),
    ],
)
def test_bad_arguments_say_what_to_do(closecall, arguments, words):
    assert words in closecall("results", *arguments, code=2).err
