"""`closecall import`, from a file to the database and back out."""

import json

import pytest

from closecall.cli import data
from closecall.model.imports import FIELDS, ImportOptions
from closecall.model.review import NewReview
from closecall.workflows.data.importing import import_files, import_records
from closecall.workflows.review.dealing import save_reviews
from support.reading import jsonl

RUN = "id,text,pred,conf,gold\na,Lost bag,bags,0.9,bags\nb,Window?,seats,0.6,bags\n"


def counts(output):
    return [output.json[key] for key in ("traces", "results", "labels", "duplicates", "rejected")]


@pytest.fixture
def file(tmp_path):
    def write(content, name="run.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_a_dry_run_an_import_and_the_same_again(closecall, file, store):
    assert (
        "Would add 2 traces, 2 results and 2 gold labels." in closecall("import", file(RUN), "--dry-run").out
    )
    first = closecall("import", file(RUN), "--json")
    assert counts(first) == [2, 2, 2, 0, 0]
    assert "confidence  <- conf" in first.err
    assert counts(closecall("import", file(RUN), "--json")) == [0, 0, 0, 2, 0]


def test_a_bad_row_keeps_every_file_out_unless_it_is_skipped(closecall, file, store):
    files = [file(RUN), file("id,pred,conf\nc,bags,0.5\nd,bags,\x1b[2Jhigh\n", "more.csv")]
    refused = closecall("import", *files, "--classifier", "jev", "--json", code=2)
    assert counts(refused) == [0, 0, 0, 0, 1]
    assert "more.csv, line 3: conf:" in refused.err and "--skip-bad" in refused.err
    assert "\x1b" not in refused.err
    assert counts(closecall("import", *files, "--classifier", "jev", "--skip-bad", "--json")) == [
        2,
        3,
        2,
        0,
        1,
    ]


def test_a_conflict_names_its_file_and_line_and_replaces_only_on_request(closecall, file, store):
    files = [file(RUN), file("id,pred,conf\nz,bags,1\nb,bags,0.7\n", "again.csv")]
    refused = closecall("import", *files, "--classifier", "jev", code=2)
    assert "again.csv, line 3: Trace b already has another result from jev." in refused.err
    closecall("import", *files, "--classifier", "jev", "--replace")
    stored = closecall("results", "jev", "--format", "jsonl").rows
    assert {row["trace_id"]: row["confidence"] for row in stored} == {"a": 0.9, "b": 0.7, "z": 1}


def test_a_skipped_row_with_other_text_leaves_no_answer_behind(store):
    import_records(store, [{"id": "a", "text": "Lost bag"}])
    rows = [{"id": name, "text": "Window?", "choice": "seats", "gold": "seats"} for name in "ab"]
    report = import_records(store, rows, ImportOptions(skip_bad=True))
    assert (report.traces, report.results, report.labels, report.conflicts) == (1, 1, 1, 1)


@pytest.mark.parametrize("options", [{}, {"classifier": "rude"}])
def test_a_later_file_may_label_a_noul_with_yes_and_no(closecall, store, options):
    import_records(store, [{"id": "a", "p_true": 0.9}], ImportOptions(classifier="rude"))
    import_records(store, [{"id": "a", "gold": "Yes"}], ImportOptions(**options))
    assert closecall("results", "rude", "--format", "jsonl").rows[0]["gold"] == "true"


def test_gold_can_be_marked_as_not_random(closecall, file, store):
    closecall("import", file("id,choice,expected\na,x,y\n"), "--expected-as-gold", "--not-random")
    (label,) = closecall("labels", "--format", "jsonl").rows
    assert (label["label"], label["picked"]) == ("y", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--map", "choice"], "FIELD=COLUMN"),
        (["--map", "winner=pred"], "no field called 'winner'"),
        (["--map", "choice=prediction"], "run.csv: The file has no column or path 'prediction'"),
        (["--score-range", "5:1"], "lowest value to its highest"),
        (["--encoding", "rot13"], "not an encoding"),
        (["missing.csv"], "missing.csv: There is no such file"),
    ],
)
def test_bad_usage_says_what_to_do(closecall, file, arguments, message):
    assert message in closecall("import", file(RUN), *arguments, code=2).err


def test_the_help_lists_every_field():
    assert data._FIELDS.split(", ") == list(FIELDS)


