"""The ASGI application: the dashboard, with the API and the access rules in front of it."""

import asyncio
import importlib
import logging
import os
import secrets
import threading
import tomllib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st
from anyio import to_thread
from starlette.datastructures import URL, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import config

from closecall import bundled, ui
from closecall.api.app import create_api
from closecall.api.errors import error_reply
from closecall.model.decide import MOST_WAITING
from closecall.model.errors import StorageError
from closecall.model.limits import MAX_UPLOAD_BYTES
from closecall.server.access import API_PREFIXES, AccessGuard, identify
from closecall.server.logs import RequestLog
from closecall.server.oidc import oidc_app
from closecall.store.engine.database import opened
from closecall.store.engine.failures import STOPPING
from closecall.store.engine.location import announced
from closecall.store.engine.sql import Store
from closecall.ui.shared import session
from closecall.workflows.data.backups import Schedule
from closecall.workflows.users import Gatekeeper

_log = logging.getLogger(__name__)

# Module, function and seconds between calls, or None for one call.
# They are imported in their threads, so that they do not delay start-up.
_JOBS = [
    ("closecall.workflows.floors.in_force", "update_floors", 2),
    ("closecall.workflows.runs.live", "classify_new_traces", 2),
    ("closecall.workflows.monitoring.alerts", "check_alerts", 10),
    ("closecall.workflows.links.pulling", "pull_due_links", 10),
    ("closecall.workflows.samples.watch", "start_due_periods", 30),
    ("closecall.server.warming", "warm_cache", None),
]


@contextmanager
def running_jobs(store: Store, backups: Schedule | None = None) -> Iterator[None]:
    stopping = threading.Event()
    backing_up = ("closecall.workflows.data.backups", "back_up_if_due", 5, backups)
    for job in [*_JOBS, backing_up] if backups else _JOBS:
        threading.Thread(target=_repeat, args=(store, stopping, *job), name=str(job[1]), daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _repeat(
    store: Store, stopping: threading.Event, module: str, function: str, seconds: float | None, *more: Any
) -> None:
    last_failure = None
    while not stopping.wait(seconds or 1):
        try:
            getattr(importlib.import_module(module), function)(store, *more)
            if last_failure is not None:
                _log.info("%s works again.", function)
            last_failure = None
        except Exception as error:
            if not stopping.is_set() and str(error) != last_failure:
                # Any other error's message may quote a trace.
                is_of_files = isinstance(error, StorageError | OSError)
                cause = error if is_of_files else type(error).__name__
                _log.warning("%s failed: %s", function, cause, exc_info=not is_of_files)
            last_failure = str(error)
        if seconds is None:
            return


# Should an image link in a trace ever be rendered, the browser still fetches nothing.
_CONTENT_POLICY = "img-src 'self' data: blob:; frame-ancestors 'self'"


def create_app(
    path: Path, key: str | None, url: Callable[[], str], backups: Schedule | None = None
) -> st.App:
    """`url` says where other processes on this machine can reach the server once it listens."""
    api = create_api()
    token, gatekeeper, oidc = secrets.token_urlsafe(32), Gatekeeper(path, key), None
    if issuer := os.environ.get("CLOSECALL_OIDC_ISSUER", "").strip():
        oidc = oidc_app(gatekeeper, issuer)

    @asynccontextmanager
    async def lifespan(_: st.App) -> AsyncIterator[None]:
        with opened(path) as database, running_jobs(database, backups):
            # Calls that wait for a model must leave every other thread to pages and routes.
            to_thread.current_default_thread_limiter().total_tokens += MOST_WAITING
            api.state.store, database.is_served = database, True
            session.attach(database, partial(identify, gatekeeper), is_shared=key is not None)
            with announced(path, url(), token):
                yield

    app = st.App(
        Path(ui.__file__).with_name("entry") / "script.py",
        lifespan=lifespan,
        middleware=[
            Middleware(RequestLog, api.state.metrics, API_PREFIXES),
            Middleware(AccessGuard, gatekeeper, token, oidc),
            Middleware(_Routing, api),
        ],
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
