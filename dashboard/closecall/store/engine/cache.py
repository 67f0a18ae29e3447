"""What reads returned, kept until a table that they read is written.

Both sides are told from the statements' own words, so no operation has to declare its tables, or can forget one.
"""

import pickle
import re
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

BLOCK = 2**16  # Trace keys. A write to these tables may say which blocks it touched.
_BY_TRACE = {"traces", "results", "imported_labels", "reviews"}
_MOST_BYTES = 96 * 2**20
_LARGEST = _MOST_BYTES // 4
_WORD = re.compile(r"[a-z_][a-z_0-9]*")
_DEFINED = re.compile(r"CREATE (?:OR REPLACE )?(?:VIEW|MACRO) (\w+)([^;]*)")
_WRITTEN = re.compile(
    r"\b(?:INTO|UPDATE|DELETE\s+FROM|TRUNCATE|(?:ALTER|DROP)\s+TABLE)\s+(\w+)", re.IGNORECASE
)
_TEMPORARY = re.compile(r"TEMP TABLE (\w+)")
_CLOCK = {"now", "current_date", "current_timestamp", "random", "uuid"}

Writes = Mapping[str, int]  # How often each table has been written.


class CachedRead(NamedTuple):
    names: frozenset[str]  # Every word of its statements, and of the views and macros that they use.
    writes: Writes  # To those.
    pickled: bytes  # So that no caller can change it for the next.


def block_of(key: int) -> int:
    return key // BLOCK


def words_in(query: str) -> set[str]:
    return set(_WORD.findall(query))


def names_in(query: str) -> set[str]:
    words = words_in(query)
    return words.union(*(_definitions()[word] for word in words & _definitions().keys()))


def temporary_tables(query: str) -> list[str]:
    return _TEMPORARY.findall(query)


def names_written(query: str, blocks: Iterable[int] | None) -> set[str]:
    """Its tables, and which of their blocks. None is any."""
    tables = set(_WRITTEN.findall(query))
    return tables | _of_blocks(tables, [None] if blocks is None else blocks)


def narrowed_to(names: set[str], blocks: Iterable[int]) -> set[str]:
    """For a read of these blocks alone."""
    return names - _BY_TRACE | _of_blocks(names, [None, *blocks])


def _of_blocks(names: set[str], blocks: Iterable[int | None]) -> set[str]:
    return {f"{table} {block}" for block in blocks for table in names & _BY_TRACE}


@cache
def _definitions() -> dict[str, set[str]]:
    """The names behind each view and macro, in any of its forms."""
    behind: dict[str, set[str]] = {}
    for file in (Path(__file__).parents[1] / "migrations").glob("*.sql"):
        for name, body in _DEFINED.findall(re.sub(r"--.*", "", file.read_text("utf-8"))):
            behind.setdefault(name, set()).update(_WORD.findall(body))
    for through in behind:
        for names in behind.values():
            names |= behind[through] if through in names else set()
    return behind


class QueryCache:
    """Safe to share between threads."""

    def __init__(self) -> None:
        self.writes: Writes = {}  # Replaced, never changed, so a transaction can hold the one that it began with.
        # It changes with every write but plain traffic, so what was worked out under it still holds.
        self.data_version = uuid.uuid4().hex
        self._kept: OrderedDict[bytes, CachedRead] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def note(self, tables: Iterable[str], is_only_traffic: bool) -> None:
        with self._lock:
            if changed := {table: self.writes.get(table, 0) + 1 for table in tables}:
                self.writes = {**self.writes, **changed}
                self.data_version = self.data_version if is_only_traffic else uuid.uuid4().hex

    def recall(self, key: bytes, writes: Writes) -> CachedRead | None:
        with self._lock:
            kept = self._kept.get(key)
            if kept is None or kept.writes != _among(writes, kept.names):
                return None
            self._kept.move_to_end(key)
            return kept

    def keep(self, key: bytes, writes: Writes, names: frozenset[str], result: Any) -> None:
        if names & _CLOCK or len(pickled := pickle.dumps(result, pickle.HIGHEST_PROTOCOL)) > _LARGEST:
            return
        with self._lock:
            self._forget(key)
            self._kept[key] = CachedRead(names, _among(writes, names), pickled)
            self._bytes += _size(key, self._kept[key])
            while self._bytes > _MOST_BYTES:
                self._forget(next(iter(self._kept)))

    def _forget(self, key: bytes) -> None:
        if kept := self._kept.pop(key, None):
            self._bytes -= _size(key, kept)


def _among(writes: Writes, names: frozenset[str]) -> Writes:
    return {table: count for table, count in writes.items() if table in names}


def _size(key: bytes, kept: CachedRead) -> int:
    return len(key) + len(kept.pickled) + 100 * len(kept.names)
