"""The query cache: what each read returned, kept until a table that it read is written.

Tables are found in the statements themselves, so no operation has to declare its tables, or can forget one. A write
whose table is not plain to see counts as a write to every table.
"""

import pickle
import re
import threading
import uuid
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import duckdb

BLOCK = 2**16  # Trace keys. A write to these tables may say which blocks it touched.
_BY_TRACE = {"traces", "results", "imported_labels", "reviews"}
_MOST_BYTES = 96 * 2**20
_LARGEST = _MOST_BYTES // 4
_WORD = re.compile(r"[a-z_][a-z_0-9]*")
_DEFINED = re.compile(r"CREATE (?:OR REPLACE )?(?:VIEW|MACRO) (\w+)([^;]*)")
_WRITE_VERB = re.compile(r"\b(?:insert|update|delete|merge|truncate)\b")
_PLAIN_WRITE = re.compile(r"\s*(?:insert (?:or \w+ )?into|update|delete from) (\w+)(?:\s+[\w(]|\s*$)")
_TEMPORARY = re.compile(r"\s*create (?:or replace )?temp table (\w+)")
# A read with any of these words depends on more than the tables that it names.
_UNCACHEABLE = {"now", "current_date", "current_timestamp", "random", "uuid", "query_table"}
ANY_TABLE = "*"

WriteCounts = Mapping[str, int]  # How often each table has been written.


class CachedRead(NamedTuple):
    names: frozenset[str]  # Every word of its statements, and of the views and macros that they use.
    writes: WriteCounts  # Each table's write count when this was cached.
    pickled: bytes  # Pickled, so that no caller can change the result for the next.


def block_of(key: int) -> int:
    return key // BLOCK


def words_in(query: str) -> set[str]:
    return set(_WORD.findall(query.lower()))


def names_in(query: str) -> set[str]:
    """Return every word of a query, and of the views and macros that it uses."""
    words = words_in(query)
    return words.union(*(_definitions()[word] for word in words & _definitions().keys()))


def temporary_tables(query: str) -> list[str]:
    return _TEMPORARY.findall(query.lower())


def names_written(statement: "duckdb.Statement", blocks: Iterable[int] | None) -> set[str]:
    """Return the table that a statement writes, and which of its blocks. With `blocks` None, it may be any.

    DuckDB's parser tells the kind of statement, but neither its table nor whether it has a write in a WITH clause.
    """
    text = statement.query.lower()
    verbs = len(_WRITE_VERB.findall(text))
    if not verbs and (statement.type.name in ("SELECT", "SET") or _TEMPORARY.match(text)):
        return set()
    if verbs == 1 and (plain := _PLAIN_WRITE.match(text)):
        return {plain[1]} | _of_blocks({plain[1]}, [None] if blocks is None else blocks)
    return {ANY_TABLE}


def narrowed_to(names: set[str], blocks: Iterable[int]) -> set[str]:
    """Return the names that a read depends on, if it reads these blocks of traces alone."""
    return names - _BY_TRACE | _of_blocks(names, [None, *blocks])


def _of_blocks(names: set[str], blocks: Iterable[int | None]) -> set[str]:
    return {f"{table} {block}" for block in blocks for table in names & _BY_TRACE}


@cache
def _definitions() -> dict[str, set[str]]:
    """Return the names behind each view and macro, in any of its forms."""
    behind: dict[str, set[str]] = {}
    for file in (Path(__file__).parents[1] / "migrations").glob("*.sql"):
        for name, body in _DEFINED.findall(re.sub(r"--.*", "", file.read_text("utf-8"))):
            behind.setdefault(name, set()).update(words_in(body))
    for through in behind:
        for names in behind.values():
            names |= behind[through] if through in names else set()
    return behind


class QueryCache:
    """The latest reads' results, up to a total size. It is safe to share between threads."""

    def __init__(self) -> None:
        # This is replaced, never changed, so a transaction can hold the counts that it began with.
        self.writes: WriteCounts = {}
        self.id = uuid.uuid4().hex  # Counts start again from 0 in a new cache.
        self._reads: OrderedDict[bytes, CachedRead] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def count_writes(self, tables: Iterable[str]) -> None:
        with self._lock:
            if changed := {table: self.writes.get(table, 0) + 1 for table in tables}:
                self.writes = {**self.writes, **changed}

    def get(self, key: bytes, writes: WriteCounts) -> CachedRead | None:
        with self._lock:
            cached = self._reads.get(key)
            if cached is None or cached.writes != _counts_for(writes, cached.names):
                return None
            self._reads.move_to_end(key)
            return cached

    def put(self, key: bytes, writes: WriteCounts, names: frozenset[str], result: Any) -> None:
        if names & _UNCACHEABLE or len(pickled := pickle.dumps(result, pickle.HIGHEST_PROTOCOL)) > _LARGEST:
            return
        with self._lock:
            self._evict(key)
            self._reads[key] = CachedRead(names, _counts_for(writes, names), pickled)
            self._bytes += _size(key, self._reads[key])
            while self._bytes > _MOST_BYTES:
                self._evict(next(iter(self._reads)))

    def _evict(self, key: bytes) -> None:
        if cached := self._reads.pop(key, None):
            self._bytes -= _size(key, cached)


def _counts_for(writes: WriteCounts, names: frozenset[str]) -> WriteCounts:
    return {table: count for table, count in writes.items() if table in names or table == ANY_TABLE}


def _size(key: bytes, cached: CachedRead) -> int:
    return len(key) + len(cached.pickled) + 100 * len(cached.names)
