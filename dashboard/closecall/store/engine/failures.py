"""What DuckDB's failures mean for the person, and what to do about each."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from closecall.model.errors import DamagedError, Remedy, StorageError

STOPPING = "Closecall is stopping, and this step stored nothing. Try again once it is back."
ANOTHER_DATABASE = Remedy("To use another database", option="db", value="FILE")
_RESTORE = Remedy("To put a backup in its place once any server is stopped", "restore", "FILE")

# DuckDB gives neither a class of its own.
_DAMAGE = re.compile(r"Corrupt (database|WAL) file|Could not read enough bytes")
_NO_ROOM = re.compile(r"No space left|File too large|quota exceeded")


@contextmanager
def passing_ctrl_c(cursor: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Interrupt the query on Ctrl-C. Left to itself, DuckDB may finish it first and raise a RuntimeError."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = False

    def stop(*_: object) -> None:
        nonlocal pressed
        pressed = True
        cursor.interrupt()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    except Exception:
        if pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def is_stored_anyway(error: duckdb.FatalException) -> bool:
    """Whether the commit reached the log, and only the checkpoint after it failed."""
    return "COMMIT succeeded and is durable" in _summary(error)


def explain(error: duckdb.Error, path: Path) -> StorageError | None:
    """Return the error to show for a failed operation, or None for a fault in our own SQL."""
    if isinstance(error, duckdb.InterruptException):
        return StorageError(STOPPING)
    if isinstance(error, duckdb.OutOfMemoryException):
        return StorageError(
            "This step ran out of memory, and stored nothing. Try it on less data at a time, and check that "
            f"the disk has room beside {path}. ({_summary(error)})"
        )
    if "transaction is launched in read-only mode" in str(error):  # A read tried to write.
        return None
    is_of_the_file = type(error) is duckdb.Error or isinstance(
        error, duckdb.IOException | duckdb.FatalException | duckdb.TransactionException
    )
    if is_of_the_file and _DAMAGE.search(str(error)):
        return DamagedError(f"{path} is damaged, and this step stored nothing. ({_summary(error)})", _RESTORE)
    if is_of_the_file:
        return StorageError(
            f"Could not use {path}, and this step stored nothing. Check that the disk has room, "
            f"then try again. ({_summary(error)})"
        )
    return None


def explain_opening(error: Exception, path: Path) -> StorageError:
    failure = f"Could not open {path}, and it was left alone. ({_summary(error)})"
    if _NO_ROOM.search(str(error)):
        return StorageError(f"{failure} Check that the disk has room, then try again.")
    if isinstance(error, OSError) or "Permission denied" in str(error):
        return StorageError(f"{failure} Check that you may write there.", ANOTHER_DATABASE)
    return StorageError(
        f"{failure} It is damaged, or is not a Closecall database.", _RESTORE, ANOTHER_DATABASE
    )


def _summary(error: Exception) -> str:
    return str(error).partition("\n")[0]
