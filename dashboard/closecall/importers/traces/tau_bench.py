"""Benchmark files: runs of tau-bench and tau2-bench, and the failure modes that AgentRx gives them.

`reward` and `info` give the answer away, so they stay out of the trace. The reward becomes a gold label,
and so does the root cause of each failed run in AgentRx's ground truth.
"""

from collections.abc import Iterator
from functools import partial

from closecall.importers.traces.found import ReadItem, Record, TraceFormat, each_record, gold_label
from closecall.importers.traces.messages import finished_trace, read_messages
from closecall.importers.traces.values import as_number, fields_of, names_of
from closecall.model.definitions import FAILURE_MODE_QUESTION
from closecall.model.errors import InputError
from closecall.model.traces import Message

SUCCESS_QUESTION = "task_success"


def _is_tau_bench(record: Record) -> bool:
    names = names_of(record)
    return {"traj", "reward"} <= names or {"messages", "taskid", "rewardinfo"} <= names


def _read_run(line: int, record: Record, dataset: str) -> Iterator[ReadItem]:
    run = fields_of(record)
    task, trial = run.id("taskid"), run.id("trial") or "0"
    if task is None:
        raise InputError("the record has no task_id")
    is_agentrx = "records" in run and task == trial  # AgentRx's labels name a run by its task alone.
    trace_id = _agentrx_id(task) if is_agentrx else run.id("id") or f"task-{task}-trial-{trial}"
    seconds = as_number(run.get("duration"))
    trace = finished_trace(
        trace_id,
        dataset,
        [_with_error(message) for message in read_messages(run.first("traj", "messages") or [])],
        timestamp=run.time("starttime", "timestamp"),
        metadata={"task_id": _number_or_text(task), "trial": _number_or_text(trial)},
        duration_ms=None if seconds is None else seconds * 1000,
    )
    yield ReadItem(line, trace=trace)
    reward = as_number(run.get("reward", run.part("rewardinfo").get("reward")))
    if reward is not None:
        label = "true" if abs(reward - 1) <= 1e-6 else "false"
        yield gold_label(line, dataset, trace_id, label, question=SUCCESS_QUESTION)


def _with_error(message: Message) -> Message:
    """Mark a tool's result as failed if its text says so, which is all that the benchmark records."""
    failed = message.role == "tool" and message.content.startswith("Error:")
    return message.but(is_error=True) if failed else message


def _number_or_text(name: str) -> int | str:
    return int(name) if name.isdecimal() and len(name) < 16 else name


TAU_BENCH = TraceFormat(
    "tau-bench",
    _is_tau_bench,
    partial(each_record, _read_run),
    envelopes=("simulations",),
    capture_advice="A run that crashed has no messages.",
)


def _agentrx_id(trajectory: str) -> str:
    """Prefix an AgentRx run's bare number, which would clash with other files' ids."""
    return f"agentrx-{trajectory}" if trajectory.isdecimal() else trajectory


def _is_agentrx(record: Record) -> bool:
    return {"trajectoryid", "failures", "rootcause"} <= names_of(record)


def _read_root_cause(line: int, record: Record, dataset: str) -> list[ReadItem]:
    row = fields_of(record)
    trajectory = _agentrx_id(row.id("trajectoryid") or "")
    cause = row.part("rootcause").id("failureid")
    for failure in map(fields_of, row.items_in("failures")):
        if failure.id("failureid") == cause:
            mode = failure.text("failurecategory")
            # Only failed runs were labelled, so they are no random sample of the traffic.
            columns = {"question": FAILURE_MODE_QUESTION, "picked": True}
            return [gold_label(line, dataset, trajectory, mode, **columns)]
    raise InputError("root_cause.failure_id names none of the record's failures")


AGENTRX = TraceFormat("AgentRx ground truth", _is_agentrx, partial(each_record, _read_root_cause))
