"""Counts how far many samples of a fixed size have come, with one read of the labels for all of them."""

import pyarrow as pa

from closecall.model.base import Model, UtcTime
from closecall.model.samples import FrozenScope, GradingTarget, StoredSample
from closecall.store.engine.parts import in_parts
from closecall.store.engine.sql import Sql, cached_read, reads
from closecall.store.samples.order import exact
from closecall.store.samples.units import Units


class PrefixCounts(Model):
    """A sample's scope, and how many of the traces that it asks for still lack a usable label."""

    population: int
    since: UtcTime | None
    until: UtcTime | None
    unlabelled: int = 0
    unresolved: int = 0


@reads
def count_prefixes(sql: Sql, grading: GradingTarget, samples: list[StoredSample]) -> list[PrefixCounts]:
    """Count each of these samples of one version, or of bare traces. No blank is taken as skipped."""
    prefixes = [_prefix(sql, grading, sample.bounds, sample.end_rank) for sample in samples]
    asked = {
        "position": [position for position, (_, keys) in enumerate(prefixes) for _ in keys],
        "trace": [key for _, keys in prefixes for key in keys],
    }
    units = Units(sql, grading, FrozenScope())
    labels = in_parts(sql, f"SELECT trace, gold, given_at FROM ({units.labels})", **units.values)
    table = sql.register_table(pa.table(asked, pa.schema(dict.fromkeys(asked, pa.int64()))))
    rows = sql.records(
        f"""
        SELECT position, count(*) FILTER (given_at IS NULL) AS unlabelled,
               count(*) FILTER (given_at IS NOT NULL AND gold IS NULL) AS unresolved
        FROM {table} LEFT JOIN {labels} USING (trace) GROUP BY ALL
        """,
        **units.values,
    )
    missing = {row.pop("position"): row for row in rows}
    return [scope.but(**missing.get(position, {})) for position, (scope, _) in enumerate(prefixes)]


@cached_read
def _prefix(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, end_rank: float
) -> tuple[PrefixCounts, list[int]]:
    """Return a scope's size and the traces ranked before `end_rank`. It reads no label, so it stays cached."""
    units = Units(sql, grading, bounds)
    parts = f"""
        SELECT count(*) AS population, min(trace_time) AS since, max(trace_time) AS until,
               list(trace) FILTER (rank >= {exact(bounds.after)} AND rank < {exact(end_rank)}) AS keys
        FROM ({units.all})
    """
    ((population, since, until, keys),) = sql.rows(
        f"SELECT sum(population), min(since), max(until), flatten(list(keys)) FROM "
        f"{in_parts(sql, parts, **units.values)}",
        **units.values,
    )
    return PrefixCounts(population=population, since=since, until=until), keys
