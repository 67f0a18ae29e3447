"""The private route on which commands and the Python client reach the file that this server owns."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from closecall.api.dependencies import CurrentStore
from closecall.model.errors import ClosecallError
from closecall.store.engine.forwarding import ERROR_HEADER, STORAGE_ROUTE, answer, encoded

router = APIRouter(include_in_schema=False)


@router.post(STORAGE_ROUTE + "/{name}")
async def run_operation(name: str, request: Request, store: CurrentStore) -> Response:
    async with request.form() as form:
        files = {key: part.file for key, part in form.items() if isinstance(part, UploadFile)}
        try:
            return Response(
                await run_in_threadpool(answer, store, name, files), media_type="application/json"
            )
        except ClosecallError as error:
            kind, body = encoded(error)
            return Response(body, 400, {ERROR_HEADER: kind}, "application/json")
