"""Many rows' probabilities held flat, one entry for each row and label."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from closecall.importers.tables.columns import Mask, Numbers, mask_of, nullable

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Distributions:
    size: int
    rows: Rows  # Ascending.
    labels: pa.Array
    values: Numbers  # NaN where a label is only declared.

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(size, np.empty(0, np.int64), pa.array([], pa.string()), np.empty(0))

    @classmethod
    def of_lists(cls, labels: pa.Array | None, values: pa.Array | None) -> Self:
        """From list columns of one shape. Either may be left out."""
        shape = values if labels is None else labels
        assert shape is not None
        lengths = pc.fill_null(pc.list_value_length(shape), 0).to_numpy()
        rows = np.repeat(np.arange(len(shape)), lengths)
        return cls(
            len(shape),
            rows,
            pa.nulls(len(rows), pa.string()) if labels is None else labels.flatten(),
            np.full(len(rows), np.nan) if values is None else values.flatten().to_numpy(zero_copy_only=False),
        )

    @classmethod
    def of_columns(cls, labels: list[pa.Array], values: list[Numbers]) -> Self:
        """From pairs of columns. A pair with no label is left out of its row."""
        size, width = len(values[0]), len(values)
        order = np.arange(size * width).reshape(width, size).T.ravel()
        names = pa.concat_arrays(labels).take(order)
        found = cls(size, np.repeat(np.arange(size), width), names, np.column_stack(values).ravel())
        return found.entries(mask_of(names.is_valid()))

    @property
    def counts(self) -> Rows:
        return np.bincount(self.rows, minlength=self.size)

    @property
    def positions(self) -> Rows:
        """Each entry's place in its row."""
        return np.arange(len(self.rows)) - self.offsets[self.rows]

    @property
    def offsets(self) -> Rows:
        return np.concatenate([[0], np.cumsum(self.counts)])

    def entries(self, keep: Mask) -> Self:
        if keep.all():
            return self
        return type(self)(self.size, self.rows[keep], self.labels.filter(keep), self.values[keep])

    def only(self, rows: Mask) -> Self:
        return self.entries(rows[self.rows])

    def any(self, entries: Mask) -> Mask:
        """The rows that have one of these entries."""
        return np.bincount(self.rows[entries], minlength=self.size) > 0

    def reported(self) -> Mask:
        return self.any(~np.isnan(self.values))

    def total(self, weights: Rows | int = 1) -> Numbers:
        return np.bincount(self.rows, np.nan_to_num(self.values) * weights, self.size).astype(float)

    def highest(self) -> Numbers:
        highest = np.full(self.size, np.nan)
        np.fmax.at(highest, self.rows, self.values)
        return highest

    def likeliest(self) -> pa.Array:
        """The first label with the highest probability."""
        winners = np.flatnonzero(self.values == self.highest()[self.rows])[::-1]
        found = np.full(self.size, -1)
        found[self.rows[winners]] = winners
        return self.labels.take(pa.array(found, mask=found < 0))

    def matches(self, labels: pa.Array) -> Mask:
        """The entries that are for their row's label in `labels`."""
        return mask_of(pc.equal(self.labels, labels.take(self.rows)))

    def label_at(self, positions: Rows) -> pa.Array:
        missing = (positions < 0) | (positions >= self.counts)
        return self.labels.take(pa.array(self.offsets[:-1] + positions, mask=missing))

    def joined(self, other: Self) -> Self:
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        rows = np.concatenate([self.rows, other.rows])
        order = np.argsort(rows, kind="stable")
        labels = pa.concat_arrays([self.labels, other.labels]).take(order)
        return type(self)(self.size, rows[order], labels, np.concatenate([self.values, other.values])[order])

    def _keys(self) -> Rows:
        codes = pc.fill_null(self.labels, "").dictionary_encode()
        keys: Rows = self.rows * len(codes.dictionary) + codes.indices.to_numpy()
        return keys

    def repeated(self) -> Mask:
        """The rows that name a label twice."""
        # Keys rise with the row, so sorting moves none to another row's place.
        return self.any(np.diff(np.sort(self._keys()), prepend=-1) == 0)

    def in_order_of(self, declared: Self) -> Self:
        """The declared labels first, whether or not they have a probability."""
        if not len(declared.rows):
            return self
        both = declared.joined(self)
        _, first, group = np.unique(both._keys(), return_index=True, return_inverse=True)
        values = np.full(len(first), np.nan)
        np.fmax.at(values, group, both.values)
        order = np.argsort(first)
        return type(self)(self.size, both.rows[first[order]], both.labels.take(first[order]), values[order])

    def as_lists(self) -> tuple[pa.Array, pa.Array]:
        offsets, missing = pa.array(self.offsets, pa.int32()), pa.array(self.counts == 0)
        labels = pa.ListArray.from_arrays(offsets, self.labels, mask=missing)
        return labels, pa.ListArray.from_arrays(offsets, nullable(self.values), mask=missing)
