"""Rows and columns as a person lays them out: a header that may have a title above it, and gaps."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.files.chunks import ASIDE, CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, check_width
from closecall.importers.findings import Findings
from closecall.importers.names import is_known_name
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions
from closecall.model.values import counted

HEADER_SEARCH_ROWS = 40


def find_header(
    top: Sequence[tuple[int, list[str]]], options: ImportOptions, findings: Findings
) -> tuple[int, list[str]]:
    """Return the last line that is not data, and the columns' names. `top` holds the first rows by line."""
    rows = [row for _, row in top]
    numbered = 0, [str(number) for number in range(1, max(map(len, rows)) + 1)]
    check_width(len(numbered[1]))
    if options.no_header:
        return numbered
    if options.header:
        for line, row in top:
            if line >= options.header:
                return line, column_names(row)
        raise InputError(f"The file has no line {options.header} to take as the header.")
    at = _header_position(rows, options.mapping.values())
    line, header = top[at]
    if _looks_like_data(header, rows[at + 1 :]):
        remedy = Remedy("If it is the header", option="header", value=str(line))
        findings.note(f"Line {line} looks like data, so the columns are named 1, 2, 3 and so on.", remedy)
        findings.taken["header"] = "0"
        return numbered
    findings.taken["header"] = str(line)
    above = [row for row in rows[:at] if any(map(str.strip, row))]
    if above:
        findings.note(
            f"Line {line} is read as the header, which leaves out {counted(len(above), 'row')} above it.",
            Remedy("If another line is the header", option="header", value="LINE"),
            Remedy("If there is none", option="no_header"),
        )
    return line, column_names(header)


def _looks_like_data(header: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row's cells recur in their columns, or are numbers like the ones below them."""
    if sum(map(is_known_name, header)) > 1 or all(map(is_known_name, header)):
        return False
    below = [row for row in below if row != header and len(row) == len(header)]
    shapes = [[re.sub(r"\d", "0", cell.strip()) for cell in row] for row in (header, *below)]
    alike = sum(
        any(row[at] == cell for row in below)
        or ("0" in shapes[0][at] and any(shape[at] == shapes[0][at] for shape in shapes[1:]))
        for at, cell in enumerate(header)
        if cell.strip()
    )
    return 2 * alike >= len(header) or (alike > 0 and not any(map(is_known_name, header)))


def _header_position(rows: Sequence[Sequence[str]], wanted: Iterable[str]) -> int:
    """Return the index of the header: the first row that names columns, or else the first wide one."""
    mapped = {name.casefold() for name in wanted if not name.isdecimal()}
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    # pandas and R leave the index's name blank.
    widths = [n + (n == len(row) - 1 > 1 and not row[0].strip()) for n, row in zip(widths, rows, strict=True)]
    if not any(widths):
        return 0
    usual = Counter(width for width in reversed(widths) if width).most_common(1)[0][0]
    known = [sum(is_known_name(cell) or cell.strip().casefold() in mapped for cell in row) for row in rows]
    wide = [at for at, width in enumerate(widths) if width >= usual]
    # A row of data may hold words such as `text` and `error`, but a header holds no fraction.
    worded = [not any(re.fullmatch(r"\s*-?\d*[.,]\d+\s*", cell) for cell in row) for row in rows]
    named = [at for at, count in enumerate(known) if (count >= 2 and worded[at]) or (count and at == wide[0])]
    return named[0] if named else wide[0]


def column_names(header: Sequence[str]) -> list[str]:
    """Return a distinct name for each column. Blank and repeated names are numbered."""
    check_width(len(header))
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = cell.strip().lstrip("#\ufeff").strip() or f"column {position}"
        while name in names:
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def grid_chunks(
    rows: Iterable[tuple[int, list[str]]], names: list[str], findings: Findings, unended: int | None = None
) -> Iterator[Chunk]:
    """Group rows into chunks. Short rows are padded, except on line `unended`, where a file may be cut."""
    lines: list[int] = []
    kept: list[list[str]] = []
    size = 0
    for line, row in rows:
        if len(row) != len(names):
            filled = [cell for cell in row if cell.strip()]
            if not filled or (len(row) == 1 and re.fullmatch(ASIDE, row[0])):
                continue
            if any(cell.strip() for cell in row[len(names) :]) or (len(row) < len(names) and line == unended):
                findings.reject(line, _width_fault(len(row), len(names)))
                continue
            row = (row + [""] * len(names))[: len(names)]
        lines.append(line)
        kept.append(row)
        size += sum(map(len, row))
        if len(lines) == CHUNK_ROWS or size > CHUNK_CHARACTERS:
            yield _chunk(lines, kept, names)
            lines, kept, size = [], [], 0
    if lines:
        yield _chunk(lines, kept, names)


def _width_fault(cells: int, columns: int) -> str:
    advice = "Put quotes around any text that holds the separator." if cells > columns else "Is it cut short?"
    return f"The row has {cells} cells and the header has {columns}. {advice}"


def _chunk(lines: list[int], rows: list[list[str]], names: list[str]) -> Chunk:
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return without_filler(Chunk(np.array(lines, np.int64), pa.table(columns, names=names)))


def without_filler(chunk: Chunk) -> Chunk:
    """Make blank cells null, and drop empty rows and repeats of the header."""
    empty, header = np.ones(len(chunk), bool), np.ones(len(chunk), bool)
    columns = {}
    for name, column in zip(chunk.cells.column_names, chunk.cells.columns, strict=True):
        blank = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
        empty &= blank.to_numpy()
        if header.any():
            same = pc.equal(pc.utf8_trim(column, " \ufeff"), name)
            header &= pc.or_(same, pc.and_(blank, name.startswith("column "))).to_numpy()
        columns[name] = pc.if_else(blank, None, column) if pc.any(blank).as_py() else column
    keep = ~(empty | (header & (len(columns) > 1)))
    cells = pa.table(columns)
    return Chunk(chunk.lines, cells) if keep.all() else Chunk(chunk.lines[keep], cells.filter(keep))
