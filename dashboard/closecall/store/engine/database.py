"""The open database file. One process owns it at a time, and its threads share one `Database`."""

import os
import random
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from closecall.model.errors import StorageError
from closecall.store.engine.cache import QueryCache
from closecall.store.engine.cancelling import Cancellation
from closecall.store.engine.failures import (
    ANOTHER_DATABASE,
    STOPPING,
    explain,
    explain_opening,
    is_stored_anyway,
    passing_ctrl_c,
)
from closecall.store.engine.location import remove_stale_address
from closecall.store.engine.scratch import log_of, remove_leftovers, scratch_database, snapshot_path
from closecall.store.engine.sql import Operation, Sql

_FOLDER = Path(__file__).parents[1] / "migrations"


@cache
def _migrations() -> dict[int, str]:
    """Return each format's script: the files that start with its number, in name order."""
    files = groupby(sorted(_FOLDER.glob("*.sql")), lambda file: int(file.name[:3]))
    return {number: "\n".join(file.read_text("utf-8") for file in group) for number, group in files}


def applied_migrations(connection: duckdb.DuckDBPyConnection, path: Path) -> set[int]:
    """Return the formats applied so far. Refuse a database that another program or a newer release wrote."""
    tables = {row[0] for row in connection.execute("SHOW TABLES").fetchall()}
    if not tables:
        return set()
    if "closecall_migrations" not in tables:
        raise StorageError(f"{path} is not a Closecall database, and was left alone.", ANOTHER_DATABASE)
    applied = {row[0] for row in connection.execute("SELECT number FROM closecall_migrations").fetchall()}
    if applied - _migrations().keys():
        raise StorageError(
            f"{path} was written by a newer Closecall (format {max(applied)}; this release reads up to "
            f"{max(_migrations())}), and was left alone. Upgrade Closecall to open it."
        )
    return applied


