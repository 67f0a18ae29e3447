"""The store that commands and the Python client use: the file when it is free, else its server."""

import logging
import random
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from closecall.store.engine.database import Database, LockedError, opened
from closecall.store.engine.location import read_address
from closecall.store.engine.sql import Operation

if TYPE_CHECKING:
    from closecall.store.engine.forwarding import Forwarder

R = TypeVar("R")

_log = logging.getLogger(__name__)
_QUIET_WAIT_SECONDS = 5
_LINGER_SECONDS = 2


class ProjectStore:
    """A store that holds the file only while an operation runs, so that an idle notebook locks nobody out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forwarder: Forwarder | None = None
        self._lingering: threading.Thread | None = None
        self._linger_until = 0.0

    def execute(self, operation: Operation[Any, R], arguments: Mapping[str, Any]) -> R:
        for _ in attempts(self.path):
            with ExitStack() as stack:
                if database := self._open(stack):
                    return database.execute(operation, arguments)
            if forwarder := self._find_server():
                with suppress(ConnectionRefusedError):
                    return forwarder.execute(operation, arguments)
            self._forwarder = None
        raise AssertionError("attempts() never ends")

    @contextmanager
    def hold(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._open(stack)
            yield

    def linger(self) -> None:
        """Keep the file open a moment, for calls in quick succession. Another program gets it on asking."""
        self._linger_until = time.monotonic() + _LINGER_SECONDS
        if (
            (self._lingering and self._lingering.is_alive())
            or read_address(self.path)
            or _is_wanted(self.path)
        ):
            return
        stack = ExitStack()
        if self._open(stack):
            self._lingering = threading.Thread(target=self._let_go, args=(stack,), name="closecall-linger")
            self._lingering.start()

    def release(self) -> None:
        self._linger_until = 0
        if self._lingering:
            self._lingering.join()

    def _let_go(self, held: ExitStack) -> None:
        with held:
            while time.monotonic() < self._linger_until and threading.main_thread().is_alive():
                if _is_wanted(self.path):
                    return
                time.sleep(0.02)

    def _open(self, stack: ExitStack) -> Database | None:
        if self._forwarder and self._forwarder.address == read_address(self.path):
            return None  # That server still has it, and finding the file locked takes longer than a step.
        try:
            return stack.enter_context(opened(self.path))
        except LockedError:
            return None

    def _find_server(self) -> "Forwarder | None":
        address = read_address(self.path)
        if address is None:
            return None
        if self._forwarder is None or self._forwarder.address != address:
            from closecall.store.engine.forwarding import Forwarder  # Loads httpx and pyarrow.

            self._forwarder = Forwarder(address)
        return self._forwarder


def attempts(path: Path) -> Iterator[None]:
    """Yield once for each try at a file that another command holds, and say so if the wait is long."""
    speak_at = time.monotonic() + _QUIET_WAIT_SECONDS
    yield
    try:
        while True:
            with suppress(OSError):
                _wanted_file(path).touch()
            if time.monotonic() > speak_at:
                _log.warning("Waiting for another program to finish with %s. Ctrl-C stops waiting.", path)
                speak_at = float("inf")
            time.sleep(random.uniform(0.02, 0.1))
            yield
    finally:
        with suppress(OSError):
            _wanted_file(path).unlink()


def _wanted_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.wanted")


def _is_wanted(path: Path) -> bool:
    """Whether another program is waiting for the file. An old request was left by one that was killed."""
    try:
        return time.time() - _wanted_file(path).stat().st_mtime < _LINGER_SECONDS
    except OSError:
        return False
