"""Reads probabilities in the layouts that people save them in, and holds them as flat arrays."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from closecall.importers.files.chunks import evaluate
from closecall.importers.findings import map_remedy, quote_cell
from closecall.importers.tables import cells
from closecall.importers.tables.columns import (
    ROUNDING,
    Columns,
    Mask,
    Numbers,
    mask_of,
    not_null,
    nullable,
    respelled,
)
from closecall.importers.tables.layouts import Scale
from closecall.importers.tables.table import as_text
from closecall.model.errors import Remedy
from closecall.model.limits import MAX_LABEL_LENGTH, MAX_LABELS

Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Distributions:
    size: int
    rows: Indices  # Ascending.
    labels: pa.Array
    values: Numbers  # NaN where a label is only declared.

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls(size, np.empty(0, np.int64), pa.array([], pa.string()), np.empty(0))

    @classmethod
    def of_lists(cls, labels: pa.Array | None, values: pa.Array | None) -> Self:
        """Build from a column of label lists and a column of number lists. Either may be None."""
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
        """Build from pairs of label and number columns. A pair with no label is left out of its row."""
        size, width = len(values[0]), len(values)
        order = np.arange(size * width).reshape(width, size).T.ravel()
        names = pa.concat_arrays(labels).take(order)
        found = cls(size, np.repeat(np.arange(size), width), names, np.column_stack(values).ravel())
        return found.entries(mask_of(names.is_valid()))

    @property
    def counts(self) -> Indices:
        return np.bincount(self.rows, minlength=self.size)

    @property
    def positions(self) -> Indices:
        """Each entry's index within its row."""
        return np.arange(len(self.rows)) - self.offsets[self.rows]

    @property
    def offsets(self) -> Indices:
        return np.concatenate([[0], np.cumsum(self.counts)])

    def entries(self, keep: Mask) -> Self:
        if keep.all():
            return self
        return type(self)(self.size, self.rows[keep], self.labels.filter(keep), self.values[keep])

    def only(self, rows: Mask) -> Self:
        return self.entries(rows[self.rows])

    def any(self, entries: Mask) -> Mask:
        """Flag the rows that hold at least one of the flagged entries."""
        return np.bincount(self.rows[entries], minlength=self.size) > 0

    def reported(self) -> Mask:
        return self.any(~np.isnan(self.values))

    def total(self, weights: Indices | int = 1) -> Numbers:
        return np.bincount(self.rows, np.nan_to_num(self.values) * weights, self.size).astype(float)

    def highest(self) -> Numbers:
        highest = np.full(self.size, np.nan)
        np.fmax.at(highest, self.rows, self.values)
        return highest

    def likeliest(self) -> pa.Array:
        """Return each row's likeliest label, or the first of those that tie."""
        winners = np.flatnonzero(self.values == self.highest()[self.rows])[::-1]
        found = np.full(self.size, -1)
        found[self.rows[winners]] = winners
        return self.labels.take(pa.array(found, mask=found < 0))

    def matches(self, labels: pa.Array) -> Mask:
        """Flag the entries whose label equals their row's value in `labels`."""
        return mask_of(pc.equal(self.labels, labels.take(self.rows)))

    def label_at(self, positions: Indices) -> pa.Array:
        missing = (positions < 0) | (positions >= self.counts)
        return self.labels.take(pa.array(self.offsets[:-1] + positions, mask=missing))

    def joined(self, other: Self) -> Self:
        if not len(self.rows) or not len(other.rows):
            return self if len(self.rows) else other
        rows = np.concatenate([self.rows, other.rows])
        order = np.argsort(rows, kind="stable")
        labels = pa.concat_arrays([self.labels, other.labels]).take(order)
        return type(self)(self.size, rows[order], labels, np.concatenate([self.values, other.values])[order])

    def _keys(self) -> Indices:
        codes = pc.fill_null(self.labels, "").dictionary_encode()
        keys: Indices = self.rows * len(codes.dictionary) + codes.indices.to_numpy()
        return keys

    def repeated(self) -> Mask:
        """Flag the rows that name a label twice."""
        # Keys rise with the row, so sorting moves none to another row's place.
        return self.any(np.diff(np.sort(self._keys()), prepend=-1) == 0)

    def in_order_of(self, declared: Self) -> Self:
        """Put each row's declared labels first, whether or not they have a probability."""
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


