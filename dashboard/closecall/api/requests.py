"""What every request goes through: the size limit, JSON decoding, and who is calling."""

import json
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Annotated, Any, get_origin

from fastapi import Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from closecall.actions.registry import Caller, Permission, caller_as
from closecall.api.errors import over_http
from closecall.model.limits import MAX_NESTING, MAX_REQUEST_BYTES
from closecall.model.users import Identity
from closecall.model.values import without_half_characters
from closecall.store.engine.forwarding import STORAGE_ROUTE


async def _caller(request: Request) -> Caller:
    state = request.app.state
    # The server's guard has said who it is. Without one in front, the API is its owner's.
    identity = request.scope.get("identity") or Identity()
    return caller_as(
        identity, state.store, wording=partial(over_http, request=request), kept_open=state.kept_open
    )


CurrentCaller = Annotated[Caller, Depends(_caller)]


def needs(permission: Permission) -> Callable[[Caller], Coroutine[Any, Any, None]]:
    """Return a dependency that refuses a caller before their request's fields are looked at."""

    async def check(caller: CurrentCaller) -> None:
        caller.require(permission)

    return check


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
    """The `route_class` of every router that takes JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_ours(request: Request) -> Response:
            return await handle(_Request(request.scope, request.receive))

        return handle_ours


async def refuse_ignored_fields(request: Request) -> None:
    """Refuse what FastAPI would drop in silence. A `dry_run` in the wrong place must not become a real run."""
    route: APIRoute = request.scope["route"]
    shapes: list[Any] = [parameter.field_info.annotation for parameter in route.dependant.query_params]
    known = {field.alias or name: field for shape in shapes for name, field in shape.model_fields.items()}
    for name in request.query_params:
        if name not in known:
            place = "put it in the body" if route.body_field else "check its spelling or remove it"
            raise HTTPException(422, f"{name}: not a known field of the query; {place}")
        if (
            len(set(request.query_params.getlist(name))) > 1
            and get_origin(known[name].annotation) is not list
        ):
            raise HTTPException(422, f"{name}: it was given more than once, and takes one value")
    if not route.body_field and (await request.body()).strip() not in (b"", b"{}", b"null"):
        raise HTTPException(422, "This route takes no body. Put any option in the query.")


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
