"""The private route on which commands and the Python client reach the file that this server owns."""

from functools import lru_cache

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from closecall.model.errors import ClosecallError
from closecall.store.engine.cancelling import Cancellation
from closecall.store.engine.forwarding import ERROR_HEADER, STORAGE_ROUTE, answer, encoded

router = APIRouter(prefix=STORAGE_ROUTE, include_in_schema=False)


@lru_cache(maxsize=20_000)
def _cancellation(call: str) -> Cancellation:
    """Remembered, since a request to cancel may arrive before its call or after the call has ended."""
    return Cancellation()


@router.post("/{name}/{call}")
async def run_operation(name: str, call: str, request: Request) -> Response:
    try:
        async with request.form() as form:
            files = {key: part.file for key, part in form.items() if isinstance(part, UploadFile)}
            body = await run_in_threadpool(answer, request.app.state.store, name, files, _cancellation(call))
            return Response(body, media_type="application/json")
    except ClosecallError as error:
        kind, body = encoded(error)
        return Response(body, 400, {ERROR_HEADER: kind}, "application/json")
    except ClientDisconnect:  # Ctrl-C while the rows were being sent.
        return Response(status_code=400)


@router.delete("/{name}/{call}")
async def cancel_operation(call: str) -> bool:
    return await run_in_threadpool(_cancellation(call).cancel)
