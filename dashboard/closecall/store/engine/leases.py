"""Tells a living run or server from a dead one. The system frees a file lock the moment that its process dies."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from closecall.model.errors import StorageError


class Lease:
    """A file lock that shows its owner is alive. It is held until `release`, which any thread may call.

    Leases on one `subject` take turns. Taking one raises `TimeoutError` after `wait` seconds.
    """

    def __init__(self, database: Path, subject: str | None = None, wait: float = -1) -> None:
        self.name = (uuid.uuid4() if subject is None else uuid.uuid5(uuid.NAMESPACE_OID, subject)).hex
        self._path = _path(database, self.name)
        self._lock = FileLock(self._path, thread_local=False)
        try:
            self._lock.acquire(wait)
        except Timeout:
            raise
        except OSError as error:
            raise StorageError(f"Could not write in {database.parent}: {error.strerror}.") from None

    def release(self) -> None:
        # The file goes first where the system allows it, so that the next holder's file is never the one removed.
        with suppress(OSError):
            self._path.unlink()
        self._lock.release()
        if os.name == "nt":
            with suppress(OSError):
                self._path.unlink()


def is_held(database: Path, name: str) -> bool:
    path = _path(database, name)
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            pass
    except (Timeout, PermissionError):
        return True
    path.unlink(missing_ok=True)
    return False


def _path(database: Path, name: str) -> Path:
    return database.with_name(f"{database.name}.lease-{uuid.UUID(name).hex}")