def test_progress_moves_forward_and_then_tells_of_storing(store, file):
    seen = []
    report = import_files(store, [file(RUN)], progress=lambda *told: seen.append(told))
    *reading, storing = seen
    assert reading == sorted(reading) and reading[-1] == (100, 100)
    assert storing == (report.results, None)


AWKWARD = ["=SUM(A1)", "'quoted", "-1", " spaced ", "a\r\nb", "none"]


def awkward_project(closecall, file, store):
    messages = [
        {"role": "user", "content": "Is it free?"},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "look", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": "free"},
    ]
    rows = [
        {
            "id": text,
            "classifier": "desk",
            "model": f"m{at % 2}",
            "choice": text,
            "gold": text,
            "reason": text,
        }
        | {"probabilities": {text: 0.7}, "confidence": 0.1 + 0.2, "expected": "none", "minConfidence": 0.5}
        | {"messages": messages, "time": "2026-03-25T14:05:00.5Z", "metadata": {"plan": [text, 2]}}
        for at, text in enumerate(AWKWARD)
    ]
    rows += [
        {
            "id": "n",
            "classifier": "rude",
            "kind": "noul",
            "probabilities": 0.2,
            "text": "@home",
            "time": 1.8e9,
        },
        {"id": "n", "classifier": "help", "kind": "score", "probabilities": {"low": 0.2, "high": 0.8}},
        {"id": "n", "classifier": "stars", "kind": "score", "score": 0.25, "trial": 3},
        {"id": "n", "classifier": "desk", "model": "m1", "error": "timed out"},
    ]
    closecall("import", file(jsonl(*rows), "all.jsonl"), "--dataset", "+may")
    review = NewReview(
        trace_id="n", dataset="+may", question="rude", reviewer="=ann", label="true", note="-why"
    )
    save_reviews(store, [review])


def test_our_own_exports_import_back_unchanged(closecall, file, store, tmp_path):
    awkward_project(closecall, file, store)
    exports = {
        "traces.jsonl": ["traces", "--format", "jsonl"],
        "labels.csv": ["labels", "--format", "csv"],
        **{f"all.{form}": ["results", "--format", form] for form in ("csv", "jsonl", "parquet")},
        "old.csv": ["results", "desk@1", "--format", "csv"],
    }
    saved = {name: file(closecall(*command).raw, name) for name, command in exports.items()}
    assert counts(closecall("import", *saved.values(), "--json"))[:3] == [0, 0, 0]

    other = ["--db", tmp_path / "other.duckdb"]
    closecall("import", *(saved[name] for name in ("traces.jsonl", "labels.csv")), *other)
    closecall("import", saved["old.csv"], saved["all.csv"], *other)
    for name in ("traces.jsonl", "labels.csv", "all.jsonl", "old.csv"):
        again = closecall(*exports[name], *other).raw
        assert sorted(again.splitlines()) == sorted(saved[name].read_bytes().splitlines()), name


def test_a_results_export_gives_no_time_to_a_trace_that_has_none(closecall, file, store):
    closecall("import", file(RUN))
    closecall("import", file(closecall("results", "--format", "csv").raw))
    assert [trace["timestamp"] for trace in closecall("traces", "--format", "jsonl").rows] == [None, None]


def test_labels_that_look_like_slips_are_pointed_out(store):
    rows = [{"id": "a", "pred": "lost_bag", "gold": "3"}, {"id": "b", "pred": "Lost bag."}]
    notes = " ".join(import_records(store, rows, ImportOptions(classifier="jev")).notes)
    assert "'lost_bag' and 'Lost bag.' look alike" in notes
    assert "None of these gold labels is one that jev has given" in notes


@pytest.mark.parametrize(
    ("folder", "added", "classifiers"),
    [
        ("jev-clinc150", [1000, 1000, 1000], ["decisions"]),
        ("jev-tickets", [0, 900, 900], ["jev_synth_choice", "jev_synth_score", "jev_synth_noul"]),
        ("jev-vs-llms-clinc150", [200, 600, 800], ["jev", "nano", "terra"]),
    ],
)
def test_the_recorded_sets_import_with_no_flags(closecall, shared_data, folder, added, classifiers):
    output = closecall("import", shared_data / folder, "--json")
    assert (counts(output), output.json["classifiers"]) == ([*added, 0, 0], classifiers)
    if folder == "jev-clinc150":
        report = json.loads(closecall("report", "decisions", "--floor", "0.8", "--json").out)
        assert (report["kept"], report["wrong"]) == (923, 11)
