"""LangSmith runs: whole, nested under `child_runs`, or as the `post` and `patch` lines that its SDK sends."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.conversation import filled
from closecall.importers.traces.found import Found, Record, Records, TraceFormat, attempt, each_record
from closecall.importers.traces.steps import Step, StepKind, content_of
from closecall.importers.traces.values import (
    as_id,
    as_list,
    as_mapping,
    as_text,
    as_time,
    decoded,
    fields_of,
    first_of,
    names_of,
    storable,
)
from closecall.model.errors import InputError

_KINDS: dict[str, StepKind] = {"llm": "model", "tool": "tool"}
_SILENT_TYPES = ("embedding", "prompt", "parser")
_SDK_METADATA = ("ls_", "langsmith_", "langchain_", "langgraph_")


class _Run(NamedTuple):
    line: int
    fields: dict[str, Any]


Runs = dict[str, _Run]


def _matches(record: Record) -> bool:
    names = names_of(record)
    is_run = "runtype" in names and bool(names & {"inputs", "outputs", "traceid", "dottedorder"})
    return is_run or {"operation", "dottedorder"} <= names


def _read(records: Records, dataset: str) -> Iterator[Found]:
    runs: Runs = {}
    yield from each_record(_merge, records, runs)
    groups = StepGroups()

    def add(line: int, run_id: str) -> None:
        groups.add(line, _trace_id(run_id, runs), _step(run_id, runs[run_id].fields))

    for run_id, (line, _) in runs.items():
        yield from attempt(line, add, line, run_id)
    yield from groups.finish_all(dataset)


def _merge(line: int, record: Any, runs: Runs, parent: str | None = None) -> None:
    fields = filled(parentrunid=parent) | fields_of(record)
    run_id = as_id(first_of(fields, "id", "runid"))
    if run_id is None:
        raise InputError("the run has no id")
    children = as_list(fields.pop("childruns", None))
    run = runs.setdefault(run_id, _Run(line, {})).fields
    # A patch is the later word, even when its line comes first.
    run.update(fields | run if fields.get("operation") == "post" else fields)
    for child in children:
        _merge(line, child, runs, run_id)


def _trace_id(run_id: str, runs: Runs) -> str:
    """Older exports name no trace, which is then the run at the top."""
    visited = set()
    while run_id in runs and run_id not in visited:
        visited.add(run_id)
        run = runs[run_id].fields
        if trace_id := as_id(run.get("traceid")):
            return trace_id
        run_id = as_id(run.get("parentrunid")) or run_id
    return run_id


def _step(run_id: str, run: Mapping[str, Any]) -> Step:
    stated, parent = as_text(run.get("runtype")).lower(), as_id(run.get("parentrunid"))
    kind = _KINDS.get(stated, "other")
    sent, received = decoded(run.get("inputs")), decoded(run.get("outputs"))
    content = {} if stated in _SILENT_TYPES else content_of(kind, sent, received)
    extra = fields_of(run.get("extra"))
    details = as_mapping(extra.get("metadata"))
    metadata = filled(model=details.get("ls_model_name"))
    if parent is None:
        metadata |= {k: value for k, value in details.items() if not str(k).lower().startswith(_SDK_METADATA)}
        metadata |= filled(name=run.get("name"), tags=as_list(run.get("tags")))
    return Step(
        id=run_id,
        parent=parent,
        kind=kind,
        name=as_text(run.get("name")),
        start=as_time(run.get("starttime")),
        end=as_time(run.get("endtime")),
        metadata=storable(metadata),
        **(content | filled(error=as_text(run.get("error")), call_id=as_id(extra.get("toolcallid")))),
    )


FORMAT = TraceFormat(
    "LangSmith",
    _matches,
    _read,
    envelopes=("runs",),
    capture_advice="Export again with inputs and outputs included.",
)
