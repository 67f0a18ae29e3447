"""The private route on which commands and the Python client reach the file that this server owns."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from closecall.api.dependencies import CurrentStore
from closecall.model import errors
from closecall.store.engine.forwarding import STORAGE_ROUTE, answer

router = APIRouter(include_in_schema=False)


@router.post(STORAGE_ROUTE + "/{name}")
async def run_operation(name: str, request: Request, store: CurrentStore) -> Response:
    async with request.form() as form:
        files = {key: part.file for key, part in form.items() if isinstance(part, UploadFile)}
        try:
            return Response(
                await run_in_threadpool(answer, store, name, files), media_type="application/json"
            )
        except errors.ClosecallError as error:
            kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
            return Response(str(error), 400, {"X-Closecall-Error": kind.__name__}, "text/plain")
