"""Backing up, restoring, and exporting a whole project."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from closecall.model.base import now
from closecall.model.errors import DamagedError, InputError, StorageError
from closecall.store.data.snapshots import PARQUET_FILES, read_everything, write_parquet, write_snapshot
from closecall.store.engine.database import LockedError, opened
from closecall.store.engine.scratch import log_of, scratch_database
from closecall.store.engine.sql import Store, reads


@contextmanager
def snapshot(store: Store) -> Iterator[Path]:
    """A consistent copy, whether or not a server is running. It is removed afterwards."""
    with scratch_database(store.path) as (name, path):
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
        _flush(partial)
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
    with scratch_database(store.path) as (_, copy):
        shutil.copyfile(backup, copy)
        _flush(copy)
        try:
            with opened(copy) as database:
                read_everything(database)
        except DamagedError:
            raise InputError(
                f"{backup} is damaged, and nothing was changed. Restore another backup."
            ) from None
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
    drafts = [
        file.with_suffix(".partial") for file in files
    ]  # Half an export must not look like a whole one.
    try:
        with snapshot(store) as copy, opened(copy) as database:
            for done, draft in enumerate(drafts):
                if progress:
                    progress(done, len(files))
                reads(write_parquet)(database, draft.stem, draft)
        for draft, file in zip(drafts, files, strict=True):
            draft.replace(file)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
    return files


def _flush(file: Path) -> None:
    """A copy must be on the disk before it takes a name that says it is whole."""
    with file.open("r+b") as written:
        os.fsync(written.fileno())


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
    if log_of(database).exists():
        log_of(database).rename(log_of(kept))
    return kept if kept.exists() else None
