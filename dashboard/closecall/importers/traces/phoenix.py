"""Spans and annotations from Arize Phoenix: a saved data frame, with a column per attribute, or its API's JSON."""

from collections.abc import Iterator, Mapping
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
from closecall.importers.traces.scores import annotation, results_of
from closecall.importers.traces.span_attributes import Span, step_of
from closecall.importers.traces.values import (
    Fields,
    as_id,
    as_mapping,
    fields_of,
    is_blank,
    names_of,
    structure,
)
from closecall.model.errors import InputError

# Attributes whose value is the user's own data, and not more attributes.
_WHOLE = ("metadata", "tag.tags", "input.value", "output.value", "gen_ai.system_instructions")
_WHOLE_ENDINGS = (".messages", ".content", ".text", ".arguments", ".result", ".input", ".output")
_WITHOUT_SPANS = (
    "Some annotations name only a span that is not in this file, so they are kept under the span's id. "
    "To have them on its trace, save the spans in the same file, or pull them through a link."
)


def _ids(record: Record) -> tuple[str | None, str | None]:
    span = fields_of(record)
    context = span.part("context")
    return (
        as_id(context.get("traceid") or span.first("contexttraceid", "traceid")),
        as_id(context.get("spanid") or span.first("contextspanid", "spanid")),
    )


def _is_annotation(names: set[str]) -> bool:
    return "annotatorkind" in names and bool(names & {"name", "annotationname"})


def _matches(record: Record) -> bool:
    names = names_of(record)
    has_attributes = any(name.startswith("attributes") for name in names)
    is_span = "starttime" in names and (has_attributes or "spankind" in names) and all(_ids(record))
    return is_span or (_is_annotation(names) and any(_ids(record)))


def _read(records: Records, dataset: str) -> Iterator[ReadItem]:
    groups = StepGroups()
    traces: dict[str | None, str | None] = {}  # By span.
    annotations = []
    for line, record in records:
        names = names_of(record)
        if _is_annotation(names) and "annotatorkind" in fields_of(record):
            annotations.append((line, record))
        if "starttime" in names or not _is_annotation(names):  # A joined frame has both in one row.
            trace_id, span_id = _ids(record)
            traces[span_id] = trace_id
            yield from read_or_reject(line, _add_span, line, record, groups)

    def annotate(line: int, record: Record) -> Iterator[ReadItem]:
        trace_id, span_id = _ids(record)
        if not (trace_id := trace_id or traces.get(span_id)):
            yield ReadItem(line, note=_WITHOUT_SPANS)
        score = annotation(line, trace_id or span_id, fields_of(record))
        if score.name != "note":
            groups.scores.append(score)

    yield from each_record(annotate, annotations)
    yield from groups.finish_all(dataset)
    yield from results_of(groups.scores, dataset)


def _add_span(line: int, record: Record, groups: StepGroups) -> None:
    fields = fields_of(record)
    trace_id, span_id = _ids(record)
    if span_id is None:
        raise InputError("the span has no context.span_id")
    attributes = Fields(_flattened("", as_mapping(fields.get("attributes"))))
    for column, value in as_mapping(record).items():
        prefix, _, name = str(column).strip().lower().partition(".")
        if prefix == "attributes" and name:
            attributes.update(_flattened(name, value))
    if fields.text("spankind").upper() not in ("", "UNKNOWN"):
        attributes.setdefault("openinference.span.kind", fields["spankind"])
    status = fields | fields.part("status")
    failed = status.text("statuscode").upper() == "ERROR"
    events = map(fields_of, fields.items_in("events"))
    span = Span(
        id=span_id,
        parent=fields.id("parentid"),
        name=fields.text("name"),
        start=fields.time("starttime"),
        end=fields.time("endtime"),
        error=status.text("statusmessage", "description") or "Error" if failed else None,
        attributes=attributes,
        events=[(event.text("name"), Fields(as_mapping(event.get("attributes")))) for event in events],
    )
    groups.add(line, trace_id, step_of(span))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield dotted attributes, as OpenTelemetry writes them, from Phoenix's nested ones."""
    inner = value if name in _WHOLE or name.endswith(_WHOLE_ENDINGS) else structure(value)
    if name in _WHOLE or name.endswith(_WHOLE_ENDINGS) or not isinstance(inner, Mapping | list):
        if not is_blank(value):
            yield name, value
        return
    for key, item in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
        yield from _flattened(f"{name}.{key}" if name else str(key), item)


FORMAT = TraceFormat("Phoenix spans", _matches, _read, envelopes=("data", "spans"))
