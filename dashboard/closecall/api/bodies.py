"""Reads JSON bodies as files are read: half a character is mended, and a fault is named."""

import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from closecall.model.limits import MAX_NESTING
from closecall.model.values import without_half_characters


def decoded(body: bytes) -> Any:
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
