"""Stopping an operation from another thread, and learning whether that came too late."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

from closecall.model.errors import StorageError


class Cancellation:
    def __init__(self) -> None:
        self._deciding = threading.Lock()
        self._cancelled = self._stored = False
        self._cursor: duckdb.DuckDBPyConnection | None = None

    def cancel(self) -> bool:
        """Stop the operation, and return whether it stores nothing. It may have yet to start."""
        with self._deciding:
            self._cancelled = True
        while cursor := self._cursor:  # Again and again, since it stops only the query that is running.
            with suppress(duckdb.ConnectionException):  # It has just finished.
                cursor.interrupt()
            time.sleep(0.02)
        return not self._stored

    @contextmanager
    def running_on(self, cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
        self._cursor = cursor
        try:
            yield
        finally:
            self._cursor = None

    @contextmanager
    def committing(self) -> Iterator[None]:
        with self._deciding:
            if self._cancelled:
                raise StorageError("This step was cancelled, and stored nothing.")
            yield
            self._stored = True
