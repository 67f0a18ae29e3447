"""Every failure but OTLP's is `{"error": {"type", "message", "remedies"}}` with a fitting status."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import Scope

from closecall.actions.registry import actions_for
from closecall.model.errors import (
    ClosecallError,
    ConflictError,
    ForbiddenError,
    InputError,
    NotFoundError,
    Remedy,
    StorageError,
    TooLargeError,
    on_command_line,
)

TRACES_ROUTE, LOGS_ROUTE = "/v1/traces", "/v1/logs"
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


# The most specific comes first.
_STATUSES: list[tuple[type[ClosecallError], int]] = [
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (ConflictError, 409),
    (TooLargeError, 413),
    (InputError, 422),
    (StorageError, 503),
    (ClosecallError, 424),
]
_TYPES = {413: "too_large", 422: "invalid_input", 424: "provider_failed", 503: "storage_failed"}
_FIELDS = {"map": "mapping"}
_BATCHES = "POST /api/traces, /api/results or /api/labels"


class Problem(BaseModel):
    type: str
    message: str
    remedies: list[Remedy]


class ErrorReply(BaseModel):
    error: Problem


_MEANINGS = {
    400: "The body cannot be decoded",
    401: "The access key is missing or wrong",
    403: "The caller may not do this, or the request came from another machine or site",
    404: "There is no such thing",
    409: "It contradicts what is stored",
    413: "It is past a size limit",
    422: "A field or row is wrong",
    424: "The model's provider refused",
    503: "The database could not be used",
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"model": ErrorReply, "description": meaning} for status, meaning in _MEANINGS.items()
}


def error_reply(
    scope: Scope,
    status: int,
    message: str,
    headers: dict[str, str] | None = None,
    remedies: Sequence[Remedy] = (),
) -> Response:
    if scope["path"] in (TRACES_ROUTE, LOGS_ROUTE):
        return status_reply(scope, status, message, headers)
    kind = _TYPES.get(status, HTTPStatus(status).name.lower())
    reply = ErrorReply(error=Problem(type=kind, message=message, remedies=list(remedies)))
    # A message may quote half a character from the request.
    body = json.dumps(reply.model_dump(), ensure_ascii=False).encode(errors="replace")
    return Response(body, status, headers, "application/json")


def over_http(remedy: Remedy, request: Request) -> str:
    if remedy.option == "month_first":
        remedy = replace(remedy, option="day_first", value="false")
    field = _FIELDS.get(remedy.option or "", remedy.option)
    routes = (one.route for one in actions_for(remedy) if one.route and remedy.option not in one.local)
    if route := _BATCHES if remedy.command == "import" else next(routes, None):
        return f"use {re.sub(r':path|[?].*', '', route)}" + (f" with `{field}`" if field else "")
    if remedy.command or field not in _fields_of(request.scope["route"]):
        return on_command_line(remedy)
    name, is_pair, column = (remedy.value or "").partition("=")
    value = json.dumps({name: column}) if is_pair else remedy.value
    return f"set `{field}`" + (f" to {value}" if value else "")


def _fields_of(route: APIRoute) -> set[str]:
    parameters = route.dependant.query_params + route.dependant.body_params
    hints = [parameter.field_info.annotation for parameter in parameters]
    shapes = [shape for hint in hints for shape in (hint, *get_args(hint))]
    return {one.name for one in parameters}.union(*(getattr(shape, "model_fields", ()) for shape in shapes))


def handle_errors(api: FastAPI) -> None:
    @api.exception_handler(ClosecallError)
    def ours(request: Request, error: ClosecallError) -> Response:
        status = next(code for kind, code in _STATUSES if isinstance(error, kind))
        message = error.told(lambda remedy: over_http(remedy, request))
        return error_reply(request.scope, status, message, remedies=error.remedies)

    @api.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's own reply echoes the input, which might hold a credential.
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()[:20]
        )
        return error_reply(request.scope, 422, "\n".join(faults))

    @api.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return error_reply(request.scope, error.status_code, error.detail, dict(error.headers or {}))
