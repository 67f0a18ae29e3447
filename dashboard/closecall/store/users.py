"""The roster of users, in a private file beside the database, and the list of what they have done.

The roster is kept out of the database so that restoring a backup brings back no removed user, key or cookie.
"""

import secrets
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from closecall.model.errors import StorageError
from closecall.model.users import Activity, Roster
from closecall.store.engine.scratch import write_private
from closecall.store.engine.sql import Sql, appends, reads


def read_roster(database: Path) -> Roster:
    """Return the roster as it is on disk now. Every request reads it, so it is parsed only when it has changed."""
    path = _path(database)
    try:
        return _parsed(path.read_bytes())
    except FileNotFoundError:
        return Roster()
    except OSError as error:
        raise StorageError(f"Could not read {path}: {error.strerror}. Run as the user who owns it.") from None
    except ValueError:
        raise StorageError(
            f"{path} is damaged. Delete it, restart the server, and add the users again."
        ) from None


def change_roster(database: Path, change: Callable[[Roster], Roster]) -> Roster:
    path = _path(database)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            roster = read_roster(database)
            roster = change(roster.but(secret=roster.secret or secrets.token_hex(32)))
            write_private(path, roster.model_dump_json())
            return roster
    except OSError as error:
        raise StorageError(f"Could not write {path}: {error.strerror}. Nothing was changed.") from None


def _path(database: Path) -> Path:
    return database.with_name(f"{database.name}.users")


@lru_cache(maxsize=4)
def _parsed(text: bytes) -> Roster:
    return Roster.model_validate_json(text)


@appends
def add_activity(sql: Sql, done: Activity) -> None:
    sql.run("INSERT INTO activity VALUES ($at, $who, $action, $what)", **dict(done))


@reads
def latest_activity(sql: Sql, who: str | None, limit: int) -> list[Activity]:
    query = f'FROM activity WHERE $who IS NULL OR lower(who) = lower($who) ORDER BY "at" DESC LIMIT {limit:d}'
    return [Activity(**row) for row in sql.records(query, who=who)]
