"""AgentRx's ground truth: the root cause of each failed run becomes its gold failure mode."""

from functools import partial

from closecall.importers.traces.found import Found, Record, TraceFormat, each_record, gold_label
from closecall.importers.traces.values import fields_of, names_of
from closecall.model.definitions import FAILURE_MODE_QUESTION
from closecall.model.errors import InputError


def trace_id(trajectory: str) -> str:
    """Its tau-bench runs are only numbered, and a bare number would clash with other files' ids."""
    return f"agentrx-{trajectory}" if trajectory.isdecimal() else trajectory


def _matches(record: Record) -> bool:
    return {"trajectoryid", "failures", "rootcause"} <= names_of(record)


def _read_root_cause(line: int, record: Record, dataset: str) -> list[Found]:
    row = fields_of(record)
    trajectory = trace_id(row.id("trajectoryid") or "")
    cause = row.part("rootcause").id("failureid")
    for failure in map(fields_of, row.items_in("failures")):
        if failure.id("failureid") == cause:
            mode = failure.text("failurecategory")
            # Only failed runs were labelled, so they are no random sample of the traffic.
            columns = {"question": FAILURE_MODE_QUESTION, "picked": True}
            return [gold_label(line, dataset, trajectory, mode, **columns)]
    raise InputError("root_cause.failure_id names none of the record's failures")


FORMAT = TraceFormat("AgentRx ground truth", _matches, partial(each_record, _read_root_cause))
