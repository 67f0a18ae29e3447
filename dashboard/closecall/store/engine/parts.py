"""Cuts a long query into ranges of trace keys and caches each, so that only new traffic is read again."""

from itertools import pairwise
from typing import Any

import pyarrow as pa

from closecall.model.base import Model, UtcTime
from closecall.store.engine import cache
from closecall.store.engine.sql import Sql, cached_read

# Blocks in a whole part. Over so few keys, DuckDB also joins by position, which is twice as fast as by hash.
_BLOCKS = 16
_MOST_FIRST_ROWS = 10_000
_LABELS = "FROM blind_labels"
_KEYED_BY = {"traces": "key"} | dict.fromkeys(("results", "trace_copies", "gold", "blind_labels"), "trace")
# Parameters that freeze a scope. They move with every batch, and mean the same to a part that lies before them.
LAST_KEY, STORED_BY = "last_key", "stored_by"
_TOTALS = """
    SELECT version, count(*) AS results, max(created_at) AS newest, min(trial) AS low, max(trial) AS high
    FROM results GROUP BY ALL
"""


class VersionTotals(Model):
    results: int
    newest: UtcTime  # When its last result was stored.
    has_trials: bool


@cached_read
def last_key(sql: Sql) -> int:
    key: int = sql.value("SELECT last_trace_key()")
    return key


@cached_read
def version_totals(sql: Sql) -> dict[int, VersionTotals]:
    """Return what nearly every read first asks about each version that has results, from one pass over them."""
    rows = sql.records(
        "SELECT version, sum(results) AS results, max(newest) AS newest, min(low) < max(high) AS has_trials "
        f"FROM {in_parts(sql, _TOTALS)} GROUP BY ALL"
    )
    return {row.pop("version"): VersionTotals(**row) for row in rows}


def in_parts(sql: Sql, query: str, /, **values: Any) -> str:
    """Return a subquery with the rows that `query` gives for each part, for the caller to add up.

    Each row must follow from its own part's traces alone. Cast sums to BIGINT: Arrow has no HUGEINT.
    """
    if not sql.can_cache(query):
        return f"({query})"
    parts = _parts(sql)
    if len(parts) > 1:
        tables = [_read(sql, query, _clamped(sql, values, blocks), blocks) for blocks in parts]
    elif "blind_labels" in cache.words_in(query):  # A lone part gains only its cached labels.
        tables = [_read(sql, query, values, parts[0])]
    else:
        return f"({query})"
    return sql.register_table(pa.concat_tables(tables))


def first_rows(
    sql: Sql, query: str, order: str, limit: int, offset: int, values: dict[str, Any]
) -> list[tuple[Any, ...]]:
    """Return one page of a query's rows. `order` names columns of the query, and must leave no ties."""
    if limit + offset <= _MOST_FIRST_ROWS:
        query = f"FROM {in_parts(sql, f'FROM ({query}) ORDER BY {order} LIMIT {limit + offset:d}', **values)}"
    return sql.rows(f"FROM ({query}) ORDER BY {order} LIMIT {limit:d} OFFSET {offset:d}", **values)


def counts_by(sql: Sql, groups: str, source: str, /, **values: Any) -> list[tuple[Any, ...]]:
    """Return the rows of `SELECT groups, count(*) source GROUP BY ALL`, counted part by part."""
    counts = in_parts(sql, f"SELECT {groups}, count(*) AS counted {source} GROUP BY ALL", **values)
    return sql.rows(f"SELECT * EXCLUDE (counted), sum(counted) FROM {counts} GROUP BY ALL", **values)


def count_of(sql: Sql, source: str, /, **values: Any) -> int:
    counts = in_parts(sql, f"SELECT count(*) AS counted {source}", **values)
    total: int = sql.value(f"SELECT sum(counted) FROM {counts}", **values)
    return total


def _parts(sql: Sql) -> list[range]:
    """Return each part's range of blocks. The block that is being filled stands alone, so it is quick to read."""
    filling = cache.block_of(last_key(sql))
    if not sql.is_served:  # Planning each part's query pays only if its rows are used again.
        return [range(filling + 1)]
    return [range(*ends) for ends in pairwise([*range(0, filling, _BLOCKS), filling, filling + 1])]


def _read(sql: Sql, query: str, values: dict[str, Any], blocks: range) -> pa.Table:
    low, high = blocks.start * cache.BLOCK, blocks.stop * cache.BLOCK
    words = cache.words_in(query)
    sources = {table: table for table in _KEYED_BY if table in words}
    # This view takes long to work out, many queries read it, and new traffic leaves its rows as they were.
    if "blind_labels" in sources and query != _LABELS and (len(blocks) == 1 or _are_sparse(sql)):
        sources["blind_labels"] = sql.register_table(
            _read(sql, _LABELS, {}, blocks), in_place_of="part_labels"
        )
    narrowed = ", ".join(
        f"{table} AS NOT MATERIALIZED (FROM {sources[table]} WHERE {key} >= {low} AND {key} < {high})"
        for table, key in _KEYED_BY.items()
        if table in sources
    )
    return sql.cached_part(f"WITH {narrowed} FROM ({query})", values, blocks)


@cached_read
def label_rows(sql: Sql) -> int:
    count: int = sql.value("SELECT (SELECT count(*) FROM imported_labels) + (SELECT count(*) FROM reviews)")
    return count


def _are_sparse(sql: Sql) -> bool:
    return label_rows(sql) < last_key(sql) / 10


def _clamped(sql: Sql, values: dict[str, Any], blocks: range) -> dict[str, Any]:
    clamped = dict(values)
    for name, value in values.items():
        if name.startswith(LAST_KEY):
            clamped[name] = min(value, blocks.stop * cache.BLOCK)
        elif name.startswith(STORED_BY):
            newest = max(_read(sql, _TOTALS, {}, blocks)["newest"].to_pylist(), default=None)
            clamped[name] = newest and min(value, newest.replace(tzinfo=value.tzinfo))
    return clamped
