"""Results of tau-bench and tau2-bench.

`reward` and `info` give the answer away, so they stay out of the trace. The reward becomes a gold label.
"""

from collections.abc import Iterator
from functools import partial

from closecall.importers.traces import agentrx
from closecall.importers.traces.conversation import finished_trace
from closecall.importers.traces.found import Found, Record, TraceFormat, each_record, gold_label
from closecall.importers.traces.messages import read_messages
from closecall.importers.traces.values import as_number, fields_of, names_of
from closecall.model.errors import InputError
from closecall.model.traces import Message

SUCCESS_QUESTION = "task_success"


def _matches(record: Record) -> bool:
    names = names_of(record)
    return {"traj", "reward"} <= names or {"messages", "taskid", "rewardinfo"} <= names


def _read_run(line: int, record: Record, dataset: str) -> Iterator[Found]:
    run = fields_of(record)
    task, trial = run.id("taskid"), run.id("trial") or "0"
    if task is None:
        raise InputError("the record has no task_id")
    if "records" in run and task == trial:  # AgentRx's copy, whose labels name a run by its task alone.
        trace_id = agentrx.trace_id(task)
    else:
        trace_id = run.id("id") or f"task-{task}-trial-{trial}"
    seconds = as_number(run.get("duration"))
    trace = finished_trace(
        trace_id,
        dataset,
        [_with_error(message) for message in read_messages(run.first("traj", "messages") or [])],
        timestamp=run.time("starttime", "timestamp"),
        metadata={"task_id": _number_or_text(task), "trial": _number_or_text(trial)},
        duration_ms=None if seconds is None else seconds * 1000,
    )
    yield Found(line, trace=trace)
    reward = as_number(run.get("reward", run.part("rewardinfo").get("reward")))
    if reward is not None:
        label = "true" if abs(reward - 1) <= 1e-6 else "false"
        yield gold_label(line, dataset, trace_id, label, question=SUCCESS_QUESTION)


def _with_error(message: Message) -> Message:
    """The benchmark's tools report a failure only in their text."""
    failed = message.role == "tool" and message.content.startswith("Error:")
    return message.model_copy(update={"is_error": True}) if failed else message


def _number_or_text(name: str) -> int | str:
    return int(name) if name.isdecimal() and len(name) < 16 else name


FORMAT = TraceFormat(
    "tau-bench",
    _matches,
    partial(each_record, _read_run),
    envelopes=("simulations",),
    capture_advice="A run that crashed has no messages.",
)
