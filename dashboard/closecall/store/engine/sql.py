"""Operations: named units of database work that run here or in the server that owns the file."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, ParamSpec, Protocol, TypeVar

from closecall.model.base import as_utc

if TYPE_CHECKING:
    import duckdb
    import pyarrow as pa

P = ParamSpec("P")
R = TypeVar("R")
Access = Literal["reads", "appends", "writes"]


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

    def __init__(self, cursor: "duckdb.DuckDBPyConnection", path: Path, mark: str = "") -> None:
        self.path = path
        self.mark = mark  # The database's, from before this began.
        self.is_only_traffic = (
            False  # Set by a write that adds new, unlabelled traces and changes nothing else.
        )
        self.discarded = False
        self._cursor = cursor

    def execute(self, operation: "Operation[Any, R]", arguments: Mapping[str, Any]) -> R:
        return operation.body(self, **arguments)

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def discard(self) -> None:
        """Roll back instead of committing when the operation returns."""
        self.discarded = True

    def run(self, query: str, /, **values: Any) -> None:
        self._query(query, values).fetchall()

    def rows(self, query: str, /, **values: Any) -> list[tuple[Any, ...]]:
        return self._query(query, values).fetchall()

    def records(self, query: str, /, **values: Any) -> list[dict[str, Any]]:
        cursor = self._query(query, values)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def column(self, query: str, /, **values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, **values)]

    def value(self, query: str, /, **values: Any) -> Any:
        """The first cell, or None without rows. For INSERT, UPDATE and DELETE, the row count."""
        rows = self.rows(query, **values)
        return rows[0][0] if rows else None

    def table(self, query: str, /, **values: Any) -> "pa.Table":
        return self._cursor.sql(query, params=_used(query, values) or None).to_arrow_table()

    @contextmanager
    def using(self, **tables: Any) -> Iterator[None]:
        """Let queries read these Arrow tables or datasets by name."""
        for name, table in tables.items():
            self._cursor.register(name, table)
        yield
        # After a failure the cursor is closed anyway, and its aborted transaction would refuse this.
        for name in tables:
            self._cursor.unregister(name)

    def _query(self, query: str, values: Mapping[str, Any]) -> "duckdb.DuckDBPyConnection":
        used = _used(query, values)
        return self._cursor.execute(query, used) if used else self._cursor.execute(query)


def _used(query: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _bindable(values[name]) for name in re.findall(r"\$(\w+)", query) if name in values}


def _bindable(value: Any) -> Any:
    return as_utc(value).replace(tzinfo=None) if isinstance(value, datetime) else value


class Operation(Generic[P, R]):
    """A function of `(sql, ...)` that is called with `(store, ...)`."""

    def __init__(self, body: Callable[Concatenate[Sql, P], R], access: Access) -> None:
        self.body: Callable[..., R] = body
        self.access = access
        self.name = f"{body.__module__.removeprefix('closecall.store.')}.{body.__name__}"
        self.__doc__ = body.__doc__
        self._parameters = body.__code__.co_varnames[1 : body.__code__.co_argcount]

    def __call__(self, store: Store, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return store.execute(self, {**dict(zip(self._parameters, args, strict=False)), **kwargs})


def reads(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Sees one snapshot of the database and waits for nobody."""
    return Operation(body, "reads")


def appends(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Only inserts rows that cannot clash with another writer's, so it waits for nobody."""
    return Operation(body, "appends")


def writes(body: Callable[Concatenate[Sql, P], R]) -> Operation[P, R]:
    """Takes its turn with other writers, and commits whole or not at all."""
    return Operation(body, "writes")
