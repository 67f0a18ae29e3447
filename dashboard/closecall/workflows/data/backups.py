"""Backing up, restoring, and exporting a whole project."""

import glob
import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from closecall.model.base import Model, UtcTime, now
from closecall.model.connections import Connection
from closecall.model.errors import DamagedError, InputError, StorageError
from closecall.model.links import SavedLink
from closecall.store.data.snapshots import PARQUET_FILES, read_everything, write_parquet, write_snapshot
from closecall.store.engine.database import LockedError, opened
from closecall.store.engine.failures import ANOTHER_DATABASE
from closecall.store.engine.scratch import log_of, replacing, scratch_database
from closecall.store.engine.sql import Store, reads
from closecall.store.links import put_link, stored_links
from closecall.store.monitoring.alerts import list_alerts, set_alert_paused
from closecall.store.runs.connections import stored_connections
from closecall.store.runs.deployments import list_deployments, set_paused
from closecall.workflows.classifiers.functions import forget_functions
from closecall.workflows.data.writing import writing

_log = logging.getLogger(__name__)


class Restored(Model):
    kept: Path | None  # Where the database that was there is now.
    connections: list[Connection]
    links: list[SavedLink]  # As they were. None repeats now.
    paused_classifiers: list[str]
    paused_alerts: list[int]


class Copy(Model):
    """A backup or an export that was made of this database."""

    path: Path | None  # None for a download.
    made_at: UtcTime

    def __str__(self) -> str:
        return str(self.path or f"the download of {self.made_at:%Y-%m-%d %H:%M} UTC")


@dataclass(frozen=True)
class Schedule:
    folder: Path
    every: timedelta
    keep: int


def _list_of_copies(store: Store) -> Path:
    return store.path.with_name(f"{store.path.name}.copies")  # Outside the database, so a restore keeps it.


def record_copy(store: Store, path: Path | None) -> None:
    """Remember a copy, so that an erasure can name it. A full disk here must not fail a backup to another."""
    with suppress(OSError):
        _list_of_copies(store).touch(0o600)
        with _list_of_copies(store).open("a", encoding="utf-8") as file:
            file.write(Copy(path=path and path.resolve(), made_at=now()).model_dump_json() + "\n")


def copies_since(store: Store, moment: datetime) -> list[Copy]:
    """Return the downloads made since then, and the copies that are still where they were written."""
    file, latest = _list_of_copies(store), {}
    for line in file.read_bytes().splitlines() if file.exists() else []:
        with suppress(ValueError):  # A crash cut it short.
            copy = Copy.model_validate_json(line)
            latest[str(copy)] = copy
    return [one for one in latest.values() if one.made_at >= moment and (not one.path or one.path.exists())]


@contextmanager
def snapshot(store: Store) -> Iterator[Path]:
    """Yield a consistent copy of the database, whether or not a server is running, and remove it afterwards."""
    with scratch_database(store.path) as (name, path):
        write_snapshot(store, name)
        yield path


def back_up(store: Store, target: Path | None = None) -> Path:
    """Write a backup, and return its path. Keys and webhook URLs are not in the database, so it has none."""
    if not store.path.exists():
        raise InputError(f"There is no database at {store.path} to back up.", ANOTHER_DATABASE)
    if target is None or target.is_dir():
        target = (target or Path()) / f"{store.path.stem}-backup-{now():%Y%m%d-%H%M%S}.duckdb"
    if target.exists():
        raise InputError(f"{target} exists. Name a new file, so that no backup is overwritten.")
    with writing(store, target) as draft, snapshot(store) as copy:
        copy.chmod(0o600)
        shutil.move(copy, draft)
    record_copy(store, target)
    return target


def back_up_if_due(store: Store, schedule: Schedule) -> None:
    """Write a backup if the last scheduled one is old enough, and then remove all but the last few."""
    start = f"{store.path.stem}-scheduled-"
    pattern = f"{glob.escape(start)}{'[0-9]' * 8}-{'[0-9]' * 6}.duckdb"
    made = sorted(schedule.folder.glob(pattern))
    if made and time.time() - made[-1].stat().st_mtime < schedule.every.total_seconds():
        return
    made.append(back_up(store, schedule.folder / f"{start}{now():%Y%m%d-%H%M%S}.duckdb"))
    _log.info("Backed up to %s.", made[-1])
    for old in made[: -schedule.keep]:
        old.unlink()


def restore(store: Store, backup: Path) -> Restored:
    """Put a backup in the database's place, with all that would call out by itself paused.

    Whoever made it chose its connections: their URLs, and which variables are sent there as keys.
    """
    if not backup.is_file() or not backup.stat().st_size:
        raise InputError(f"There is no backup at {backup}.")
    if backup.resolve() == store.path:
        raise InputError("That is the database itself. Name a backup.", ANOTHER_DATABASE)
    store.path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_database(store.path) as (_, copy), replacing(store.path, copy):
        shutil.copyfile(backup, copy)
        try:
            with opened(copy) as database:
                read_everything(database)
                connections = stored_connections(database)
                live = [deployment.classifier for deployment in list_deployments(database)]
                alerts = [alert.id for alert in list_alerts(database)]
                links = stored_links(database)
                for link in links:
                    put_link(database, link.but(every=None))
                for key in live:
                    set_paused(database, key, True)
                for alert in alerts:
                    set_alert_paused(database, alert, True)
        except DamagedError:
            raise InputError(
                f"{backup} is damaged, and nothing was changed. Restore another backup."
            ) from None
        except StorageError as error:
            raise InputError(error.message.replace(str(copy), str(backup))) from None
        if log_of(copy).exists():  # The pauses did not reach the file.
            raise StorageError(f"Could not finish writing in {copy.parent}. Check that the disk has room.")
        kept = _move_aside(store.path)
        forget_functions(store)
    for holder in filter(None, (backup, kept)):
        record_copy(store, holder)
    return Restored(
        kept=kept, connections=connections, links=links, paused_classifiers=live, paused_alerts=alerts
    )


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
    record_copy(store, folder)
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
