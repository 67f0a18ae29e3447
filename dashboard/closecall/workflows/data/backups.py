"""Backing up, restoring, and exporting a whole project."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from closecall.model.base import Model, now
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


class Restored(Model):
    kept: Path | None  # Where the database that was there is now.
    connections: list[Connection]
    links: list[SavedLink]  # As they were. None repeats now.
    paused_classifiers: list[str]
    paused_alerts: list[int]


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
    return target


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
                    put_link(database, link.model_copy(update={"every": None}))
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
