"""Langfuse: its API's pages, a trace downloaded from its UI, and its bulk exports as JSON or CSV."""

from collections.abc import Iterator
from typing import Any

from closecall.importers.names import normalize_name
from closecall.importers.tables import system_one
from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.found import (
    ReadItem,
    Record,
    Records,
    TraceFormat,
    checked_id,
    checked_label,
    each_record,
    read_or_reject,
)
from closecall.importers.traces.messages import filled
from closecall.importers.traces.scores import Score, probability, results_of
from closecall.importers.traces.steps import Step, StepKind, content_of
from closecall.importers.traces.values import (
    Fields,
    as_flag,
    as_id,
    as_list,
    as_mapping,
    as_number,
    as_text,
    fields_of,
    names_of,
    storable,
)
from closecall.model.errors import InputError

_KINDS: dict[str, StepKind] = {"GENERATION": "model", "TOOL": "tool"}
_SILENT_TYPES = ("EMBEDDING", "EVALUATOR", "GUARDRAIL")
_TRACE_STEP = "the trace"  # Stands above the observations, since a trace has its own input and output.
_LISTS = ("tags", "observations", "scores", "comments", "input", "output", "metadata")


def _is_observation(names: set[str]) -> bool:
    return {"traceid", "type", "starttime"} <= names


def _is_score(names: set[str]) -> bool:
    return {"name", "datatype"} <= names and bool(names & {"traceid", "subject", "subjectid", "projectid"})


def _is_trace(names: set[str]) -> bool:
    is_row = {"id", "timestamp"} <= names and (
        names & {"bookmarked", "htmlpath"} or {"release", "tags"} <= names
    )
    return bool(is_row) or ("observations" in names and bool(names & {"trace", "timestamp"}))


def _matches(record: Record) -> bool:
    names = names_of(record)
    return _is_observation(names) or _is_score(names) or _is_trace(names)


class _Reader:
    def __init__(self, dataset: str) -> None:
        self.dataset = dataset
        self.groups = StepGroups()
        self.observed: set[str | None] = set()
        self.scores: list[Score] = []

    def read(self, line: int, record: Record) -> Iterator[ReadItem]:
        names, fields = names_of(record), fields_of(record)
        if _is_observation(names):
            self.observed.add(fields.id("traceid"))
            self.groups.add(line, fields.id("traceid"), _observation_step(fields))
        elif _is_score(names):
            self._score(line, fields, trace_of(fields))
        else:
            yield from self._trace(line, as_mapping(fields.get("trace")) or as_mapping(record), fields)

    def _trace(self, line: int, record: Record, download: Fields) -> Iterator[ReadItem]:
        trace = fields_of(record)
        listed = download.items_in("observations") or trace.items_in("observations")
        observations = [fields for fields in map(fields_of, listed) if fields]  # Some pages list only ids.
        trace_id = checked_id(as_id(trace.get("id") or next(iter(observations), trace).get("traceid")))
        for step in [_trace_step(trace), *map(_observation_step, observations)]:
            self.groups.add(line, trace_id, step)
        scores = [fields_of(score) for score in as_list(trace.get("scores") or download.get("scores"))]
        if "scores" not in names_of(record):  # A bulk export has a column for each score, holding a list.
            columns = [
                (name, as_list(cell)) for name, cell in record.items() if normalize_name(name) not in _LISTS
            ]
            scores += [Fields(name=name, value=value) for name, values in columns for value in values]
        for score in filter(None, scores):
            yield from read_or_reject(line, self._score, line, score, trace_id)
        if observations:
            yield from self.groups.finish(trace_id, self.dataset)

    def _score(self, line: int, fields: Fields, trace_id: str | None) -> None:
        value, author = _score_value(fields), fields.id("authoruserid")
        details = fields.part("metadata").part("typesafe", "openai")
        # A decision model gives no reason: its comment only repeats the numbers.
        columns = _decision(details, value) if details else filled(reason=fields.text("comment"))
        # A machine's prefill has this source too. The API that tells them apart gives people's an author.
        by_person = fields.text("source").upper() == "ANNOTATION" and bool(author or "subject" not in fields)
        name, time = fields.text("name"), fields.time("updatedat", "timestamp")
        self.scores.append(
            Score(line, trace_id, name, value, columns, fields.id("id"), time, by_person, author)
        )


def trace_of(score: Fields) -> str | None:
    subject = score.part("subject")
    kind = subject.get("kind", score.get("subjectkind"))
    own = subject.id("id") or score.id("subjectid") if kind == "trace" else None
    return score.id("traceid", "subjecttraceid") or subject.id("traceid") or own


