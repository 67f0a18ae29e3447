"""An error as OTLP asks for it: a `Status`, in the content type of the request."""

import json

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Scope

OTLP_ROUTE = "/v1/traces"
PROTOBUF, JSON = "application/x-protobuf", "application/json"

_CODES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 413: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}
_SHAPE = {"type": "object", "properties": {"code": {"type": "integer"}, "message": {"type": "string"}}}
DOCUMENTED_STATUS = {"content": {JSON: {"schema": _SHAPE | {"required": ["message"]}}, PROTOBUF: {}}}


def media_type_of(scope: Scope) -> str:
    return Headers(scope=scope).get("content-type", "").partition(";")[0].strip().lower()


def status_reply(scope: Scope, status: int, message: str, headers: dict[str, str] | None) -> Response:
    from google.rpc import code_pb2, status_pb2

    code = code_pb2.Code.Value(_CODES.get(status, "INVALID_ARGUMENT"))
    text = message.encode(errors="replace").decode()
    if media_type_of(scope) == PROTOBUF:
        return Response(
            status_pb2.Status(code=code, message=text).SerializeToString(), status, headers, PROTOBUF
        )
    return Response(json.dumps({"code": code, "message": text}), status, headers, JSON)
