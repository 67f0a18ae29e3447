"""Calls that are not in the database yet, in a file beside it.

A line is written before each request leaves, which the database is too slow and too often busy for.
So a process that is killed leaves a full account, which reads count at once. The next run, or the server,
moves it into the ledger.
"""

import glob
import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from closecall.model.errors import StorageError
from closecall.model.runs import Call, Spending
from closecall.store.engine.leases import Lease, is_held
from closecall.store.engine.sql import Sql, Store, appends, reads, writes

# As JSON, since for the one call of a `decide` an Arrow table takes twice as long.
_COLUMNS = dict.fromkeys(Call.model_fields, "TEXT") | {
    "id": "UUID",
    "run": "INTEGER",
    "classifiers": "TEXT[]",
    "sent_at": "TIMESTAMP",
    "cost": "DOUBLE",
}


def bill_columns(cost: str = "cost") -> str:
    """Return the SQL that sums the fields of a `Bill` over rows of `calls`."""
    return f"""
        count(*) FILTER (state = 'billed') AS calls,
        sum({cost}) FILTER (state = 'billed') AS cost,
        count(*) FILTER (state = 'billed' AND cost IS NULL) AS unpriced,
        count(*) FILTER (state = 'unanswered') AS unanswered,
        sum({cost}) FILTER (state = 'unanswered') AS may_be_billed
    """


def _not_stored(calls: list[Call]) -> tuple[str, dict[str, Any]]:
    """Return a query of the calls that `calls` lacks, and its values. One that is still `sent` is unanswered."""
    query = f"""
        SELECT * REPLACE (if(state = 'sent', 'unanswered', state) AS state)
        FROM (SELECT unnest(from_json($made, '[{json.dumps(_COLUMNS)}]'), max_depth := 2))
        WHERE id NOT IN (SELECT id FROM calls WHERE sent_at >= $first)
    """
    made = [call.model_dump(mode="json") for call in calls if call.state != "refused"]
    return query, {"made": json.dumps(made), "first": min(call.sent_at for call in calls)}


@appends
def add_calls(sql: Sql, calls: list[Call]) -> None:
    """Store the calls that are not stored yet."""
    if calls:
        query, values = _not_stored(calls)
        sql.run(f"INSERT INTO calls BY NAME {query}", **values)


def every_call(sql: Sql) -> tuple[str, dict[str, Any]]:
    """Return SQL for the stored calls with those that killed processes left behind, and its values."""
    left = [call for _, calls in _dead_journals(sql.path) for call in calls]
    if not left:
        return "calls", {}
    query, values = _not_stored(left)
    return f"(FROM calls UNION ALL BY NAME {query})", values


@writes
def add_recovered_calls(sql: Sql, calls: list[Call]) -> None:
    """Store calls under the write lock, since two processes may find the same journal."""
    add_calls(sql, calls)


@reads
def spending(sql: Sql, since: datetime | None = None) -> list[Spending]:
    """Return the calls and their cost, by connection and purpose."""
    calls, values = every_call(sql)
    rows = sql.records(
        f"""
        SELECT connection, purpose, {bill_columns()} FROM {calls}
        WHERE $since::TIMESTAMP IS NULL OR sent_at >= $since GROUP BY ALL ORDER BY connection, purpose
        """,
        since=since,
        **values,
    )
    return [Spending(**row) for row in rows]


class Journal:
    """Records calls in a file, which it creates at the first call. Threads can share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._calls: dict[str, Call] = {}
        self._lock = threading.Lock()
        self._lease: Lease | None = None
        self._closed = False

    def note(self, call: Call) -> None:
        with self._lock:
            if self._closed:  # A reply to a call that was left behind, and is counted as unanswered.
                return
            self._lease = self._lease or Lease(self._store.path)
            if call.state != "sent":  # Its reply is worth keeping even if the disk is full.
                self._calls[call.id] = call
                with suppress(OSError):
                    _append(self._path, [call])
                return
            try:
                _append(self._path, [call])
            except OSError as error:
                raise StorageError(f"Could not write in {self._path.parent}: {error.strerror}.") from None
            self._calls[call.id] = call

    @contextmanager
    def handing_over(self) -> Iterator[list[Call]]:
        """Yield the calls that have ended, and drop them from the journal once the block has stored them."""
        with self._lock:
            ended = [call for call in self._calls.values() if call.state != "sent"]
        yield ended
        if not ended:
            return
        with self._lock, suppress(OSError):  # A line too many does no harm.
            for call in ended:
                self._calls.pop(call.id, None)  # Another thread may have handed it over too.
            draft = self._path.with_name(f"{self._path.name}.new")
            draft.unlink(missing_ok=True)
            _append(draft, list(self._calls.values()))
            draft.replace(self._path)

    def close(self) -> None:
        """Store the remaining calls. If that fails, the file stays for `recover_calls`."""
        with self._lock:
            was_closed, self._closed = self._closed, True
        if was_closed or self._lease is None:
            return
        try:
            if self._calls:
                add_calls(self._store, list(self._calls.values()))
            self._path.unlink(missing_ok=True)
        finally:
            self._lease.release()

    @property
    def _path(self) -> Path:
        assert self._lease is not None
        return Path(f"{self._store.path}.calls-{self._lease.name}")


def recover_calls(store: Store) -> None:
    """Move the journals of dead processes into the ledger."""
    for path, calls in _dead_journals(store.path):
        add_recovered_calls(store, calls)
        path.with_name(f"{path.name}.new").unlink(missing_ok=True)
        path.unlink(missing_ok=True)


def _dead_journals(database: Path) -> Iterator[tuple[Path, list[Call]]]:
    """Yield each journal whose process has died, with the last that it says of each call."""
    for path in database.parent.glob(f"{glob.escape(database.name)}.calls-{'[0-9a-f]' * 32}"):
        if is_held(database, path.name[-32:]):
            continue
        calls = {}
        with suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # A line that was cut short.
                    call = Call.model_validate_json(line)
                    calls[call.id] = call
        yield path, list(calls.values())


def _append(path: Path, calls: list[Call]) -> None:
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(f"{call.model_dump_json()}\n".encode() for call in calls)
