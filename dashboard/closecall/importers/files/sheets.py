"""Excel workbooks and Parquet files."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from closecall.importers.files import grids
from closecall.importers.files.chunks import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, check_width
from closecall.importers.files.streams import size_text
from closecall.importers.findings import Findings
from closecall.importers.names import is_known_name
from closecall.model import limits
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions

_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)  # The last for a locked part.
_EXCEL_ROWS = 2**20


def read_parquet(stream: IO[bytes]) -> Iterator[Chunk]:
    try:
        file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
        check_width(len(file.schema_arrow))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        parts = (group.column(at) for group in groups for at in range(group.num_columns))
        size = sum(max(part.total_uncompressed_size, 8 * part.num_values) for part in parts)
        # A repeated text is stored once, so only reading some rows shows what they unpack to.
        for sample in islice(file.iter_batches(20), 1):
            size = max(size, _decoded(sample).nbytes * file.metadata.num_rows // max(len(sample), 1))
        if size > limits.MAX_FILE_BYTES:
            raise InputError(
                f"The file unpacks to over {size_text(limits.MAX_FILE_BYTES)}. Split it into smaller files."
            )
        rows = min(CHUNK_ROWS, max(20, CHUNK_CHARACTERS * file.metadata.num_rows // max(size, 1)))
        names, first = grids.column_names(file.schema_arrow.names), 1
        for batch in file.iter_batches(rows):
            yield Chunk(np.arange(first, first + len(batch)), _decoded(batch).rename_columns(names))
            first += len(batch)
    except (pa.ArrowException, OSError):
        raise InputError("The Parquet data is damaged or cut short. Export it again.") from None


def _decoded(batch: pa.RecordBatch) -> pa.Table:
    columns = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in batch.columns]
    return pa.table(columns, names=batch.schema.names)


def read_workbook(stream: IO[bytes], options: ImportOptions, findings: Findings) -> Iterator[Chunk]:
    import openpyxl  # Slow to import, and seldom needed.

    try:
        if sum(part.file_size for part in zipfile.ZipFile(stream).infolist()) > limits.MAX_WORKBOOK_BYTES:
            raise InputError(
                f"The file unpacks to over {size_text(limits.MAX_WORKBOOK_BYTES)}. Save it as CSV."
            )
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not read.
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        rows = _rows(_choose_sheet(book.worksheets, options.sheet, findings))
        top = list(islice(rows, grids.HEADER_SEARCH_ROWS + (options.header or 0)))
        if top:
            width = max(len(row) for _, row in top)
            top = [(line, row + [""] * (width - len(row))) for line, row in top]
            header, names = grids.find_header(top, options, findings)
            yield from grids.grid_chunks(
                (row for row in chain(top, rows) if row[0] > header), names, findings
            )
    except (*_ZIP_FAULTS, LookupError, SyntaxError, ValueError, TypeError):
        raise InputError(
            "The file is not an xlsx workbook that can be read. Unzip it, or save it as CSV."
        ) from None


def _choose_sheet(sheets: list[Any], name: str | None, findings: Findings) -> Any:
    titles = ", ".join(sheet.title for sheet in sheets)
    if name is not None:
        for sheet in sheets:
            if sheet.title.casefold() == name.casefold():
                return sheet
        raise InputError(f"The file has no sheet called {name!r}. Its sheets are: {titles}.")
    chosen = max(sheets, key=lambda sheet: (sheet.sheet_state == "visible", _known_names(sheet)))
    if sum(sheet.sheet_state == "visible" for sheet in sheets) > 1:
        findings.choices["sheet"], findings.taken["sheet"] = [sheet.title for sheet in sheets], chosen.title
        remedy = Remedy("To read another", option="sheet", value="NAME")
        findings.note(f"Only the sheet {chosen.title!r} is read. The sheets are: {titles}.", remedy)
    return chosen


def _known_names(sheet: Any) -> int:
    top = islice(_rows(sheet), grids.HEADER_SEARCH_ROWS)
    return max((sum(map(is_known_name, row)) for _, row in top), default=-1)


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some writers state them wrongly.
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        if line > _EXCEL_ROWS:  # Gaps are filled with blank rows, so a wrong number could take hours.
            raise ValueError("no worksheet has so many rows")
        row = [_text(value) for value in values]
        while row and not row[-1]:
            row.pop()
        if row:
            yield line, row


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
