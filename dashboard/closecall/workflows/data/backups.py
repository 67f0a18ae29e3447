"""Backing up, restoring, and exporting a whole project."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from closecall.model.base import now
from closecall.model.errors import DamagedError, InputError, StorageError
from closecall.store.data.snapshots import PARQUET_FILES, read_everything, write_parquet, write_snapshot
from closecall.store.engine.database import LockedError, opened
from closecall.store.engine.scratch import log_of, replacing, scratch_database
from closecall.store.engine.sql import Store, reads
from closecall.workflows.data.writing import writing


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
    with writing(store, target) as draft, snapshot(store) as copy:
        shutil.move(copy, draft)
    return target


def restore(store: Store, backup: Path) -> Path | None:
    """Put a backup in the database's place. Returns where the database that was there is kept."""
    if not backup.is_file() or not backup.stat().st_size:
        raise InputError(f"There is no backup at {backup}.")
    if backup.resolve() == store.path:
        raise InputError("That is the database itself. Name a backup, or another database with --db.")
    store.path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_database(store.path) as (_, copy), replacing(store.path, copy):
        shutil.copyfile(backup, copy)
        try:
            with opened(copy) as database:
                read_everything(database)
        except DamagedError:
            raise InputError(
                f"{backup} is damaged, and nothing was changed. Restore another backup."
            ) from None
        except StorageError as error:
            raise InputError(str(error).replace(str(copy), str(backup))) from None
        return _move_aside(store.path)


def export_project(
    store: Store, folder: Path, progress: Callable[[int, int], None] | None = None
) -> list[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Name a new one.")
    files = [folder.resolve() / f"{name}.parquet" for name in PARQUET_FILES]
    with ExitStack() as stack:  # No file gets its name until all are whole.
        drafts = {file.stem: stack.enter_context(writing(store, file)) for file in files}
        with snapshot(store) as copy, opened(copy) as database:
            for done, (name, draft) in enumerate(drafts.items()):
                if progress:
                    progress(done, len(files))
                reads(write_parquet)(database, name, draft)
    return files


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
