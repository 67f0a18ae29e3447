"""Takes the database and a port, and serves until interrupted."""

import logging
import os
import secrets
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn
from streamlit import config

from closecall.model.errors import InputError, Remedy
from closecall.server.access import is_loopback
from closecall.server.app import create_app
from closecall.server.logs import start_logging
from closecall.store.engine.database import Database, LockedError, opened
from closecall.store.engine.location import read_address
from closecall.store.engine.project import attempts
from closecall.workflows.data.backups import Schedule

_log = logging.getLogger(__name__)
_DEFAULT_PORT = 8501
_GRACE_SECONDS = 2


def launch(
    path: Path,
    host: str,
    port: int | None,
    open_browser: bool,
    say: Callable[[str], None],
    json_logs: bool = False,
    backups: Schedule | None = None,
) -> None:
    # Uvicorn raises the signal again once it has stopped, and SIGTERM's default would leave the file open.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    start_logging(json_logs)
    os.umask(0o077)  # DuckDB makes its log afresh after each checkpoint.
    with ExitStack() as stack:
        database = _take_database(stack, path)
        listener = stack.enter_context(_listen(host, port))
        port = listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://[{reachable}]:{port}" if ":" in reachable else f"http://{reachable}:{port}"

        key = os.environ.get("CLOSECALL_API_KEY", "").strip() or None
        if key is None and not is_loopback(host):
            key = secrets.token_urlsafe(24)
            say(f"Access key: {key}\nIt lasts until the server stops. Set CLOSECALL_API_KEY to keep one.")
        app = create_app(path, key, lambda: url, backups)
        config.set_option("server.address", host)
        config.set_option("server.port", port)

        (_log.info if json_logs else say)(f"Closecall is at {url} (Ctrl-C stops it)\nDatabase: {path}")
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        settings = uvicorn.Config(
            app, log_config=None, log_level="warning", timeout_graceful_shutdown=2 * _GRACE_SECONDS
        )
        with suppress(KeyboardInterrupt):
            _Server(settings, database).run([listener])
    # The database is closed, so a thread that still waits for a model must not keep the process alive.
    last_resort = threading.Timer(_GRACE_SECONDS, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


class _Server(uvicorn.Server):
    def __init__(self, settings: uvicorn.Config, database: Database) -> None:
        super().__init__(settings)
        self._database = database

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Queries that outlast the grace are stopped while their requests can still be told so."""
        cut_off = threading.Timer(_GRACE_SECONDS, self._database.close)
        cut_off.start()
        try:
            await super().shutdown(sockets)
        finally:
            cut_off.cancel()


def _take_database(stack: ExitStack, path: Path) -> Database:
    """Waits for a command that holds the file, but not for another server."""
    for _ in attempts(path):
        try:
            return stack.enter_context(opened(path))
        except LockedError:
            if address := read_address(path):
                raise InputError(
                    f"Closecall is already serving {path} at {address.url}. Open that."
                ) from None
    raise AssertionError("attempts() never ends")


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    failure = None
    for candidate in (_DEFAULT_PORT, 0) if port is None else (port,):
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            failure = error
        else:
            # Without this, each small reply on a kept connection waits 40 ms.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(
        f"Cannot listen on {host}: {failure}.",
        Remedy("For another port", option="port", value="PORT"),
        Remedy("For another address", option="host", value="ADDRESS"),
    )
