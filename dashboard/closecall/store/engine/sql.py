"""Operations: named units of database work that run here or in the server that owns the file."""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar

from pydantic_core import to_json

from closecall.model.base import as_utc
from closecall.store.engine.cache import (
    ANY_TABLE,
    QueryCache,
    block_of,
    names_in,
    names_written,
    narrowed_to,
    temporary_tables,
)

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

P = ParamSpec("P")
R = TypeVar("R")
Access = Literal["reads", "appends", "writes", "rewrites"]


class Store(Protocol):
    """Somewhere to run operations."""

    path: Path

    def execute(self, operation: "Operation[Any, R]", arguments: Mapping[str, Any]) -> R: ...

    def hold(self) -> AbstractContextManager[object]:
        """Keep the file open over a few quick operations. Never hold it while waiting on anything."""


class Sql:
    """One transaction. It is also a `Store`, so one operation can call another.

    Values go in as `$name` parameters. Names that a query does not use are ignored.
    """

    def __init__(
        self,
        cursor: "duckdb.DuckDBPyConnection",
        path: Path,
        cache: QueryCache,
        access: Access,
        is_served: bool,
    ) -> None:
        # This runs before the transaction begins, so the write counts are never newer than the data.
        self.path, self.is_served = path, is_served
        self._cache_id = cache.id
        self.written: set[str] = set()
        self.discarded = False
        self._cursor = cursor
        self._cache, self._writes = cache if access == "reads" else None, cache.writes
        self._names: set[str] = set()  # Those that the innermost cached read has read so far.
        self._temporary: set[str] = set()  # Tables of this transaction's own, which no write is counted for.
        self._blocks: set[int] | None = None

    def execute(self, operation: "Operation[Any, R]", arguments: Mapping[str, Any]) -> R:
        if self._cache is None or not operation.is_cached:
            return operation.body(self, **arguments)
        return self._cached([operation.name, arguments], lambda: operation.body(self, **arguments))

    def data_version(self, *tables: str) -> str:
        """Return a token that changes whenever one of these tables is written, in this process or another."""
        return f"{self._cache_id} {[self._writes.get(table, 0) for table in (ANY_TABLE, *tables)]}"

    def can_cache(self, query: str) -> bool:
        return self._cache is not None and self._temporary.isdisjoint(names_in(query))

    def cached_part(self, query: str, values: Mapping[str, Any], blocks: range) -> "pa.Table":
        """Run a query that reads no trace outside these blocks, and cache it until one of them is written."""
        self._track_tables(query)
        return self._cached([query, _used(query, values)], lambda: self.table(query, **values), blocks)

    def _cached(self, question: Any, read: Callable[[], R], blocks: range | None = None) -> R:
        assert self._cache
        key = to_json(question, round_trip=True)
        if cached := self._cache.get(key, self._writes):
            if blocks is None:  # A part's caller has noted the whole tables instead.
                self._names |= cached.names
            stored: R = pickle.loads(cached.pickled)
            return stored
        outer, self._names = self._names, set()
        try:
            result = read()
            names = narrowed_to(self._names, blocks) if blocks else self._names
            self._cache.put(key, self._writes, frozenset(names), result)
            return result
        finally:
            self._names |= outer

    @contextmanager
    def touching(self, keys: Iterable[int]) -> Iterator[None]:
        """Promise that the writes inside change only traces in these keys' blocks, so other blocks stay cached."""
        outer, self._blocks = self._blocks, set(map(block_of, keys))
        try:
            yield
        finally:
            self._blocks = outer

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def discard(self) -> None:
        """Roll back instead of committing when the operation returns."""
        self.discarded = True

    def run(self, query: str, /, **values: Any) -> None:
        self.rows(query, **values)

    def rows(self, query: str, /, **values: Any) -> list[tuple[Any, ...]]:
        before = set(self.written)
        rows = self._query(query, values).fetchall()
        is_row_count = ANY_TABLE not in self.written and not re.search("(?i)returning|;", query)
        if rows == [(0,)] and is_row_count:  # It changed no row.
            self.written = before
        return rows

    def records(self, query: str, /, **values: Any) -> list[dict[str, Any]]:
        cursor = self._query(query, values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def column(self, query: str, /, **values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, **values)]

    def value(self, query: str, /, **values: Any) -> Any:
        """Return the first cell, or None without rows. INSERT, UPDATE and DELETE give their row count."""
        rows = self.rows(query, **values)
        return rows[0][0] if rows else None

    def table(self, query: str, /, **values: Any) -> "pa.Table":
        self._track_tables(query)
        return self._cursor.sql(query, params=_used(query, values) or None).to_arrow_table()

    @contextmanager
    def using(self, **tables: Any) -> Iterator[None]:
        """Let queries read these Arrow tables or datasets by name."""
        self._temporary.update(tables)
        for name, table in tables.items():
            self._cursor.register(name, table)
        yield
        # After a failure the cursor is closed anyway, and its aborted transaction would refuse this.
        for name in tables:
            self._cursor.unregister(name)

    def register_table(self, table: "pa.Table", in_place_of: str | None = None) -> str:
        """Let queries read an Arrow table for the rest of the transaction, and return its name.

        A table that is registered in place of a view has a fixed name, and queries on it can be cached. So it must
        give each query the rows that the view would, and each query must name the view.
        """
        name = f"registered_{in_place_of or len(self._temporary)}"
        if in_place_of is None:
            self._temporary.add(name)
        self._cursor.register(name, table)
        return name

    def _track_tables(self, query: str) -> "str | duckdb.Statement":
        """Note what a query reads or writes, and return it, parsed if that was needed, so it is not parsed twice."""
        if self._cache:
            self._names |= names_in(query.replace("registered_", ""))
            self._temporary.update(temporary_tables(query))
            return query
        statements = self._cursor.extract_statements(query)
        for statement in statements:
            self.written |= names_written(statement, self._blocks)
        return statements[0] if len(statements) == 1 else query

    def _query(self, query: str, values: Mapping[str, Any]) -> "duckdb.DuckDBPyConnection":
        parsed, used = self._track_tables(query), _used(query, values)
        return self._cursor.execute(parsed, used) if used else self._cursor.execute(parsed)


