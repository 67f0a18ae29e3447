"""Converts a chunk's columns to typed arrays, and keeps the reason for each row that it rejects.

Clean columns are converted by Arrow. In any other, each distinct cell goes through a Python parser.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from closecall.importers.files.chunks import Chunk
from closecall.importers.findings import MAX_PROBLEMS, Findings, quote_cell
from closecall.importers.tables import cells
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import ColumnPath, as_text, column_at, dotted
from closecall.model.errors import Remedy
from closecall.model.limits import MAX_LABEL_LENGTH
from closecall.model.values import SPREADSHEET_ESCAPES

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]  # NaN is a missing value.

_UTC = pa.timestamp("us", tz="UTC")
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)
ROUNDING = 1e-3  # fastText, for one, reports a probability of 1.00001.


@dataclass(frozen=True)
class Conventions:
    """How a file as a whole writes things, where one cell alone could be read two ways."""

    typed_by_hand: bool = False  # CSV or xlsx, where spaces around a cell mean nothing.
    decimal_mark: str | None = None
    day_first: bool | None = None
    percentages: frozenset[ColumnPath] = frozenset()
    logarithms: frozenset[ColumnPath] = frozenset()


def mask_of(flags: pa.Array) -> Mask:
    mask: Mask = pc.fill_null(flags, False).to_numpy(zero_copy_only=False)
    return mask


def not_null(column: pa.Array) -> Mask:
    return mask_of(column.is_valid())


def respelled(labels: pa.Array, spellings: Mapping[str, str | None]) -> pa.Array:
    if not spellings:
        return labels
    at = pc.index_in(pc.utf8_trim_whitespace(labels), pa.array(list(spellings)))
    return pc.if_else(at.is_valid(), pa.array(spellings.values(), pa.string()).take(at), labels)


def nullable(numbers: Numbers, kind: pa.DataType | None = None) -> pa.Array:
    return pa.array(numbers, from_pandas=True).cast(kind or pa.float64())


@dataclass
class Columns:
    chunk: Chunk
    layout: Layout
    conventions: Conventions
    _faults: list[tuple[Mask, Callable[[int], str], tuple[Remedy, ...]]] = field(default_factory=list)
    _texts: dict[ColumnPath, pa.Array] = field(default_factory=dict)

    @classmethod
    def of_text(cls, name: str, text: pa.Array) -> "Columns":
        return cls(
            Chunk(np.arange(len(text)), pa.table({name: text})), Layout({name: (name,)}), Conventions()
        )

    def __len__(self) -> int:
        return len(self.chunk)

    def reject(self, rows: Mask, reason: str | Callable[[int], str], *remedies: Remedy) -> None:
        if rows.any():
            self._faults.append((rows, (lambda _: reason) if isinstance(reason, str) else reason, remedies))

    def reject_cells(
        self, source: str | ColumnPath, rows: Mask, words: str | Callable[[int], str], *remedies: Remedy
    ) -> None:
        """Reject rows, with a reason that quotes their cell in this column."""

        def reason(row: int) -> str:
            cell = f"{dotted(self._path(source))}: {quote_cell(self.text(source)[row].as_py())}"
            return f"{cell} {words if isinstance(words, str) else words(row)}."

        self.reject(rows, reason, *remedies)

    def good_rows(self, findings: Findings) -> Mask:
        bad = np.zeros(len(self), bool)
        for rows, _, _ in self._faults:
            bad |= rows
        # Rows that came from one record go in together or not at all.
        lines, first = np.unique(self.chunk.lines[bad], return_index=True)
        for line, row in zip(lines, np.flatnonzero(bad)[first][:MAX_PROBLEMS], strict=False):
            reason, remedies = next((why, ways) for rows, why, ways in self._faults if rows[row])
            findings.reject(int(line), reason(int(row)), *remedies)
        findings.rejected += max(0, len(lines) - MAX_PROBLEMS)
        return ~np.isin(self.chunk.lines, lines)

    def _path(self, source: str | ColumnPath) -> ColumnPath:
        return self.layout.paths.get(source, ()) if isinstance(source, str) else source

    def raw(self, source: str | ColumnPath) -> pa.Array:
        path = self._path(source)
        return column_at(self.chunk.cells, path) if path else pa.nulls(len(self), pa.string())

    def verbatim(self, source: str | ColumnPath) -> pa.Array:
        return as_text(self.raw(source))

    def text(self, source: str | ColumnPath) -> pa.Array:
        path = self._path(source)
        if path not in self._texts:
            text = self.verbatim(path)
            if self.layout.export and self.conventions.typed_by_hand:
                for pattern, replacement in SPREADSHEET_ESCAPES:
                    text = pc.replace_substring_regex(text, pattern, replacement)
            self._texts[path] = text
        return self._texts[path]

    def label(self, source: str | ColumnPath, longest: int = MAX_LABEL_LENGTH) -> pa.Array:
        """Return a column of ids or labels as written, and reject any that are too long."""
        text = self.text(source)
        if text.null_count == len(text):
            return text
        if self.conventions.typed_by_hand and not self.layout.export:
            text = pc.utf8_trim_whitespace(text)
        lengths = pc.utf8_length(text)
        self.reject_cells(
            source, mask_of(pc.greater(lengths, longest)), f"is over {longest:,} characters long"
        )
        return pc.if_else(pc.equal(lengths, 0), None, text)

    def resolved_label(self, source: str) -> pa.Array:
        """Return a column of labels, with placeholders blanked and numbers replaced by names."""
        return respelled(self.label(source), self.layout.spellings)

    def parsed(self, source: str | ColumnPath, parse: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
        """Run a parser once for each distinct cell, and reject the rows on which it raises ValueError."""
        return self.parsed_from(source, self.text(source), parse, kind)

    def parsed_from(
        self, source: str | ColumnPath, text: pa.Array, parse: Callable[[str], Any], kind: pa.DataType
    ) -> pa.Array:
        coded = text.dictionary_encode()
        values, errors = [], {}
        for code, cell in enumerate(coded.dictionary.to_pylist()):
            try:
                values.append(parse(cell))
            except ValueError as error:
                values.append(None)
                errors[code] = error
        for failure in {type(error) for error in errors.values()}:
            codes = pc.fill_null(coded.indices, -1).to_numpy()
            rows = np.isin(codes, [code for code, error in errors.items() if type(error) is failure])
            remedies = getattr(failure, "remedies", ())
            self.reject_cells(source, rows, lambda row: str(errors[coded.indices[row].as_py()]), *remedies)
        return pa.array(values, kind).take(coded.indices)

    def number(self, source: str | ColumnPath, parse: Callable[[str], float | None] | None = None) -> Numbers:
        raw, mark = self.raw(source), self.conventions.decimal_mark
        if raw.null_count == len(raw):
            return np.full(len(self), np.nan)
        try:
            if mark == "," and pa.types.is_string(raw.type):
                raise pa.ArrowInvalid("1.234 is a thousand and more here")
            # Through text, so that a float32 0.7 stays 0.7 and meets a floor of 0.7.
            values = (raw if raw.type == pa.float64() else self.text(source)).cast(pa.float64())
        except pa.ArrowInvalid:
            values = self.parsed(source, parse or (lambda cell: cells.number(cell, mark)), pa.float64())
        numbers: Numbers = values.to_numpy(zero_copy_only=False)
        self.reject_cells(source, np.isinf(numbers), "is not a number")
        return np.where(np.isinf(numbers), np.nan, numbers)

    def share(self, source: str | ColumnPath) -> Numbers:
        """Return a column of numbers from 0 to 1, and reject the rows outside that range."""
        numbers = self.number(source, cells.share)
        if self._path(source) in self.conventions.percentages:
            signed = mask_of(pc.match_substring(self.text(source), "%"))
            numbers = np.where(signed, numbers, np.round(numbers / 100, 14))
        elif self._path(source) in self.conventions.logarithms:
            numbers = np.exp(np.minimum(numbers, 1))
        self.reject_cells(
            source, (numbers < -ROUNDING) | (numbers > 1 + ROUNDING), "is not from 0 to 1; write 0.85 or 85%"
        )
        return np.clip(numbers, 0, 1)

    def amount(self, source: str) -> Numbers:
        numbers = self.number(source)
        self.reject_cells(source, numbers < 0, "is below zero")
        return numbers

    def count(self, source: str) -> pa.Array:
        numbers = self.number(source)
        bad = (numbers < 0) | (numbers >= 2**31) | (numbers > np.floor(numbers))  # `%` is slow on NaN.
        self.reject_cells(source, bad, "is not a whole number from 0 up")
        return nullable(np.where(bad, np.nan, numbers), pa.int32())

    def flag(self, source: str) -> pa.Array:
        return pc.equal(self.parsed(source, cells.side, pa.string()), "true")

    def time(self, source: str) -> pa.Array:
        raw = self.raw(source)
        typed = pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type)
        for kind in (_UTC, pa.timestamp("us")):
            try:
                moments = (raw if typed else self.text(source)).cast(kind, safe=not typed).cast(_UTC)
            except pa.ArrowException:
                continue
            ticks = pc.fill_null(moments.cast(pa.int64()), 0).to_numpy()
            self.reject_cells(
                source, (ticks < _YEARS_1_TO_9999[0]) | (ticks >= _YEARS_1_TO_9999[1]), "is not a date"
            )
            return moments
        return self.parsed(source, lambda cell: cells.moment(cell, self.conventions.day_first), _UTC)
