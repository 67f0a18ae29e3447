"""The ASGI application: the dashboard, with the API and the access rules in front of it."""

import asyncio
import secrets
import tomllib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.datastructures import URL, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import config

from closecall import bundled, ui
from closecall.api.app import create_api
from closecall.api.errors import error_reply
from closecall.model.limits import MAX_UPLOAD_BYTES
from closecall.server.access import API_PREFIXES, AccessGuard
from closecall.server.jobs import running_jobs
from closecall.store.engine.database import opened
from closecall.store.engine.failures import STOPPING
from closecall.store.engine.location import announced
from closecall.ui.shared import session

# Should an image link in a trace ever be rendered, the browser still fetches nothing.
_CONTENT_POLICY = "img-src 'self' data: blob:; frame-ancestors 'self'"


def create_app(path: Path, key: str | None, url: Callable[[], str]) -> st.App:
    """`url` says where other processes on this machine can reach the server once it listens."""
    api = create_api()
    token = secrets.token_urlsafe(32)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        with opened(path) as database, running_jobs(database):
            api.state.store = database
            session.attach(database)
            with announced(path, url(), token):
                yield

    app = st.App(
        Path(ui.__file__).with_name("entry") / "script.py",
        lifespan=lifespan,
        middleware=[Middleware(AccessGuard, key, token, path), Middleware(_Routing, api)],
    )
    for name, value in _flatten(tomllib.loads(bundled.THEME.read_text("utf-8"))):
        config.set_option(name, value)
    config.set_option("server.maxUploadSize", MAX_UPLOAD_BYTES // 2**20)
    return app


class _Routing:
    """Sends the API's paths to it, and all others to the dashboard."""

    def __init__(self, app: ASGIApp, api: ASGIApp) -> None:
        self.app = app
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", _CONTENT_POLICY)
            await send(message)

        if scope["type"] == "http" and scope["path"].startswith(API_PREFIXES):
            try:
                await self._api(scope, receive, send)
            except asyncio.CancelledError:  # It outlasted the grace that a stopping server gives.
                await error_reply(scope, 503, STOPPING)(scope, receive, send)
        elif scope["type"] == "http" and scope["path"] == "/overview":  # Streamlit has it only at the root.
            await RedirectResponse(URL(scope=scope).replace(scheme="", netloc="", path="/"))(
                scope, receive, send
            )
        else:
            await self.app(scope, receive, send_with_policy)


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
