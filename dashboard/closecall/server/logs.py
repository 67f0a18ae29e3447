"""The server's log on stderr. No line holds a trace's text or a key, so it can be shipped anywhere."""

import json
import logging
import sys
import time
import traceback
from datetime import UTC, datetime

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import logger as streamlit_logging

from closecall.api.metrics import Metrics
from closecall.store.engine.forwarding import STORAGE_ROUTE

_log = logging.getLogger(__name__)


def start_logging(as_json: bool) -> None:
    """Send our log, and the warnings of the libraries that serve it, through one formatter."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json))
    for name, level in {"closecall": logging.INFO, "uvicorn": logging.WARNING}.items():
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)

    def adopt(logger: logging.Logger) -> None:
        logger.handlers = [handler]

    # Streamlit calls this for each logger that it ever makes, to give it a handler of its own.
    streamlit_logging.setup_formatter = adopt
    streamlit_logging.update_formatter()


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = f"{datetime.fromtimestamp(record.created, UTC):%Y-%m-%dT%H:%M:%SZ}"
        line = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage().strip()}
        fault = _without_message(record.exc_info[1]) if record.exc_info and record.exc_info[1] else None
        if not self._as_json:
            return " ".join(line.values()) + (f"\n{fault}" if fault else "")
        fields = getattr(record, "fields", {}) | ({"traceback": fault} if fault else {})
        return json.dumps(line | {"source": record.name} | fields)


def _without_message(error: BaseException) -> str:
    """Return an error's traceback and class. Its message is left out, since it may quote a trace."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{type(error).__module__}.{type(error).__name__}"


class RequestLog:
    """Times each API request, and logs the requests that fail. It names the route, never the address asked for."""

    def __init__(self, app: ASGIApp, metrics: Metrics, api_prefixes: tuple[str, ...]) -> None:
        self.app, self._metrics, self._api_prefixes = app, metrics, api_prefixes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith(STORAGE_ROUTE):
            return await self.app(scope, receive, send)
        began, status = time.monotonic(), 500

        async def noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        is_api, method = scope["path"].startswith(self._api_prefixes), scope["method"]
        try:
            await self.app(scope, receive, noting_status)
        finally:
            seconds = time.monotonic() - began
            route = getattr(scope.get("route"), "path", "(API)") if is_api else "(page)"
            if is_api:
                self._metrics.latency.labels(route, f"{status // 100}xx").observe(seconds)
            # A browser's GET of the sign-in form, or of a missing icon, is no failure.
            if status >= (400 if is_api or method != "GET" else 500):
                client = (scope.get("client") or ["unknown"])[0]
                fields = {"method": method, "route": route, "status": status, "client": client}
                _log.warning(
                    "%s %s answered %s to %s.",
                    *fields.values(),
                    extra={"fields": fields | {"seconds": round(seconds, 3)}},
                )