def migrate(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Apply all pending migrations in one transaction, so that a crash leaves the old format whole."""
    pending = sorted(_migrations().keys() - applied_migrations(connection, path))
    if not pending:
        return
    connection.begin()
    connection.execute(
        "CREATE TABLE IF NOT EXISTS closecall_migrations (number INTEGER NOT NULL, applied_at TIMESTAMP)"
    )
    for number in pending:
        connection.execute(_migrations()[number])
        connection.execute(f"INSERT INTO closecall_migrations VALUES ({number}, now())")
    connection.commit()


R = TypeVar("R")

# A newer DuckDB would otherwise write files that a colleague's older one cannot open.
STORAGE_VERSION = "v2.0.0"

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,  # It would download them.
    "autoload_known_extensions": False,  # A view in someone else's backup must not reach the network.
    "storage_compatibility_version": STORAGE_VERSION,
    "python_enable_replacements": False,  # A table name must never find a Python variable.
    "memory_limit": "1GB",  # Larger work spills to disk.
}

_OF_ONE_STEP = (duckdb.InterruptException, duckdb.OutOfMemoryException)  # These say nothing of the file.
_LEAST_FREE_BYTES = 16 * 2**20
_FAILURE_LASTS_SECONDS = 60

_open: dict[Path, "Database"] = {}
_opening = threading.Lock()
_recognised: set[Path] = set()


class LockedError(Exception):
    """Another process has the file open."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.users = 0
        self.is_served = False  # A server keeps its cache, where a command's goes when it lets the file go.
        self._cache = QueryCache()
        self._connection = _connect(path)
        # Appends take turns among themselves, so that they commit in the order of their ids.
        self._turns = {"writes": threading.Lock(), "appends": threading.Lock()}
        self._cursors: set[duckdb.DuckDBPyConnection] = set()
        self._admission = threading.Lock()
        self._in_doubt = False
        self._closing = False
        self._write_failed_at: float | None = None

    def execute(
        self,
        operation: Operation[Any, R],
        arguments: Mapping[str, Any],
        cancellation: Cancellation | None = None,
    ) -> R:
        cancellation = cancellation or Cancellation()
        if operation.access == "rewrites":
            with self._turns["writes"], self._turns["appends"]:
                copied: R = self.execute(Operation(operation.body, "reads"), arguments, cancellation)
                with cancellation.committing():
                    self._replace_file(snapshot_path(self.path, arguments["name"]))
                return copied
        turn = self._turns.get(operation.access, nullcontext())
        try:
            with turn, self._cursor() as cursor, cancellation.running_on(cursor):
                sql = Sql(cursor, self.path, self._cache, operation.access, self.is_served)
                cursor.execute("BEGIN TRANSACTION READ ONLY" if operation.access == "reads" else "BEGIN")
                result = sql.execute(operation, arguments)
                if not sql.discarded:
                    try:
                        with cancellation.committing():
                            self._commit(cursor)
                    finally:
                        self._cache.count_writes(sql.written)
                    if operation.access != "reads":
                        _make_private(log_of(self.path))
                    if sql.written:
                        self._write_failed_at = None
                return result
        except duckdb.Error as error:
            self._in_doubt = True
            if explained := explain(error, self.path):
                if operation.access != "reads" and not isinstance(error, _OF_ONE_STEP):
                    self._write_failed_at = time.monotonic()
                raise explained from error
            raise

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def fault(self) -> str | None:
        """Say what keeps the file from being read or written, if anything. Anyone may be told: it names no path."""
        try:
            with self._cursor() as cursor:
                cursor.execute("FROM closecall_migrations").fetchall()
            if not self.path.exists():
                return "The database file is gone."
            if shutil.disk_usage(self.path.parent).free < _LEAST_FREE_BYTES:
                return "The database's disk is full."
        except (StorageError, duckdb.Error, OSError):
            self._in_doubt = True
            return "The database cannot be read."
        # It lapses, since a server that is reported as failing may be sent no write that could clear it.
        if self._write_failed_at and time.monotonic() - self._write_failed_at < _FAILURE_LASTS_SECONDS:
            return "The last write to the database failed."
        return None

    def close(self) -> None:
        """Close the file. Operations that are running fail now, and store nothing."""
        self._closing = True
        with self._admission:
            self._disconnect()

    def _commit(self, cursor: duckdb.DuckDBPyConnection) -> None:
        try:
            cursor.commit()
        except duckdb.FatalException as error:
            if not is_stored_anyway(error):
                raise
            self._in_doubt = True

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._admission:
            if self._in_doubt:
                self._recover()
            if self._closing:
                raise StorageError(STOPPING)
            # Threads that share a cursor silently get each other's results.
            cursor = self._connection.cursor()
            self._cursors.add(cursor)
        try:
            with cursor, passing_ctrl_c(cursor):
                yield cursor
        finally:
            self._cursors.discard(cursor)

    def _recover(self) -> None:
        """Reopen the file if DuckDB refuses every query, as it does after a checkpoint fails on a full disk."""
        try:
            self._connection.execute("SELECT 1").fetchall()
        except duckdb.Error:
            self._disconnect()
            while not self._closing:
                try:
                    self._connection = _connect(self.path)
                    self._cache = QueryCache()  # Another process may have had the file meanwhile.
                    break
                except LockedError:  # A command took the file in between.
                    time.sleep(0.05)
        self._in_doubt = False

    def _replace_file(self, copy: Path) -> None:
        """Put a copy in the file's place, once running reads have ended."""
        with self._admission:
            while self._cursors and not self._closing:
                time.sleep(0.02)
            self._in_doubt = True
            try:
                self._connection.execute("CHECKPOINT")  # A log that was left would be replayed into the copy.
                shutil.copymode(self.path, copy)
                # Both files are locked at the moment of the change, so no other process opens the wrong one.
                with copy.open("r+b") as written:
                    os.fsync(written.fileno())
                with duckdb.connect(copy, read_only=True, config=_CONFIG):
                    copy.replace(self.path)
                    self._disconnect()
            except (duckdb.Error, OSError) as error:
                raise StorageError(f"Could not replace {self.path}. ({error})") from error
            self._recover()

    def _disconnect(self) -> None:
        while self._cursors:
            for cursor in self._cursors.copy():
                with suppress(duckdb.ConnectionException):  # It has just finished.
                    cursor.interrupt()
            time.sleep(0.02)
        self._connection.close()


@contextmanager
def opened(path: Path) -> Iterator[Database]:
    """Yield this process's handle on the file, which closes when its last user leaves."""
    with _opening:
        if path not in _open:
            _open[path] = Database(path)
        database = _open[path]
        database.users += 1
    try:
        yield database
    finally:
        with _opening:
            database.users -= 1
            if not database.users:
                _open.pop(path).close()


def _connect(path: Path) -> duckdb.DuckDBPyConnection:
    try:
        _prepare(path)
        connection = duckdb.connect(path, config=_CONFIG)
        try:
            with passing_ctrl_c(connection):
                remove_stale_address(path)
                remove_leftovers(path)
                connection.execute("SET GLOBAL TimeZone = 'UTC'")
                _make_private(path)
                migrate(connection, path)
                _make_private(log_of(path))
        except BaseException:
            connection.close()
            raise
    except (duckdb.Error, OSError) as error:
        # The second wording is Windows'.
        if "Could not set lock" in str(error) or "already open in" in str(error):
            raise LockedError from error
        raise explain_opening(error, path) from error
    return connection


def _make_private(path: Path) -> None:
    """Leave a file readable by its owner alone. DuckDB makes its files as the umask allows."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def _prepare(path: Path) -> None:
    """Create the file, or check it read-only, since opening another program's file for writing can change it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_file() and not path.stat().st_size:
        # Left by `touch` or `mktemp`, unless another process is replacing it this instant.
        time.sleep(random.uniform(0, 0.2))
        with suppress(FileNotFoundError):
            if not path.stat().st_size:
                path.unlink()
    if not path.exists():
        _create(path)
    elif path not in _recognised:
        with duckdb.connect(path, read_only=True, config=_CONFIG) as connection:
            applied_migrations(connection, path)
        _recognised.add(path)


def _create(path: Path) -> None:
    """Create an empty database under another name first, since a half-written one would pass for damaged."""
    if log_of(path).exists():
        return  # The log of a deleted database, which DuckDB drops only when it makes the file itself.
    with scratch_database(path) as (_, draft):
        duckdb.connect(draft, config=_CONFIG).close()
        # If another process was first, its file stays. On a disk without links, DuckDB makes it in place.
        with suppress(OSError):
            path.hardlink_to(draft)
