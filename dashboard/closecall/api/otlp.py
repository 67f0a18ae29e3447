"""OTLP over HTTP: the routes that an OpenTelemetry exporter posts its spans and log events to."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, repeat
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from closecall.actions.registry import Caller, Permission
from closecall.api import requests
from closecall.api.errors import (
    DOCUMENTED,
    DOCUMENTED_STATUS,
    JSON,
    LOGS_ROUTE,
    PROTOBUF,
    TRACES_ROUTE,
    media_type_of,
)
from closecall.api.requests import CurrentCaller
from closecall.model.limits import MAX_OTLP_VALUES, MAX_REQUEST_BYTES
from closecall.model.traces import DEFAULT_DATASET
from closecall.store.engine.sql import Store

router = APIRouter()

_TOO_LARGE = (
    f"The request is over {MAX_REQUEST_BYTES // 2**20} MiB, unpacked. Send fewer spans in each batch."
)
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[,\[{]', re.DOTALL)
_FIXED_SIZES = {1: 8, 5: 4}  # By protobuf wire type.


def _documented(field: str) -> dict[str, Any]:
    content = {
        JSON: {"schema": {"type": "object", "properties": {field: {"type": "array", "items": {}}}}},
        PROTOBUF: {"schema": {"type": "string", "format": "binary"}},
    }
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {200: {"content": {PROTOBUF: {}}}}
        | dict.fromkeys([*DOCUMENTED, 415], DOCUMENTED_STATUS),
    }


Dataset = Annotated[str, Header(alias="X-Closecall-Dataset", max_length=200)]


@router.post(TRACES_ROUTE, **_documented("resourceSpans"))
async def export_spans(
    request: Request, caller: CurrentCaller, dataset: Dataset = DEFAULT_DATASET
) -> Response:
    """Takes an OTLP export request. Spans may come late, in any order, and more than once."""
    return await _export(request, caller, dataset, is_logs=False)


@router.post(LOGS_ROUTE, **_documented("resourceLogs"))
async def export_logs(
    request: Request, caller: CurrentCaller, dataset: Dataset = DEFAULT_DATASET
) -> Response:
    """Takes the messages and evaluations that GenAI instrumentations send as log events. Other logs are dropped."""
    return await _export(request, caller, dataset, is_logs=True)


async def _export(request: Request, caller: Caller, dataset: str, is_logs: bool) -> Response:
    caller.require(Permission.SEND)
    media_type = media_type_of(request.scope)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if media_type not in (JSON, PROTOBUF):
        raise HTTPException(415, f"Send {PROTOBUF} or {JSON}.")
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, "Send the body as it is, or compressed with gzip or deflate.")
    body = await request.body()
    name = dataset.strip() or DEFAULT_DATASET
    return await run_in_threadpool(_receive, caller.store, body, media_type, encoding, name, is_logs)


def _receive(
    store: Store, body: bytes, media_type: str, encoding: str, dataset: str, is_logs: bool
) -> Response:
    from closecall.workflows.data.spans import receive_spans  # Loads every trace format, which is slow.

    receipt = receive_spans(store, _decoded(_unpacked(body, encoding), media_type, is_logs), dataset, is_logs)
    partial: dict[str, Any] = {
        "rejected_log_records" if is_logs else "rejected_spans": receipt.rejected,
        "error_message": receipt.reason,
    }
    kind: Any = ExportLogsServiceResponse if is_logs else ExportTraceServiceResponse
    reply = kind(partial_success=partial) if receipt.rejected else kind()
    if media_type == JSON:
        return JSONResponse(MessageToDict(reply))
    return Response(reply.SerializeToString(), media_type=PROTOBUF)


def _unpacked(body: bytes, encoding: str) -> bytes:
    try:
        if encoding == "gzip":
            with gzip.open(io.BytesIO(body)) as stream:
                unpacked = stream.read(MAX_REQUEST_BYTES + 1)
        elif encoding == "deflate":
            inflater = zlib.decompressobj()
            unpacked = inflater.decompress(body, MAX_REQUEST_BYTES + 1)
            if not inflater.eof and len(unpacked) <= MAX_REQUEST_BYTES:
                raise EOFError
        else:
            return body
    except (OSError, EOFError, zlib.error):
        raise HTTPException(
            400, f"The body is not {encoding}, or is cut short. Check Content-Encoding."
        ) from None
    if len(unpacked) > MAX_REQUEST_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    return unpacked


def _decoded(body: bytes, media_type: str, is_logs: bool) -> dict[str, Any]:
    # Two bytes can take 200 to build, so a large body's values are counted first.
    if len(body) > MAX_OTLP_VALUES:
        schema = (LogsData if is_logs else TracesData).DESCRIPTOR
        values = _json_values(body) if media_type == JSON else _protobuf_values(body, schema)
        if next(islice(values, MAX_OTLP_VALUES, None), None):
            raise HTTPException(
                413, f"The request has over {MAX_OTLP_VALUES:,} values. Send fewer spans in each batch."
            )
    try:
        if media_type == PROTOBUF:
            return MessageToDict(
                (ExportLogsServiceRequest if is_logs else ExportTraceServiceRequest).FromString(body)
            )
        request = requests.decoded(body)
    except (DecodeError, ValueError):
        raise HTTPException(400, f"The body is not valid {media_type}. Check Content-Type.") from None
    # An empty request is valid, but one with only other fields was meant for another route.
    name = "Logs" if is_logs else "Spans"
    if request != {} and not (
        isinstance(request, dict)
        and isinstance(request.get(f"resource{name}", request.get(f"resource_{name.lower()}")), list)
    ):
        raise HTTPException(
            400, f"The body must be an OTLP export request: an object with a list of resource{name}."
        )
    return dict(request)


def _json_values(body: bytes) -> Iterator[bool]:
    """Yield once for each value of the request itself."""
    after_text = False
    for token in _JSON_TOKEN.finditer(body):
        is_text = body[token.start()] == ord('"')
        if token.end() - token.start() > MAX_OTLP_VALUES:
            yield from _values_in_text(token[0])
        if not is_text or after_text:  # A key and its text are two strings, and count for about one.
            yield True
        after_text = is_text


def _protobuf_values(body: bytes, schema: Any) -> Iterator[bool]:
    """Yield once for each field, by stepping over text. A body that is not protobuf is left to the parser."""
    at, inside = 0, [(len(body), schema)]

    def varint() -> int:
        nonlocal at
        number = 0
        for shift in range(0, 70, 7):
            number, at = number | (body[at] & 0x7F) << shift, at + 1
            if body[at - 1] < 0x80:
                break
        return number

    with suppress(IndexError):
        while at < len(body):
            while at >= inside[-1][0]:
                inside.pop()
            yield True
            number, wire_type = divmod(varint(), 8)
            size = varint() if wire_type in (0, 2) else _FIXED_SIZES.get(wire_type, 0)
            field = inside[-1][1].fields_by_number.get(number) if wire_type == 2 and number < 2**29 else None
            if field and field.message_type:
                inside.append((at + size, field.message_type))
            elif wire_type:
                yield from _values_in_text(body[at : at + size]) if size > MAX_OTLP_VALUES else ()
                at += size


def _values_in_text(text: bytes) -> Iterator[bool]:
    """An attribute's text may be JSON, which is parsed by itself. So it counts only if it alone is too much."""
    count = len(text) - len(text.translate(None, b",[{"))
    return repeat(True, count if count > MAX_OTLP_VALUES else 0)