def _used(query: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _bindable(values[name]) for name in re.findall(r"\$(\w+)", query) if name in values}


def _bindable(value: Any) -> Any:
    return as_utc(value).replace(tzinfo=None) if isinstance(value, datetime) else value


class Operation(Generic[P, R]):
    """A function of `(sql, ...)` that is called with `(store, ...)`."""

    def __init__(
        self, body: Callable[Concatenate[Sql, P], R], access: Access, is_cached: bool = False
    ) -> None:
        self.body: Callable[..., R] = body
        self.access = access
        self.is_cached = is_cached
        self.name = f"{body.__module__.removeprefix('closecall.store.')}.{body.__name__}"
        self.__doc__ = body.__doc__
        self._parameters = body.__code__.co_varnames[1 : body.__code__.co_argcount]

    def __call__(self, store: Store, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return store.execute(self, {**dict(zip(self._parameters, args, strict=False)), **kwargs})


def reads(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Declare an operation that sees one snapshot of the database, cannot write, and waits for nobody."""
    return Operation(body, "reads")


def cached_read(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Declare a read that depends only on its arguments and on tables, and cache it until those are written."""
    return Operation(body, "reads", is_cached=True)


def appends(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Declare an operation that only inserts rows that cannot clash, so it waits only for other appends."""
    return Operation(body, "appends")


def writes(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Declare an operation that takes its turn with other writers, and commits whole or not at all."""
    return Operation(body, "writes")


def rewrites(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Declare an operation that writes the snapshot `name` while writers wait. That then takes the file's place."""
    return Operation(body, "rewrites")