TRUE_SIDE_NAMES = {"noul", "ptrue", "probtrue", "probabilitytrue", "pyes", "probyes"}
MAX_TOTAL = 1.1  # Rounding each of many probabilities moves their sum by a few hundredths.

_ENTRIES = pa.list_(pa.struct({"label": pa.string(), "value": pa.float64()}))
_NOT_PROBABILITIES = 'is not a set of probabilities such as {"billing": 0.8, "other": 0.2}'


def read_options(columns: Columns) -> Distributions:
    if not columns.layout.has("options"):
        return Distributions.empty(len(columns))
    return Distributions.of_lists(columns.parsed("options", _option_list, pa.list_(pa.string())), None)


def read_probabilities(columns: Columns) -> Distributions:
    """Read each row's probabilities. A bare list is named by the options, or else by position."""
    found = _read_as_written(columns)
    if columns.layout.scale == "percent":
        found = replace(found, values=np.round(found.values / 100, 14))
    elif columns.layout.scale == "log":  # A softmax, since log-likelihoods need not share out 1.
        found = replace(found, values=np.exp(found.values - found.highest()[found.rows]))
        found = replace(found, values=np.round(found.values / found.total()[found.rows], 12))
    return replace(found, labels=respelled(found.labels, columns.layout.positions))


def scale_of(rows: list[list[float]]) -> Scale:
    """Infer whether distributions are written as shares of 1, as percentages or as logarithms."""
    numbers = [number for row in rows for number in row]
    if any(number % 1 for number in numbers) and max(numbers) < ROUNDING < -min(numbers):
        return "log"
    totals = [sum(row) for row in rows if row]
    is_percent = totals and max(numbers) > 10 and np.median(totals) > 10 and max(totals) <= 100 * MAX_TOTAL
    return "percent" if is_percent else "share"


def _read_as_written(columns: Columns) -> Distributions:
    layout = columns.layout
    if layout.two_labels:
        share, labels = (
            columns.share("probabilities"),
            [pa.repeat(one, len(columns)) for one in layout.two_labels],
        )
        values = [share if is_its else np.round(1 - share, 12) for is_its in layout.two_labels.values()]
        return Distributions.of_columns(labels, values).only(~np.isnan(share))
    if layout.by_label:
        labels = [pa.repeat(pa.scalar(label), len(columns)) for label in layout.by_label]
        return Distributions.of_columns(
            labels, [columns.number(path, cells.share) for path in layout.by_label.values()]
        )
    if layout.ranked:
        labels = [columns.label(label) for label, _ in layout.ranked]
        found = Distributions.of_columns(
            labels, [columns.number(number, cells.share) for _, number in layout.ranked]
        )
        columns.reject(found.repeated(), "The probabilities name one label twice.")
        return found
    if not layout.has("probabilities"):
        return Distributions.empty(len(columns))
    found = _from_typed(columns, columns.raw("probabilities")) or _from_text(columns)
    return _named(columns, found) if found.labels.null_count else found


