"""CSV and its relatives. Every cell is read as text."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from closecall.importers.files import grids
from closecall.importers.files.chunks import Chunk
from closecall.importers.files.json_files import line_blocks
from closecall.importers.files.streams import size_text
from closecall.importers.findings import Findings
from closecall.importers.names import is_known_name
from closecall.model import limits
from closecall.model.errors import InputError
from closecall.model.imports import ImportOptions

csv.field_size_limit(limits.MAX_ROW_BYTES)


def read_delimited(text: IO[str], options: ImportOptions, findings: Findings) -> Iterator[Chunk]:
    blocks = line_blocks(text, limits.MAX_ROW_BYTES)
    first = next(blocks, "")
    delimiter = delimiter_of(first)
    top = list(_first_rows(first, delimiter, options.header or 0))
    if not top:
        return
    line, names = grids.find_header(top, options, findings)
    # Where the header has a space after each delimiter, so do the rows, even before a quote.
    spaced = line > 0 and f"{delimiter} " in first.split("\n", line)[line - 1]
    for block in filter(None, chain(first.split("\n", line)[line:], blocks)):
        if not spaced and (chunk := _simple_chunk(block, line, names, delimiter)):
            yield chunk
            line += _line_count(block)
            continue
        rows = _Rows(block, text, delimiter, spaced, line)
        unended = None if block.endswith("\n") else line + _line_count(block)
        yield from grids.grid_chunks(rows, names, findings, unended)
        line = rows.line


def delimiter_of(text: str) -> str:
    """Guess the delimiter. A tab or semicolon wins a tie, since commas are common inside cells."""
    return max("\t;,|", key=lambda candidate: _fit(text, candidate))


def _line_count(block: str) -> int:
    return block.count("\n") + (not block.endswith("\n"))


def _first_rows(block: str, delimiter: str, more: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Yield the first rows, each with the line that it ends on."""
    reader = csv.reader(io.StringIO(block[: 2**20], newline=None), delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # A wrong delimiter can make nonsense of the quotes.
        for row in islice(filter(None, reader), grids.HEADER_SEARCH_ROWS + more):
            yield reader.line_num, row


def _fit(block: str, delimiter: str) -> tuple[int, int]:
    """Score a delimiter by the column names that it reveals, then by the rows that it splits alike."""
    rows = [row for _, row in _first_rows(block, delimiter) if len(row) > 1]
    names = max((sum(map(is_known_name, row)) for row in rows), default=0)
    return names if names > 1 else 0, max(Counter(map(len, rows)).values(), default=0)


def _simple_chunk(block: str, line: int, names: list[str], delimiter: str) -> Chunk | None:
    """Read a block with Arrow, which is much faster. Return None unless each line is one row."""
    if block.count('"') % 2:
        return None
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**30, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    longest = sum(pc.max(pc.binary_length(column)).as_py() or 0 for column in cells.columns)
    if len(cells) != _line_count(block) or longest > limits.MAX_ROW_BYTES:
        return None
    return grids.without_filler(Chunk(np.arange(line + 1, line + 1 + len(cells)), cells))


class _Rows:
    """Yields a block's rows with their line numbers. A quoted cell may run on past the block."""

    def __init__(self, block: str, rest: IO[str], delimiter: str, spaced: bool, line: int) -> None:
        self.line = line
        self._start, self._end = line, line + _line_count(block)
        self._row_bytes = 0
        self._reader = csv.reader(self._lines(block, rest), delimiter=delimiter, skipinitialspace=spaced)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        while self.line < self._end:
            try:
                row = next(self._reader)
            except csv.Error:
                raise self._unclosed() from None
            yield self.line + 1, row
            self.line, self._row_bytes = self._start + self._reader.line_num, 0

    def _lines(self, block: str, rest: IO[str]) -> Iterator[str]:
        for line in chain(io.StringIO(block), iter(lambda: rest.readline(limits.MAX_ROW_BYTES), "")):
            self._row_bytes += len(line.encode())
            if self._row_bytes > limits.MAX_ROW_BYTES:
                raise self._unclosed(f"starts a row of over {size_text(limits.MAX_ROW_BYTES)}, or ")
            yield line
        raise self._unclosed()

    def _unclosed(self, other_cause: str = "") -> InputError:
        cause = f"{other_cause}opens a quote that is never closed"
        return InputError(f'Line {self.line + 1} {cause}. Write a quote inside a cell as "".')