def _read(records: Records, dataset: str) -> Iterator[ReadItem]:
    reader = _Reader(dataset)
    yield from each_record(reader.read, records)
    for found in reader.groups.finish_all(dataset):
        if found.trace and found.trace.id not in reader.observed and len(found.trace.messages) <= 2:
            # Its observations may be in another file, whose fuller messages must not conflict with these.
            yield ReadItem(found.line, trace=found.trace.but(messages=[]))
        else:
            yield found
    yield from results_of(reader.scores, dataset)


def _trace_step(trace: Fields) -> Step:
    return Step(
        id=_TRACE_STEP,
        start=trace.time("timestamp"),
        metadata=storable(_own_metadata(trace) | _context(trace) | filled(name=trace.get("name"))),
        **content_of("other", trace.get("input"), trace.get("output")),
    )


def _observation_step(fields: Fields) -> Step:
    step_id = fields.id("id")
    if step_id is None:
        raise InputError("the observation has no id")
    stated, parent = fields.text("type").upper(), fields.id("parentobservationid")
    kind = _KINDS.get(stated, "other")
    content = {} if stated in _SILENT_TYPES else content_of(kind, fields.get("input"), fields.get("output"))
    attributes = Fields(as_mapping(fields.part("metadata").get("attributes")))
    failed = fields.text("level").upper() == "ERROR"
    own = filled(
        error=fields.text("statusmessage") or "Error" if failed else None,
        call_id=attributes.id("ai.toolCall.id", "gen_ai.tool.call.id"),
    )
    model = fields.first("model", "providedmodelname") if kind == "model" else None
    metadata = _context(fields) | filled(model=model, name=fields.get("tracename"))
    return Step(
        id=step_id,
        parent=parent or _TRACE_STEP,
        kind=kind,
        name=as_text(attributes.first("ai.toolCall.name", "gen_ai.tool.name") or fields.get("name")),
        start=fields.time("starttime"),
        end=fields.time("endtime"),
        metadata=storable(_own_metadata(fields) | metadata if is_root(fields) else metadata),
        **(content | own),
    )


def is_root(observation: Fields) -> bool:
    return "parentobservationid" not in observation or as_flag(observation.get("isrootobservation"))


def _own_metadata(fields: Fields) -> dict[str, Any]:
    added_by_sdk = ("attributes", "resourceAttributes", "scope")
    return {
        name: value for name, value in as_mapping(fields.get("metadata")).items() if name not in added_by_sdk
    }


def _context(fields: Fields) -> dict[str, Any]:
    return filled(
        session_id=fields.id("sessionid"),
        user_id=fields.id("userid"),
        environment=fields.get("environment"),
        release=fields.id("release"),
        version=fields.id("version"),
        tags=fields.items_in("tags"),
    )


def _score_value(score: Fields) -> bool | float | str | None:
    data_type, value = score.text("datatype").upper(), score.get("value")
    word = score.first("stringvalue", "value")
    if data_type == "BOOLEAN" or isinstance(value, bool):
        return None if word is None else as_flag(word) or as_flag(value)
    if data_type == "CATEGORICAL" or (not data_type and as_number(value) is None):
        # A category's number is only its place in a list, and is 0 where there is no list.
        return (
            as_id(word)
            if "stringvalue" in score or as_number(word) is None or isinstance(word, str)
            else None
        )
    return as_number(value) if data_type in ("", "NUMERIC") else None


def _decision(details: Fields, value: bool | float | str | None) -> dict[str, Any]:
    """Read a decision model's details into result columns. Its number is P(true) or an expected level."""
    kind, stated = details.text("type").lower(), as_mapping(details.get("probabilities"))
    weights = {checked_label(as_text(label)): probability(p) for label, p in stated.items()}
    columns = filled(model=details.id("model"))
    if isinstance(value, float) and kind in ("noul", "boolean"):
        weights = {"true": probability(value), "false": round(1 - value, 12)}
        columns |= {"kind": "noul", "choice": max(weights, key=weights.__getitem__)}
    elif "confidence" in details:
        columns["confidence"] = probability(details["confidence"])
    if isinstance(value, float) and kind == "score":
        answer = {"type": kind, "score": value, "probabilities": weights, "legend": details.get("legend")}
        rated = system_one.answer_row(answer, {})
        levels, weights = rated["options"], rated["probabilities"]
        if len(levels) > 1:
            choice = max(weights, key=weights.__getitem__, default=None)
            columns |= {"kind": kind, "score": probability(min(rated["score"], 1)), "choice": choice}
            return columns | {"labels": levels, "probabilities": [weights.get(level) for level in levels]}
    return columns | filled(labels=list(weights), probabilities=list(weights.values()))


FORMAT = TraceFormat(
    "Langfuse",
    _matches,
    _read,
    envelopes=("data", "traces", "observations", "scores"),
    capture_advice="Export again with the input and output fields included.",
)