def check(columns: Columns, found: Distributions, failed: Mask, noul: Mask) -> Distributions:
    """Reject the rows whose numbers cannot be a distribution. A failed call's zeros are dropped."""
    outside = found.any((found.values < -ROUNDING) | (found.values > 1 + ROUNDING))
    columns.reject(outside, "A probability is not from 0 to 1. Write 0.85 or 85%, not 85 or a logarithm.")
    total, reported = found.total(), found.reported()
    columns.reject(
        total > MAX_TOTAL + ROUNDING,
        lambda row: f"The probabilities add up to {total[row]:.3g}. They must add up to 1 at most.",
    )
    is_one_side = noul & (np.bincount(found.rows[~np.isnan(found.values)], minlength=found.size) == 1)
    columns.reject(reported & (total == 0) & ~failed & ~is_one_side, "Every probability is 0.")
    columns.reject(found.counts > MAX_LABELS, f"There are over {MAX_LABELS} labels.")
    lengths = pc.fill_null(pc.utf8_length(found.labels), 1).to_numpy()
    columns.reject(
        found.any((lengths == 0) | (lengths > MAX_LABEL_LENGTH)),
        f"A label in the probabilities is empty or over {MAX_LABEL_LENGTH} characters long.",
    )
    return replace(found, values=np.clip(found.values, 0, 1)).only(~(failed & (total == 0)))


def _from_typed(columns: Columns, raw: pa.Array) -> Distributions | None:
    """Read Parquet's maps, lists and structs of numbers. Return None for any other type."""
    if pa.types.is_map(raw.type) and pa.types.is_floating(raw.type.item_type):
        return _from_map(raw)
    if pa.types.is_list(raw.type) and raw.type.value_type == pa.float64():
        return Distributions.of_lists(None, raw)
    if pa.types.is_struct(raw.type) and raw.type.num_fields and all(f.type == pa.float64() for f in raw.type):
        labels = [pa.repeat(pa.scalar(part.name), len(columns)) for part in raw.type]
        found = Distributions.of_columns(labels, [part.to_numpy(False) for part in raw.flatten()])
        return found.entries(~np.isnan(found.values))  # A struct has every row's labels.
    return None


def _from_map(maps: pa.Array) -> Distributions:
    pairs = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
    labels, values = pairs.flatten().flatten()
    values = values if values.type == pa.float64() else as_text(values).cast(pa.float64())
    shape = Distributions.of_lists(pairs, None)
    return replace(shape, labels=as_text(labels), values=values.to_numpy(zero_copy_only=False))


def _from_text(columns: Columns) -> Distributions:
    text = columns.text("probabilities")
    found, done = Distributions.empty(len(columns)), ~not_null(text)
    for opening in "{[":
        rows = mask_of(pc.starts_with(text, opening))
        if rows.any():
            part = _from_json(text if rows.all() else pc.if_else(rows, text, None), named=opening == "{")
            clean = (part.counts > 0) & ~part.any(~np.isfinite(part.values))
            if opening == "{":
                columns.reject_cells("probabilities", part.repeated(), "names one label twice")
            found, done = found.joined(part.only(clean)), done | clean
    if done.all():
        return found
    rest = columns.parsed_from("probabilities", pc.if_else(done, None, text), entries_in, _ENTRIES)
    labels, values = rest.flatten().flatten()
    part = replace(Distributions.of_lists(rest, None), labels=labels, values=values.to_numpy(False))
    return found.joined(part)


def _from_json(text: pa.Array, named: bool) -> Distributions:
    """Read JSON cells' keys and values separately, which is about twice as fast as casting to a map."""
    members = "$.*" if named else "$[*]"
    numbers = f"TRY_CAST(try(json_extract_string(cell, '{members}')) AS DOUBLE[])"
    if not named:
        return Distributions.of_lists(None, evaluate(numbers, {"cell": text}))
    both = evaluate(f"{{'labels': try(json_keys(cell)), 'numbers': {numbers}}}", {"cell": text})
    return Distributions.of_lists(*both.flatten())


