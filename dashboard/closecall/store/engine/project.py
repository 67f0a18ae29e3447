"""The store that commands and the Python client use: the file when it is free, else its server."""

import logging
import random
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


class ProjectStore:
    """Holds the file only while an operation runs, so that an idle notebook locks nobody out."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._forwarder: Forwarder | None = None

    def execute(self, operation: Operation[Any, R], arguments: Mapping[str, Any]) -> R:
        for _ in attempts(self.path):
            with ExitStack() as stack:
                if database := self._open(stack):
                    return database.execute(operation, arguments)
            if forwarder := self._find_server():
                with suppress(ConnectionRefusedError):
                    return forwarder.execute(operation, arguments)
        raise AssertionError("attempts() never ends")

    @contextmanager
    def hold(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._open(stack)
            yield

    def _open(self, stack: ExitStack) -> Database | None:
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
    """Paces tries at a file that another command holds, and says so if that takes a while."""
    speak_at = time.monotonic() + _QUIET_WAIT_SECONDS
    while True:
        yield
        if time.monotonic() > speak_at:
            _log.warning("Waiting for another program to finish with %s. Ctrl-C stops waiting.", path)
            speak_at = float("inf")
        time.sleep(random.uniform(0.02, 0.1))
