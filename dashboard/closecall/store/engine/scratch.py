"""Temporary files, and clearing away those that a crash left. A living owner holds a lock on each."""

import errno
import glob
import os
import re
import shutil
import tempfile
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock

from closecall.model.errors import StorageError
from closecall.store.engine.leases import Lease, is_held

_PREFIX = "closecall-scratch-"
_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ScratchFolder:
    """A folder in the system's place for temporary files.

    Its lock lies beside it, made before it and removed after it, so a crash at any moment leaves
    a free lock by which the next process finds what to clear.
    """

    def __init__(self) -> None:
        with explaining_no_room():
            parent = Path(tempfile.gettempdir())
            _remove_abandoned_folders(parent)
            self.path = parent / f"{_PREFIX}{uuid.uuid4().hex}"
            self.cleanup = weakref.finalize(self, _remove, self.path, _take_lock(self.path, blocking=True))
            self.path.mkdir(mode=0o700)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.cleanup()


class WriteBehind:
    """Writes on another thread, one step behind its caller. A failure is raised by the next call."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[object] | None = None

    def start(self, write: Callable[[], object]) -> None:
        self.wait()
        self._pending = self._thread.submit(write)

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()


def _take_lock(folder: Path, *, blocking: bool) -> BaseFileLock:
    lock = FileLock(folder.with_suffix(_LOCK), mode=0o600, thread_local=False, blocking=blocking)
    lock.acquire()
    return lock


def _remove(folder: Path, lock: BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        Path(lock.lock_file).unlink()  # While it is held, so that nobody takes a lock that then vanishes.
    lock.release()


@cache  # Once in a process is enough.
def _remove_abandoned_folders(parent: Path) -> None:
    for lock in parent.glob(f"{_PREFIX}*{_LOCK}"):
        folder = lock.with_suffix("")
        with suppress(OSError):  # A living owner's lock gives a Timeout, which is an OSError.
            _remove(folder, _take_lock(folder, blocking=False))


@contextmanager
def explaining_no_room() -> Iterator[None]:
    """Turn a full disk into a clear error, for work that writes temporary files before it stores anything."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise StorageError(
            f"There is no room for temporary files in {tempfile.gettempdir()}, and nothing was stored. "
            "Free some disk space, or name another folder in TMPDIR."
        ) from None


def snapshot_path(database: Path, name: uuid.UUID) -> Path:
    return database.with_name(f"{database.name}.snapshot-{name.hex}")


def log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")


@contextmanager
def scratch_database(beside: Path) -> Iterator[tuple[uuid.UUID, Path]]:
    """Yield a name and a path for another database on the same disk, and remove it afterwards."""
    lease = Lease(beside)
    name = uuid.UUID(lease.name)
    path = snapshot_path(beside, name)
    try:
        yield name, path
    finally:
        for file in (path, log_of(path)):
            file.unlink(missing_ok=True)
        lease.release()


@cache
def remove_leftovers(database: Path) -> None:
    """Delete the files that a crash left beside the database. Call it before any query has spilled to disk."""
    spilled = database.with_name(f"{database.name}.tmp")
    with suppress(OSError):
        for file in spilled.glob("duckdb_temp_*"):
            file.unlink()
        spilled.rmdir()
    for file in database.parent.glob(f"{glob.escape(database.name)}.*-*"):
        found = re.fullmatch(
            r"\.(snapshot|lease)-([0-9a-f]{32})(\.wal)?", file.name.removeprefix(database.name)
        )
        with suppress(OSError):
            # A lease that is brand new may be about to be taken.
            is_old = found and (found[1] == "snapshot" or file.stat().st_mtime < time.time() - 60)
            if found and is_old and not is_held(database, found[2]):
                file.unlink()


@contextmanager
def replacing(path: Path, draft: Path) -> Iterator[Path]:
    """Yield a draft to write, then flush it to the disk and move it into the path's place."""
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_private(path: Path, text: str) -> None:
    """Replace a file whole, readable by its owner only. Callers take turns."""
    # A fixed name, so that the next write clears up after a crash.
    with replacing(path, path.with_name(f"{path.name}.new")) as draft:
        draft.unlink(missing_ok=True)
        draft.touch(0o600, exist_ok=False)
        draft.write_text(text, "utf-8")
