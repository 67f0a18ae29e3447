"""The public trace files, through the command, against the counts that their README gives."""

from collections import Counter

import pytest

from closecall.store.classifiers.labels import gold_by_question
from closecall.store.engine.sql import reads


@reads
def gold_counts(sql, question):
    query = """
        SELECT name, count(*) FROM gold JOIN labels ON labels.id = label JOIN traces ON key = trace
        WHERE gold.question = $question AND has_text GROUP BY ALL
    """
    return dict(sql.rows(query, question=question))


def imported(closecall, *paths):
    report = closecall("import", *paths, "--json").json
    assert report["rejected"] == 0
    return report, closecall("traces", "--format", "jsonl").rows


def sizes(traces):
    messages = [message for trace in traces for message in trace["messages"]]
    return len(traces), len(messages), sum(len(message.get("tool_calls") or ()) for message in messages)


def test_tau_bench(closecall, store, shared_data):
    report, traces = imported(closecall, shared_data / "tau-bench-airline")
    assert (report["traces"], *sizes(traces)) == (200, 200, 5308, 1164)
    assert max(len(trace["messages"]) for trace in traces) == 62
    assert gold_counts(store, "task_success") == {"true": 84, "false": 116}
    assert {key for trace in traces for key in trace["metadata"]} == {"task_id", "trial"}
    assert all(trace["input"] and trace["output"] for trace in traces)


def test_agentrx_root_causes_join_their_traces(closecall, store, shared_data):
    folder = shared_data / "agentrx-tau-retail"
    _, failed = imported(closecall, folder / "tau_ground_truth.json", folder / "tau_dataset_failed.json.gz")
    assert sizes(failed) == (29, 1064, 284)
    report, traces = imported(closecall, folder)
    assert (report["traces"], len(traces)) == (73, 102)
    assert gold_by_question(store) == {"failure_mode": 29, "task_success": 102}
    assert gold_counts(store, "task_success") == {"true": 73, "false": 29}
    assert gold_counts(store, "failure_mode") == {
        "Underspecified User Intent": 8,
        "Misinterpretation of Tool Output": 7,
        "Intent Plan Misalignment": 7,
        "Instruction Adherence Failure": 3,
        "Intent Not Supported": 2,
        "Invalid Invocation": 1,
        "System Failure": 1,
    }


@pytest.mark.parametrize(
    ("folder", "count", "results", "question"),
    [
        ("otlp-openinference", 2, 0, "what was meta's revenue in Q4 2023"),
        ("langfuse-export", 2, 12, "what is a dataset"),
        ("langsmith-runs", 5, 0, "Who are the top 5 customers by total spending?"),
    ],
)
def test_trace_tools(closecall, store, shared_data, tmp_path, folder, count, results, question):
    report, traces = imported(closecall, shared_data / folder)
    assert (report["traces"], len(traces), report["results"]) == (count, count, results)
    assert question in [trace["input"] for trace in traces]
    for trace in traces:
        assert trace["timestamp"] and trace["output"] == trace["messages"][-1]["content"]
        said = Counter(message["content"] for message in trace["messages"] if message["role"] != "tool")
        assert max(times for text, times in said.items() if text) == 1
        calls = [call["id"] for message in trace["messages"] for call in message.get("tool_calls") or ()]
        assert all(m["tool_call_id"] in calls for m in trace["messages"] if m["role"] == "tool")

    export = tmp_path / "export.jsonl"
    export.write_bytes(closecall("traces", "--format", "jsonl").raw)
    closecall("import", export, "--db", tmp_path / "other.duckdb")
    assert closecall("traces", "--format", "jsonl", "--db", tmp_path / "other.duckdb").rows == traces
