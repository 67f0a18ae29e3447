"""Puts spooled probabilities in a version's label order.

In SQL this is a search of each row's list for each label, which is far too slow with 255 of them.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.limits import MAX_LABELS
from closecall.store.engine.spool import Spool


def rows_at(spool: Spool, wanted: pa.Table) -> Iterator[pa.Table]:
    """Yield the spool's rows at each ascending `position` of `wanted`, with its other columns beside them."""
    positions = wanted["position"].to_numpy()
    start = 0
    for batch in spool.batches():
        low, high = np.searchsorted(positions, [start, start + len(batch)])
        if high > low:
            rows = pa.table(batch if high - low == len(batch) else batch.take(positions[low:high] - start))
            for name in set(wanted.column_names) - {"position"}:
                rows = rows.append_column(name, wanted[name][low:high])
            yield rows
        start += len(batch)


def mentioned_labels(parts: Iterator[pa.Table]) -> list[str]:
    """Return the labels of the distributions as they first appear, then any that are only chosen or expected."""
    listed: dict[str | None, None] = {}
    named: dict[str | None, None] = {}
    for rows in parts:
        listed |= dict.fromkeys(pc.unique(pc.list_flatten(rows["labels"])).to_pylist())
        named |= dict.fromkeys(
            [*pc.unique(rows["choice"]).to_pylist(), *pc.unique(rows["expected"]).to_pylist()]
        )
        if len(listed | named) > 20 * MAX_LABELS:  # Enough to say that the limit is far exceeded.
            break
    return [name for name in listed | named if name is not None]


def arranged(parts: Iterator[pa.Table], names: list[str | None]) -> pa.RecordBatchReader:
    """Put `probabilities` in the order of `names`, and turn `choice` and `expected` into positions from 1.

    One stream, since tables that are registered one after another pile up in memory.
    """
    order = pa.array(names, pa.string())

    def arrange(rows: pa.Table) -> pa.Table:
        columns = {name: rows[name] for name in rows.column_names if name != "labels"}
        columns["probabilities"] = _in_order(rows["labels"], rows["probabilities"], order)
        for name in ("choice", "expected"):
            columns[name] = pc.add(pc.index_in(rows[name], order, skip_nulls=True), 1)
        return pa.table(columns)

    batches = (batch for rows in parts for batch in arrange(rows).to_batches())
    first = next(batches)
    return pa.RecordBatchReader.from_batches(first.schema, chain([first], batches))


def _in_order(labels: pa.ChunkedArray, probabilities: pa.ChunkedArray, order: pa.Array) -> pa.Array:
    """Return each row's probabilities in the given label order. A row that reports none stays null."""
    size, width = len(labels), len(order)
    lengths = pc.fill_null(pc.list_value_length(probabilities), 0).to_numpy()
    places = pc.index_in(pc.list_flatten(labels.filter(lengths > 0)), order).to_numpy().astype(np.int64)
    grid = np.full((size, width), np.nan)
    grid[np.repeat(np.arange(size), lengths), places] = pc.list_flatten(probabilities).to_numpy()
    reported = ~np.isnan(grid).all(axis=1)
    offsets = pa.array(np.concatenate([[0], np.cumsum(reported * width)]), pa.int32())
    values = pa.array(grid[reported].ravel(), from_pandas=True)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(~reported))
