"""Refuses a request body past the limit, without reading the rest of it."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from closecall.model.limits import MAX_REQUEST_BYTES
from closecall.store.engine.forwarding import STORAGE_ROUTE


class SizeLimit:
    """Starlette's own limit answers in plain text, and our errors are typed."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        declared = Headers(scope=scope).get("content-length", "")
        received = 0

        async def limited() -> Message:
            nonlocal received
            if max(received, int(declared or 0)) <= MAX_REQUEST_BYTES:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= MAX_REQUEST_BYTES:
                    return message
            raise HTTPException(
                413, f"The request is over {MAX_REQUEST_BYTES // 2**20} MiB. Send smaller batches."
            )

        await self.app(scope, receive if scope["path"].startswith(STORAGE_ROUTE) else limited, send)
