"""Where the database is, and where the server that owns it can be reached."""

import json
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import platformdirs


class Address(NamedTuple):
    url: str
    token: str  # Made afresh by each server, and good for storage requests only.


def data_folder() -> Path:
    return platformdirs.user_data_path("closecall")


def database_path(named: str | os.PathLike[str] | None = None) -> Path:
    chosen = named or os.environ.get("CLOSECALL_DB") or data_folder() / "closecall.duckdb"
    return Path(chosen).expanduser().resolve()


def _address_file(database: Path) -> Path:
    return database.with_name(f"{database.name}.server")


def read_address(database: Path) -> Address | None:
    try:
        return Address(**json.loads(_address_file(database).read_text("utf-8")))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def write_address(database: Path, address: Address) -> None:
    # A temporary file is readable by its owner only, and the rename hides a half-written one.
    with tempfile.NamedTemporaryFile("w", dir=database.parent, delete=False) as file:
        json.dump(address._asdict(), file)
    Path(file.name).replace(_address_file(database))


def remove_address(database: Path) -> None:
    _address_file(database).unlink(missing_ok=True)
