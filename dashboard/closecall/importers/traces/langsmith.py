"""LangSmith runs: whole, nested under `child_runs`, or as the `post` and `patch` lines that its SDK sends."""

from collections.abc import Iterator
from typing import Any

from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.conversation import filled
from closecall.importers.traces.found import Found, Record, Records, TraceFormat, attempt, each_record
from closecall.importers.traces.steps import Step, StepKind, content_of
from closecall.importers.traces.values import (
    Fields,
    as_list,
    as_mapping,
    decoded,
    fields_of,
    names_of,
    storable,
)
from closecall.model.errors import InputError

_KINDS: dict[str, StepKind] = {"llm": "model", "tool": "tool"}
_SILENT_TYPES = ("embedding", "prompt", "parser")
_SDK_METADATA = ("ls_", "langsmith_", "langchain_", "langgraph_")


Runs = dict[str, tuple[int, Fields]]  # By id, each with the line where it first stands.


def _matches(record: Record) -> bool:
    names = names_of(record)
    is_run = "runtype" in names and bool(names & {"inputs", "outputs", "traceid", "dottedorder"})
    return is_run or {"operation", "dottedorder"} <= names


def _read(records: Records, dataset: str) -> Iterator[Found]:
    runs: Runs = {}
    yield from each_record(_merge, records, runs)
    groups = StepGroups()

    def add(line: int, run_id: str) -> None:
        groups.add(line, _trace_id(run_id, runs), _step(run_id, runs[run_id][1]))

    for run_id, (line, _) in runs.items():
        yield from attempt(line, add, line, run_id)
    yield from groups.finish_all(dataset)


def _merge(line: int, record: Any, runs: Runs, parent: str | None = None) -> None:
    fields = Fields(filled(parentrunid=parent)) | fields_of(record)
    run_id = fields.id("id", "runid")
    if run_id is None:
        raise InputError("the run has no id")
    children = as_list(fields.pop("childruns", None))
    _, run = runs.setdefault(run_id, (line, Fields()))
    # A patch is the later word, even when its line comes first.
    run.update(fields | run if fields.get("operation") == "post" else fields)
    for child in children:
        _merge(line, child, runs, run_id)


def _trace_id(run_id: str, runs: Runs) -> str:
    """Older exports name no trace, which is then the run at the top."""
    visited = set()
    while run_id in runs and run_id not in visited:
        visited.add(run_id)
        _, run = runs[run_id]
        if trace_id := run.id("traceid"):
            return trace_id
        run_id = run.id("parentrunid") or run_id
    return run_id


def _step(run_id: str, run: Fields) -> Step:
    stated, parent = run.text("runtype").lower(), run.id("parentrunid")
    kind = _KINDS.get(stated, "other")
    sent, received = decoded(run.get("inputs")), decoded(run.get("outputs"))
    content = {} if stated in _SILENT_TYPES else content_of(kind, sent, received)
    extra = run.part("extra")
    details = as_mapping(extra.get("metadata"))
    metadata = filled(model=details.get("ls_model_name"))
    if parent is None:
        metadata |= {k: value for k, value in details.items() if not str(k).lower().startswith(_SDK_METADATA)}
        metadata |= filled(name=run.get("name"), tags=run.items_in("tags"))
    return Step(
        id=run_id,
        parent=parent,
        kind=kind,
        name=run.text("name"),
        start=run.time("starttime"),
        end=run.time("endtime"),
        metadata=storable(metadata),
        **(content | filled(error=run.text("error"), call_id=extra.id("toolcallid"))),
    )


FORMAT = TraceFormat(
    "LangSmith",
    _matches,
    _read,
    envelopes=("runs",),
    capture_advice="Export again with inputs and outputs included.",
)
