"""OTLP as JSON: a collector's file, or the body of a request."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

from closecall.importers.tables.cells import EPOCH
from closecall.importers.traces.assembly import StepGroups
from closecall.importers.traces.found import (
    ReadItem,
    Record,
    Records,
    TraceFormat,
    each_record,
    read_or_reject,
)
from closecall.importers.traces.scores import results_of
from closecall.importers.traces.span_attributes import Span, step_of
from closecall.importers.traces.steps import Step
from closecall.importers.traces.values import (
    Fields,
    as_id,
    as_list,
    as_mapping,
    as_text,
    as_time,
    fields_of,
    names_of,
    structure,
)
from closecall.model.errors import InputError

_HEX_ID = re.compile(r"[0-9a-fA-F]{16}|[0-9a-fA-F]{32}")
_BASE64_ID = re.compile(r"[A-Za-z0-9+/_-]{11}=|[A-Za-z0-9+/_-]{22}==")


def spans_in(envelope: Record) -> Iterator[tuple[Any, Any]]:
    """Yield each span in an OTLP envelope, with its resource."""
    for batch in map(fields_of, fields_of(envelope).items_in("resourcespans", "batches")):
        for scope in batch.items_in("scopespans", "instrumentationlibraryspans"):
            for span in fields_of(scope).items_in("spans"):
                yield span, batch.get("resource")


def read_span(raw_span: Any, resource: Any) -> tuple[str, Step]:
    """Return the id of a span's trace, and the span as a step."""
    span = fields_of(raw_span)
    trace_id, span_id = _hex_id(span.get("traceid")), _hex_id(span.get("spanid"))
    if trace_id is None or span_id is None:
        raise InputError("a span needs both a traceId and a spanId")
    status = span.part("status")
    failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    events = map(fields_of, span.items_in("events"))
    return trace_id, step_of(
        Span(
            id=span_id,
            parent=_hex_id(span.get("parentspanid")),
            name=span.text("name"),
            start=_time(span.get("starttimeunixnano")),
            end=_time(span.get("endtimeunixnano")),
            error=status.text("message") or "Error" if failed else None,
            attributes=_attributes(fields_of(resource).get("attributes"))
            | _attributes(span.get("attributes")),
            events=[(event.text("name"), _attributes(event.get("attributes"))) for event in events],
        )
    )


def events_in(envelope: Record) -> Iterator[tuple[Any, Any]]:
    """Yield each GenAI log event with its resource, numbered in order. Other logs are passed over."""
    seen: Counter[str] = Counter()
    for batch in map(fields_of, fields_of(envelope).items_in("resourcelogs")):
        for scope in batch.items_in("scopelogs"):
            for record in map(fields_of, fields_of(scope).items_in("logrecords")):
                name = record.text("eventname") or _attributes(record.get("attributes")).text("event.name")
                if name.startswith("gen_ai."):
                    time = record.text("timeunixnano").lstrip("0") or record.text("observedtimeunixnano")
                    seen[moment := f"{record.text('spanid')} {time}"] += 1
                    yield (
                        record | {"eventname": name, "time": time, "number": seen[moment]},
                        batch.get("resource"),
                    )


def read_event(record: Fields, resource: Any) -> tuple[str, Step]:
    """Return the id of a log event's trace, and the event as a step whose id sorts in order of time."""
    trace_id, span_id = _hex_id(record.get("traceid")), _hex_id(record.get("spanid"))
    if trace_id is None:
        raise InputError("a log event needs the traceId of the call that it is about")
    name, body = record["eventname"], _unwrapped(record.get("body"))
    details = _attributes(record.get("attributes")) | as_mapping(body)
    digest = hashlib.sha256(ascii((name, details)).encode()).hexdigest()[:12]
    span = Span(
        id=f"{span_id}/{record['time']:0>20}/{record['number']:05}/{digest}",
        parent=span_id or trace_id,
        name=name,
        start=_time(record["time"]),
        end=None,
        error=None,
        attributes=_attributes(fields_of(resource).get("attributes")),
        events=[(name, details)],
    )
    return trace_id, step_of(span).but(event_of=span.parent)


def _hex_id(value: Any) -> str | None:
    """Return an id in hex, as the specification asks. Protobuf's own JSON writer gives base64."""
    text = as_id(value) or ""
    if _BASE64_ID.fullmatch(text):
        text = base64.urlsafe_b64decode(text).hex()
    if not text.strip("0"):
        return None
    return text.lower() if _HEX_ID.fullmatch(text) else text


def _time(nanoseconds: Any) -> datetime | None:
    if re.fullmatch(r"[1-9][0-9]{0,19}", str(nanoseconds)):  # A float would lose the microseconds.
        return EPOCH + timedelta(microseconds=int(nanoseconds) // 1000)
    return as_time(nanoseconds)


def _attributes(pairs: Any) -> Fields:
    if isinstance(pairs, Mapping):  # Some writers unwrap them.
        return Fields({str(key): value for key, value in pairs.items()})
    listed = (pair for pair in as_list(pairs) if isinstance(pair, Mapping))
    return Fields({as_text(pair.get("key")): _unwrapped(pair.get("value")) for pair in listed})


def _unwrapped(wrapped: Any) -> Any:
    if not isinstance(wrapped, Mapping):
        return wrapped
    for kind, value in fields_of(wrapped).items():
        if kind == "arrayvalue":
            return [_unwrapped(item) for item in fields_of(value).items_in("values")]
        if kind == "kvlistvalue":
            return _attributes(fields_of(value).get("values"))
        if kind == "intvalue" and re.fullmatch(r"-?[0-9]{1,20}", str(value)):
            return int(value)
        return "[file]" if kind == "bytesvalue" else value
    return None


def _matches(record: Record) -> bool:
    return bool(names_of(record) & {"resourcespans", "resourcelogs"}) or (
        "batches" in names_of(record) and any(spans_in(record))
    )


def _read(records: Records, dataset: str) -> Iterator[ReadItem]:
    groups = StepGroups()

    def add(line: int, read: Callable[[Any, Any], tuple[str, Step]], *parts: Any) -> None:
        groups.add(line, *read(*parts))

    def add_envelope(line: int, envelope: Record) -> Iterator[ReadItem]:
        if not isinstance(
            structure(fields_of(envelope).first("resourcespans", "batches", "resourcelogs")), list
        ):
            raise InputError("the record has no list of resourceSpans")
        for span, resource in spans_in(envelope):
            yield from read_or_reject(line, add, line, read_span, span, resource)
        for event, resource in events_in(envelope):
            yield from read_or_reject(line, add, line, read_event, event, resource)

    yield from each_record(add_envelope, records)
    yield from groups.finish_all(dataset)
    yield from results_of(groups.scores, dataset)


FORMAT = TraceFormat("OTLP JSON", _matches, _read)
