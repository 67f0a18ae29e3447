"""Tells a living run or server from a dead one. The system frees a file lock the moment that its process dies."""

import uuid
from pathlib import Path

from filelock import FileLock, Timeout

from closecall.model.errors import StorageError


class Lease:
    """A file lock that shows its owner is alive. It is held until `release`, which any thread may call."""

    def __init__(self, database: Path) -> None:
        self.name = uuid.uuid4().hex
        self._path = _path(database, self.name)
        self._lock = FileLock(self._path, thread_local=False)
        try:
            self._lock.acquire()
        except OSError as error:
            raise StorageError(f"Could not write in {database.parent}: {error.strerror}.") from None

    def release(self) -> None:
        self._lock.release()
        self._path.unlink(missing_ok=True)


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
