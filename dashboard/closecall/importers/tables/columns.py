"""A chunk's fields as typed arrays, with the rows that could not be read and why.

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
from closecall.importers.findings import MAX_PROBLEMS, Findings, shown
from closecall.importers.tables import cells, times
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import Place, as_text, column_at, spelled
from closecall.model.errors import Remedy
from closecall.model.limits import MAX_LABEL_LENGTH
from closecall.model.values import SPREADSHEET_ESCAPES

Mask = NDArray[np.bool_]
Numbers = NDArray[np.float64]  # NaN is a missing value.

_UTC = pa.timestamp("us", tz="UTC")
_YEARS_1_TO_9999 = (-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)
ROUNDING = 1e-6


@dataclass(frozen=True)
class Conventions:
    """How a file as a whole writes things, where one cell alone could be read two ways."""

    typed_by_hand: bool = False  # CSV or xlsx, where spaces around a cell mean nothing.
    decimal_mark: str | None = None
    day_first: bool | None = None
    percentages: frozenset[Place] = frozenset()


def mask_of(flags: pa.Array) -> Mask:
    mask: Mask = pc.fill_null(flags, False).to_numpy(zero_copy_only=False)
    return mask


def given(column: pa.Array) -> Mask:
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
    _texts: dict[Place, pa.Array] = field(default_factory=dict)

    @classmethod
    def of_text(cls, name: str, text: pa.Array) -> "Columns":
        return cls(
            Chunk(np.arange(len(text)), pa.table({name: text})), Layout({name: (name,)}), Conventions()
        )

    def __len__(self) -> int:
        return len(self.chunk)

    def fault(self, rows: Mask, reason: str | Callable[[int], str], *remedies: Remedy) -> None:
        if rows.any():
            self._faults.append((rows, (lambda _: reason) if isinstance(reason, str) else reason, remedies))

    def fault_in(
        self, source: str | Place, rows: Mask, words: str | Callable[[int], str], *remedies: Remedy
    ) -> None:
        """Rejects rows with a reason that quotes their cell."""

        def reason(row: int) -> str:
            cell = f"{spelled(self._place(source))}: {shown(self.text(source)[row].as_py())}"
            return f"{cell} {words if isinstance(words, str) else words(row)}."

        self.fault(rows, reason, *remedies)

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

    def _place(self, source: str | Place) -> Place:
        return self.layout.places.get(source, ()) if isinstance(source, str) else source

    def raw(self, source: str | Place) -> pa.Array:
        place = self._place(source)
        return column_at(self.chunk.cells, place) if place else pa.nulls(len(self), pa.string())

    def verbatim(self, source: str | Place) -> pa.Array:
        return as_text(self.raw(source))

    def text(self, source: str | Place) -> pa.Array:
        place = self._place(source)
        if place not in self._texts:
            text = self.verbatim(place)
            if self.layout.export and self.conventions.typed_by_hand:
                for pattern, replacement in SPREADSHEET_ESCAPES:
                    text = pc.replace_substring_regex(text, pattern, replacement)
            self._texts[place] = text
        return self._texts[place]

    def label(self, source: str | Place, longest: int = MAX_LABEL_LENGTH) -> pa.Array:
        """An id or a label, exactly as written."""
        text = self.text(source)
        if text.null_count == len(text):
            return text
        if self.conventions.typed_by_hand and not self.layout.export:
            text = pc.utf8_trim_whitespace(text)
        lengths = pc.utf8_length(text)
        self.fault_in(source, mask_of(pc.greater(lengths, longest)), f"is over {longest:,} characters long")
        return pc.if_else(pc.equal(lengths, 0), None, text)

    def meant(self, source: str) -> pa.Array:
        """A label as it is meant."""
        return respelled(self.label(source), self.layout.spellings)

    def parsed(self, source: str | Place, parse: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
        """Runs a parser once for each distinct cell. Its ValueError rejects the rows."""
        return self.parsed_from(source, self.text(source), parse, kind)

    def parsed_from(
        self, source: str | Place, text: pa.Array, parse: Callable[[str], Any], kind: pa.DataType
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
            self.fault_in(source, rows, lambda row: str(errors[coded.indices[row].as_py()]), *remedies)
        return pa.array(values, kind).take(coded.indices)

    def number(self, source: str | Place, parse: Callable[[str], float | None] | None = None) -> Numbers:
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
        self.fault_in(source, np.isinf(numbers), "is not a number")
        return np.where(np.isinf(numbers), np.nan, numbers)

    def share(self, source: str | Place) -> Numbers:
        """A number from 0 to 1."""
        numbers = self.number(source, cells.share)
        if self._place(source) in self.conventions.percentages:
            signed = mask_of(pc.match_substring(self.text(source), "%"))
            numbers = np.where(signed, numbers, np.round(numbers / 100, 14))
        self.fault_in(
            source, (numbers < 0) | (numbers > 1 + ROUNDING), "is not from 0 to 1; write 0.85 or 85%"
        )
        return np.minimum(numbers, 1)

    def amount(self, source: str) -> Numbers:
        numbers = self.number(source)
        self.fault_in(source, numbers < 0, "is below zero")
        return numbers

    def count(self, source: str) -> pa.Array:
        numbers = self.number(source)
        bad = (numbers < 0) | (numbers >= 2**31) | (numbers > np.floor(numbers))  # `%` is slow on NaN.
        self.fault_in(source, bad, "is not a whole number from 0 up")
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
            self.fault_in(
                source, (ticks < _YEARS_1_TO_9999[0]) | (ticks >= _YEARS_1_TO_9999[1]), "is not a date"
            )
            return moments
        return self.parsed(source, lambda cell: times.moment(cell, self.conventions.day_first), _UTC)