def _named(columns: Columns, found: Distributions) -> Distributions:
    options, unnamed = read_options(columns), ~not_null(found.labels)
    listed, declared = found.any(unnamed), options.counts
    counts = found.counts
    columns.reject(
        listed & (declared > 0) & (declared != counts),
        lambda row: f"There are {counts[row]} probabilities for {declared[row]} options.",
    )
    positions = found.positions
    by_option = options.labels.take(
        pa.array(options.offsets[found.rows] + positions, mask=positions >= declared[found.rows])
    )
    choice = columns.resolved_label("choice")
    worded = not_null(choice) & ~mask_of(pc.utf8_is_digit(choice)) & (not columns.layout.positions)
    columns.reject(
        listed & (declared == 0) & worded,
        "The probabilities are a list with no labels.",
        map_remedy("If a column names them", "options"),
        Remedy("To name them yourself", option="label_order", value="A,B,C"),
    )
    return replace(found, labels=pc.coalesce(found.labels, by_option, pa.array(positions).cast(pa.string())))


def entries_in(text: str) -> list[tuple[str | None, float | None]]:
    """Parse one cell of probabilities, in a spelling that the fast path does not know."""
    text = text.strip()
    if cells.is_nothing(text):
        return []
    if text[0] in "{[(":
        value = cells.structure(text)
        items = value.items() if isinstance(value, dict) else value
        if not isinstance(value, dict | list | tuple):
            raise ValueError(_NOT_PROBABILITIES)
    elif re.search("[:=]", text):
        parts = re.findall(r"\s*(.+?)\s*[:=]\s*(\d*[.,]?\d+(?:e-?\d+)?\s*%?)\s*(?:[,;| ]|$)", text)
        items = parts or [[]]
    elif re.search("[;|]", text):
        items = re.split("[;|]", text)
    else:
        return [("true", cells.share(text))]
    entries = [_entry(item) for item in items]
    labels = [label for label, _ in entries if label is not None]
    if len(set(labels)) < len(labels):
        raise ValueError("names one label twice")
    return entries


def _entry(item: Any) -> tuple[str | None, float | None]:
    while isinstance(item, list | tuple) and len(item) == 1:
        item = item[0]
    if isinstance(item, dict):
        label = next((item[key] for key in ("label", "name", "option", "class", "key") if key in item), None)
        numbers = [item[key] for key in ("probability", "prob", "p", "score", "value") if key in item]
        # Under other keys, the only text is the label and the only fraction is its probability.
        texts, floats = ([v for v in item.values() if isinstance(v, kind)] for kind in (str, float))
        label = texts[0] if label is None and len(texts) == 1 else label
        others = floats or [value for value in item.values() if type(value) is int]
        numbers = numbers or others * (len(others) == 1)
        item = [label, numbers[0]] if label is not None and numbers else []
    if not isinstance(item, list | tuple):
        return None, _number(item)
    if len(item) != 2:
        raise ValueError(_NOT_PROBABILITIES)
    if str(item[1]).lower() in ("true", "false") and re.fullmatch(r"-[\d.e-]+", str(item[0])):
        return None, _number(item[0])  # A log-likelihood, and whether greedy decoding would give it.
    label, value = reversed(item) if isinstance(item[0], float) and isinstance(item[1], str) else item
    return cells.label_text(label), _number(value)


def _number(value: Any) -> float | None:
    try:
        if value != value:
            raise ValueError
        return None if value is None else cells.share(str(value))
    except ValueError:
        raise ValueError(f"holds {quote_cell(value)}, which is not a number") from None


def _option_list(text: str) -> list[str]:
    if text.lstrip().startswith(("[", "{")):
        value = cells.structure(text)
        if not isinstance(value, list | tuple | dict):
            raise ValueError("is not a list of labels")
        items = [item.get("name", item.get("label")) if isinstance(item, dict) else item for item in value]
        options = [cells.label_text(item) for item in items]
    else:
        separator = next((mark for mark in "|;" if mark in text), ",")
        options = [part.strip() for part in text.split(separator) if part.strip()]
    if len(set(options)) < len(options):
        raise ValueError("names one label twice")
    return options
