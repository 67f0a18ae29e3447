"""Backing up, restoring, and exporting a whole project."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from closecall.model.base import now
from closecall.model.errors import InputError, StorageError
from closecall.store.database import LockedError, opened
from closecall.store.snapshots import PARQUET_FILES, snapshot_path, write_parquet, write_snapshot
from closecall.store.sql import Store, reads


@contextmanager
def snapshot(store: Store) -> Iterator[Path]:
    """A consistent copy, whether or not a server is running. It is removed afterwards."""
    with _scratch_file(store) as (name, path):
        write_snapshot(store, name)
        yield path


def back_up(store: Store, target: Path | None = None) -> Path:
    """Keys and webhook URLs are not in the database, so they are not in a backup."""
    if not store.path.exists():
        raise InputError(f"There is no database at {store.path} to back up. Name one with --db.")
    if target is None or target.is_dir():
        target = (target or Path()) / f"{store.path.stem}-backup-{now():%Y%m%d-%H%M%S}.duckdb"
    if target.exists():
        raise InputError(f"{target} exists. Name a new file, so that no backup is overwritten.")
    target.parent.mkdir(parents=True, exist_ok=True)
    # On another disk a move is a copy, and a half-copied file must not look like a backup.
    partial = target.with_name(f"{target.name}.partial")
    try:
        with snapshot(store) as copy:
            shutil.move(copy, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    return target


def restore(store: Store, backup: Path) -> Path | None:
    """Put a backup in the database's place. Returns where the database that was there is kept."""
    if not backup.is_file() or not backup.stat().st_size:
        raise InputError(f"There is no backup at {backup}.")
    if backup.resolve() == store.path:
        raise InputError("That is the database itself. Name a backup, or another database with --db.")
    store.path.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_file(store) as (_, copy):
        shutil.copyfile(backup, copy)
        try:
            with opened(copy):
                pass
        except StorageError as error:
            raise InputError(str(error).replace(str(copy), str(backup))) from None
        kept = _move_aside(store.path)
        copy.replace(store.path)
    return kept


def export_project(
    store: Store, folder: Path, progress: Callable[[int, int], None] | None = None
) -> list[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder.resolve() / f"{name}.parquet" for name in PARQUET_FILES]
    with snapshot(store) as copy, opened(copy) as database:
        for done, file in enumerate(files):
            if progress:
                progress(done, len(files))
            reads(write_parquet)(database, file.stem, file)
    return files


@contextmanager
def _scratch_file(store: Store) -> Iterator[tuple[uuid.UUID, Path]]:
    name = uuid.uuid4()
    path = snapshot_path(store, name)
    try:
        yield name, path
    finally:
        for file in (path, _log_of(path)):
            file.unlink(missing_ok=True)


def _log_of(database: Path) -> Path:
    return database.with_name(f"{database.name}.wal")


def _move_aside(database: Path) -> Path | None:
    kept = database.with_name(f"{database.name}.before-restore-{now():%Y%m%d-%H%M%S-%f}")
    if database.exists():
        try:
            # A damaged file is the usual reason to restore.
            with suppress(StorageError), opened(database) as current:
                if current.users > 1:
                    raise LockedError
        except LockedError:
            raise InputError(f"{database} is in use. Stop the server, then restore.") from None
        database.rename(kept)
    # A log that was left behind would be replayed into the restored file.
    if _log_of(database).exists():
        _log_of(database).rename(_log_of(kept))
    return kept if kept.exists() else None
