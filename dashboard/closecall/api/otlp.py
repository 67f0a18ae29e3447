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

from closecall.actions.registry import Permission
from closecall.api import requests
from closecall.api.errors import DOCUMENTED, DOCUMENTED_STATUS, JSON, OTLP_ROUTE, PROTOBUF, media_type_of
from closecall.api.requests import CurrentCaller
from closecall.model.limits import MAX_OTLP_VALUES, MAX_REQUEST_BYTES
from closecall.model.traces import DEFAULT_DATASET
from closecall.store.engine.sql import Store

router = APIRouter()

_TOO_LARGE = (
    f"The request is over {MAX_REQUEST_BYTES // 2**20} MiB, unpacked. Send fewer spans in each batch."
)
# Two bytes can take 200 to build, so values are counted first, by the bytes that can start one: JSON's
# marks, which an attribute's text may hold too, and the tags of OTLP's repeated fields.
_VALUE_STARTS = {JSON: b",[{", PROTOBUF: b",[{\x00\x0a\x12\x1a\x22\x4a\x5a\x6a"}
_BODIES = {
    JSON: {"schema": {"type": "object", "properties": {"resourceSpans": {"type": "array", "items": {}}}}},
    PROTOBUF: {"schema": {"type": "string", "format": "binary"}},
}


@router.post(
    OTLP_ROUTE,
    openapi_extra={"requestBody": {"required": True, "content": _BODIES}},
    responses={200: {"content": {PROTOBUF: {}}}} | dict.fromkeys([*DOCUMENTED, 415], DOCUMENTED_STATUS),
)
async def export_spans(
    request: Request,
    caller: CurrentCaller,
    dataset: Annotated[str, Header(alias="X-Closecall-Dataset", max_length=200)] = DEFAULT_DATASET,
) -> Response:
    """Takes an OTLP export request. Spans may come late, in any order, and more than once."""
    caller.require(Permission.SEND)
    media_type = media_type_of(request.scope)
    encoding = request.headers.get("content-encoding", "").strip().lower()
    if media_type not in _BODIES:
        raise HTTPException(415, f"Send {PROTOBUF} or {JSON}.")
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise HTTPException(415, "Send the body as it is, or compressed with gzip or deflate.")
    body = await request.body()
    name = dataset.strip() or DEFAULT_DATASET
    return await run_in_threadpool(_receive, caller.store, body, media_type, encoding, name)


def _receive(store: Store, body: bytes, media_type: str, encoding: str, dataset: str) -> Response:
    from closecall.workflows.data.spans import receive_spans  # Loads every trace format, which is slow.

    receipt = receive_spans(store, _decoded(_unpacked(body, encoding), media_type), dataset)
    reply = ExportTraceServiceResponse()
    if receipt.rejected:
        reply.partial_success.rejected_spans = receipt.rejected
        reply.partial_success.error_message = receipt.reason or ""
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


def _decoded(body: bytes, media_type: str) -> dict[str, Any]:
    if len(body) - len(body.translate(None, _VALUE_STARTS[media_type])) > MAX_OTLP_VALUES:
        raise HTTPException(
            413, f"The request has over {MAX_OTLP_VALUES:,} values. Send fewer spans in each batch."
        )
    try:
        if media_type == PROTOBUF:
            return MessageToDict(ExportTraceServiceRequest.FromString(body))
        request = requests.decoded(body)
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
