"""Where the database is, and where the server that owns it can be reached."""

import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from closecall.model.errors import StorageError
from closecall.store.engine.leases import Lease, is_held
from closecall.store.engine.scratch import write_private

_log = logging.getLogger(__name__)
_SIDE_FILE = re.compile(
    r"\.(wal|tmp|secrets|copies|server|users|wanted|(lease|calls|snapshot|before-restore)-[\w-]+)(\.\w+)?$",
    re.I,
)


class Address(NamedTuple):
    url: str
    token: str  # Made afresh by each server, and good for storage requests only.
    lease: str


def data_folder() -> Path:
    return platformdirs.user_data_path("closecall")


def database_path(named: str | os.PathLike[str] | None = None) -> Path:
    chosen = named or os.environ.get("CLOSECALL_DB") or data_folder() / "closecall.duckdb"
    return Path(chosen).expanduser().resolve()


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(12)[8:] == b"DUCK"


def is_side_file(path: Path, database: Path) -> bool:
    """Whether the name is reserved beside this database or another, even if no such file exists yet."""
    for part in (path, path.parent):
        if found := _SIDE_FILE.search(str(part)):
            owner = Path(str(part)[: found.start()])
            if owner == database or is_database(owner):
                return True
    return False


def _address_file(database: Path) -> Path:
    return database.with_name(f"{database.name}.server")


def read_address(database: Path) -> Address | None:
    """Return the server's address if that server is alive. After a crash the port may be any program's."""
    file = _address_file(database)
    try:
        address = Address(**json.loads(file.read_text("utf-8")))
        return address if is_held(database, address.lease) else None
    except (FileNotFoundError, ValueError, TypeError):
        return None
    except OSError as error:
        raise StorageError(f"Could not read {file}: {error.strerror}. Run as the server's user.") from None


@contextmanager
def announced(database: Path, url: str, token: str) -> Iterator[None]:
    """Tell other processes where the server is, for as long as this lasts."""
    with ExitStack() as stack:
        try:
            lease = Lease(database)
            stack.callback(lease.release)
            write_private(_address_file(database), json.dumps(Address(url, token, lease.name)._asdict()))
            stack.callback(_address_file(database).unlink, missing_ok=True)
        except (OSError, StorageError):  # The pages are still worth serving, if only to read.
            _log.warning(
                "Could not write %s, so commands cannot reach this server. "
                "Check that the disk has room, then restart it.",
                _address_file(database),
            )
        yield


def remove_stale_address(database: Path) -> None:
    """Delete a dead server's address. Call it only while holding the database, when no server can start."""
    with suppress(StorageError):
        if read_address(database) is None:
            _address_file(database).unlink(missing_ok=True)
