"""LangSmith runs and feedback: whole, nested under `child_runs`, or as the lines that its SDK sends."""

from collections.abc import Iterator
from typing import Any

from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.found import (
    ReadItem,
    Record,
    Records,
    TraceFormat,
    each_record,
    read_or_reject,
)
from closecall.importers.traces.messages import filled
from closecall.importers.traces.scores import Score, rating, results_of
from closecall.importers.traces.steps import Step, StepKind, content_of
from closecall.importers.traces.values import (
    Fields,
    as_list,
    as_mapping,
    as_number,
    as_text,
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
    return is_run or {"operation", "dottedorder"} <= names or _is_feedback(names)


def _is_feedback(names: set[str]) -> bool:
    return {"key", "feedbacksource"} <= names


def _read(records: Records, dataset: str) -> Iterator[ReadItem]:
    runs: Runs = {}
    feedback: list[tuple[int, Record]] = []
    for line, record in records:
        if _is_feedback(names_of(record)):
            feedback.append((line, record))
        else:
            yield from read_or_reject(line, _merge, line, record, runs)
    groups = StepGroups()

    def add(line: int, run_id: str) -> None:
        groups.add(line, _trace_id(run_id, runs), _step(run_id, runs[run_id][1]))

    for run_id, (line, _) in runs.items():
        yield from read_or_reject(line, add, line, run_id)
    yield from groups.finish_all(dataset)
    scores: list[Score] = []
    yield from each_record(lambda line, one: scores.append(_score(line, fields_of(one), runs)), feedback)
    fed_back = {(score.trace_id, score.name) for score in scores}
    summed = (score for run_id in runs for score in _summed_up(run_id, runs))
    yield from results_of([*scores, *(s for s in summed if (s.trace_id, s.name) not in fed_back)], dataset)


def _score(line: int, fields: Fields, runs: Runs) -> Score:
    source, run_id = fields.part("feedbacksource"), fields.id("runid")
    by_person = source.text("type").lower() == "app"
    word, number = fields.get("value"), fields.first("score", "value")
    value = number if isinstance(number, bool) else rating(as_number(number), by_person)
    return Score(
        line,
        fields.id("traceid") or (run_id and _trace_id(run_id, runs)),
        fields.text("key"),
        word if isinstance(word, str) and as_number(word) is None else value,
        filled(reason=fields.text("comment")),
        fields.id("id"),
        fields.time("modifiedat", "createdat"),
        by_person,
        source.id("username", "userid"),
    )


def _summed_up(run_id: str, runs: Runs) -> Iterator[Score]:
    """Recover scores from a run's `feedback_stats`, where a name has exactly one."""
    line, run = runs[run_id]
    for name, stats in as_mapping(run.get("feedbackstats")).items():
        fields = fields_of(stats)
        labels, by_person = list(as_mapping(fields.get("values"))), fields.items_in("sources") == ["app"]
        if as_number(fields.get("n")) == 1:
            value = as_text(labels[0]) if labels else rating(as_number(fields.get("avg")), by_person)
            yield Score(line, _trace_id(run_id, runs), as_text(name), value, by_person=by_person)


def _merge(line: int, record: Any, runs: Runs, parent: str | None = None) -> None:
    fields = Fields(filled(parentrunid=parent)) | fields_of(record)
    if ancestors := fields.items_in("parentrunids"):  # From the root down.
        fields = Fields(parentrunid=ancestors[-1], traceid=ancestors[0]) | fields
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
    """Return a run's trace id. Older exports name none, and then it is the id of the topmost run."""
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
    details = as_mapping(run.get("metadata") or extra.get("metadata"))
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
    envelopes=("runs", "items", "post", "patch"),
    capture_advice="Export again with inputs and outputs included.",
)
