"""Every failure is `{"error": {"type", "message"}}` with a fitting status."""

from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from closecall.model.errors import ClosecallError, ConflictError, InputError, NotFoundError, StorageError

# The most specific comes first.
_STATUSES: list[tuple[type[ClosecallError], int]] = [
    (NotFoundError, 404),
    (ConflictError, 409),
    (InputError, 422),
    (StorageError, 503),
    (ClosecallError, 424),
]
_TYPES = {413: "too_large", 422: "invalid_input", 424: "provider_failed", 503: "storage_failed"}


class Problem(BaseModel):
    type: str
    message: str


class ErrorReply(BaseModel):
    error: Problem


_MEANINGS = {
    400: "The body cannot be decoded",
    401: "The access key is missing or wrong",
    403: "The request came from another machine or site",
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


def error_reply(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    problem = Problem(type=_TYPES.get(status, HTTPStatus(status).name.lower()), message=_encodable(message))
    return JSONResponse(ErrorReply(error=problem).model_dump(), status, headers)


def _encodable(message: str) -> str:
    return message.encode(errors="replace").decode()


def handle_errors(api: FastAPI) -> None:
    @api.exception_handler(ClosecallError)
    def ours(_: Request, error: ClosecallError) -> JSONResponse:
        return error_reply(next(code for kind, code in _STATUSES if isinstance(error, kind)), str(error))

    @api.exception_handler(RequestValidationError)
    def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's own reply echoes the input, which might hold a credential.
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
            for fault in error.errors()[:20]
        )
        return error_reply(422, "\n".join(faults))

    @api.exception_handler(HTTPException)
    def refused(_: Request, error: HTTPException) -> JSONResponse:
        return error_reply(error.status_code, error.detail, dict(error.headers or {}))
