"""What every request goes through: the size limit, JSON decoding, and who is calling."""

import json
from collections.abc import Callable, Coroutine
from functools import cached_property, partial
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from closecall.actions.registry import Caller
from closecall.api.errors import over_http
from closecall.model.limits import MAX_NESTING, MAX_REQUEST_BYTES
from closecall.model.values import without_half_characters
from closecall.store.engine.forwarding import STORAGE_ROUTE


async def _caller(request: Request) -> Caller:
    state = request.app.state
    return Caller(state.store, wording=partial(over_http, request=request), kept_open=state.kept_open)


CurrentCaller = Annotated[Caller, Depends(_caller)]


def decoded(body: bytes) -> Any:
    """Read JSON as files are read: half a character is mended, and a fault is named."""
    try:
        return json.loads(without_half_characters(body.decode(json.detect_encoding(body))))
    except UnicodeError:
        raise HTTPException(400, "The body is not valid text. Send it as UTF-8.") from None
    except RecursionError:
        raise HTTPException(400, f"The JSON is nested over {MAX_NESTING} levels deep.") from None


class _Request(Request):
    async def json(self) -> Any:
        return decoded(await self.body())


class JsonRoute(APIRoute):
    """The `route_class` of every router that takes JSON. It also refuses a query field that is given twice."""

    @cached_property
    def _lists(self) -> set[str]:
        shapes = [parameter.field_info.annotation for parameter in self.dependant.query_params]
        fields = [pair for shape in shapes for pair in getattr(shape, "model_fields", {}).items()]
        return {name for name, field in fields if "list[" in str(field.annotation)}

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_ours(request: Request) -> Response:
            for name in request.query_params:
                if len(set(request.query_params.getlist(name))) > 1 and name not in self._lists:
                    raise HTTPException(422, f"{name}: it was given more than once, and takes one value")
            return await handle(_Request(request.scope, request.receive))

        return handle_ours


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
