"""Recognises a Closecall database and brings its format up to date."""

from functools import cache
from itertools import groupby
from pathlib import Path

import duckdb

from closecall.model.errors import StorageError
from closecall.store.engine.failures import ANOTHER_DATABASE

_FOLDER = Path(__file__).parents[1] / "migrations"


@cache
def _migrations() -> dict[int, str]:
    """Each format's script: the files that start with its number, in name order."""
    files = groupby(sorted(_FOLDER.glob("*.sql")), lambda file: int(file.name[:3]))
    return {number: "\n".join(file.read_text("utf-8") for file in group) for number, group in files}


def applied_migrations(connection: duckdb.DuckDBPyConnection, path: Path) -> set[int]:
    """Refuses a database that another program or a newer release wrote."""
    tables = {row[0] for row in connection.execute("SHOW TABLES").fetchall()}
    if not tables:
        return set()
    if "closecall_migrations" not in tables:
        raise StorageError(f"{path} is not a Closecall database, and was left alone.", ANOTHER_DATABASE)
    applied = {row[0] for row in connection.execute("SELECT number FROM closecall_migrations").fetchall()}
    if applied - _migrations().keys():
        raise StorageError(
            f"{path} was written by a newer Closecall (format {max(applied)}; this release reads up to "
            f"{max(_migrations())}), and was left alone. Upgrade Closecall to open it."
        )
    return applied


def migrate(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """All pending steps commit together, so a crash leaves the old format whole."""
    pending = sorted(_migrations().keys() - applied_migrations(connection, path))
    if not pending:
        return
    connection.begin()
    connection.execute(
        "CREATE TABLE IF NOT EXISTS closecall_migrations (number INTEGER NOT NULL, applied_at TIMESTAMP)"
    )
    for number in pending:
        connection.execute(_migrations()[number])
        connection.execute(f"INSERT INTO closecall_migrations VALUES ({number}, now())")
    connection.commit()
