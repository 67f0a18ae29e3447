"""A scope's results and labels, counted by the values of the traces' metadata."""

from typing import NamedTuple

from closecall.model.definitions import listed
from closecall.model.errors import NotFoundError
from closecall.model.results import metadata_pointer
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.store.data.traces import metadata_keys
from closecall.store.engine.parts import in_parts
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import exact
from closecall.store.samples.units import Units


class Size(NamedTuple):
    results: int
    needed: int  # Of a pair, its disagreements.


class SliceLabels(NamedTuple):
    """The labels of one slice. The last three count each text once."""

    field: str
    value: str | None
    labelled: int
    wrong: int
    holes: int
    only_right: int  # Of a pair's first side, and then of its second.
    only_other_right: int
    texts: int
    wrong_texts: int
    hole_texts: int


@cached_read
def slice_sizes(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, field: str, most: int
) -> dict[str | None, Size]:
    """Count the units for each value of a field, the largest first. None is for traces that lack the field."""
    units = Units(sql, grading, bounds.but(draws=[]))
    rows = sql.rows(
        f"""
        SELECT metadata ->> {units.values.bind(metadata_pointer(field))}::TEXT AS value, count(*), count_if(needed)
        FROM ({units.all}) JOIN (SELECT key, metadata FROM traces) ON key = trace
        GROUP BY ALL ORDER BY 2 DESC, 1 LIMIT {most:d}
        """,
        **units.values,
    )
    if rows and all(value is None for value, *_ in rows):
        known = metadata_keys(sql)
        hint = f"The fields are {listed(known, 20)}." if known else "These traces have no metadata."
        raise NotFoundError(f"No trace here has a metadata field called {field}. {hint}")
    return {value: Size(*counts) for value, *counts in rows}


@cached_read
def slice_labels(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, end_rank: float, field: str | None = None
) -> list[SliceLabels]:
    """Count the labels ranked before `end_rank` in each slice of a field, or of every field."""
    units = Units(sql, grading, bounds)
    fields = "unnest(json_keys(metadata))" if field is None else f"{units.values.bind(field)}::TEXT"
    reached = f"""
        SELECT choice <> gold AS wrong, other <> gold AS other_wrong, metadata, text_hash, u.rank
        FROM ({units.labelled}) u JOIN (SELECT key, metadata, text_hash FROM traces) ON key = trace
        WHERE needed AND u.rank >= {exact(bounds.after)} AND u.rank < {exact(end_rank)}
    """
    # With every trace labelled there may be too many to keep.
    reached = in_parts(sql, reached, **units.values) if end_rank < 1 else f"({reached})"
    rows = sql.rows(
        f"""
        WITH given AS (
            SELECT *, text_hash IS NULL OR row_number() OVER (PARTITION BY text_hash ORDER BY rank) = 1 AS first
            FROM {reached}
        )
        SELECT field, metadata ->> ('/' || replace(replace(field, '~', '~0'), '/', '~1')) AS value,
               count(wrong), count(*) FILTER (wrong), count(*) - count(wrong),
               count(*) FILTER (other_wrong AND NOT wrong), count(*) FILTER (wrong AND NOT other_wrong),
               count(*) FILTER (first), count(*) FILTER (first AND wrong), count(*) FILTER (first AND wrong IS NULL)
        FROM (SELECT *, {fields} AS field FROM given) GROUP BY ALL ORDER BY ALL
        """,
        **units.values,
    )
    return [SliceLabels(*row) for row in rows]
