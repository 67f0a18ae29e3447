"""OTLP over HTTP: the route that an OpenTelemetry exporter posts its spans to."""

import gzip
import io
import zlib
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from closecall.api import bodies
from closecall.api.dependencies import CurrentStore
from closecall.api.errors import ErrorReply
from closecall.model.limits import MAX_OTLP_VALUES, MAX_REQUEST_BYTES
from closecall.model.traces import DEFAULT_DATASET
from closecall.store.engine.sql import Store

router = APIRouter()

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_TOO_LARGE = (
    f"The request is over {MAX_REQUEST_BYTES // 2**20} MiB, unpacked. Send fewer spans in each batch."
)
# Two bytes can take 200 to build, so values are counted first, by the bytes that can start one: JSON's
# marks, which an attribute's text may hold too, and the tags of OTLP's repeated fields.
_VALUE_STARTS = {_JSON: b",[{", _PROTOBUF: b",[{\x00\x0a\x12\x1a\x22\x4a\x5a\x6a"}
_BODIES = {
    _JSON: {"schema": {"type": "object", "properties": {"resourceSpans": {"type": "array", "items": {}}}}},
    _PROTOBUF: {"schema": {"type": "string", "format": "binary"}},
}


@router.post(
    "/v1/traces",
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
    responses={200: {"content": {_PROTOBUF: {}}}, 415: {"model": ErrorReply}},
)
async def export_spans(
    request: Request,
    store: CurrentStore,
    dataset: Annotated[str, Header(alias="X-Closecall-Dataset", max_length=200)] = DEFAULT_DATASET,
) -> Response:
    """Takes an OTLP export request. Spans may come late, in any order, and more than once."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if media_type not in _BODIES:
        raise HTTPException(415, f"Send {_PROTOBUF} or {_JSON}.")
    if encoding not in ("", "identity", "gzip"):
        raise HTTPException(415, "Send the body as it is, or compressed with gzip.")
    body = await request.body()
    name = dataset.strip() or DEFAULT_DATASET
    return await run_in_threadpool(_receive, store, body, media_type, encoding == "gzip", name)


def _receive(store: Store, body: bytes, media_type: str, is_packed: bool, dataset: str) -> Response:
    from closecall.workflows.data.spans import receive_spans  # Loads every trace format, which is slow.

    receipt = receive_spans(store, _decoded(_unpacked(body) if is_packed else body, media_type), dataset)
    reply = ExportTraceServiceResponse()
    if receipt.rejected:
        reply.partial_success.rejected_spans = receipt.rejected
        reply.partial_success.error_message = receipt.reason or ""
    if media_type == _JSON:
        return JSONResponse(MessageToDict(reply))
    return Response(reply.SerializeToString(), media_type=_PROTOBUF)


def _unpacked(body: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(body)) as stream:
            unpacked = stream.read(MAX_REQUEST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise HTTPException(400, "The body is not gzip, or is cut short. Check Content-Encoding.") from None
    if len(unpacked) > MAX_REQUEST_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    return unpacked


def _decoded(body: bytes, media_type: str) -> dict[str, Any]:
    if len(body) - len(body.translate(None, _VALUE_STARTS[media_type])) > MAX_OTLP_VALUES:
        raise HTTPException(
            413, f"The request has over {MAX_OTLP_VALUES:,} values. Send fewer spans in each batch."
        )
    try:
        if media_type == _PROTOBUF:
            return MessageToDict(ExportTraceServiceRequest.FromString(body))
        request = bodies.decoded(body)
    except (DecodeError, ValueError):
        raise HTTPException(400, f"The body is not valid {media_type}. Check Content-Type.") from None
    # An empty request is valid, but one with only other fields was meant for another route.
    if request != {} and not (
        isinstance(request, dict)
        and isinstance(request.get("resourceSpans", request.get("resource_spans")), list)
    ):
        raise HTTPException(
            400, "The body must be an OTLP export request: an object with a list of resourceSpans."
        )
    return dict(request)
