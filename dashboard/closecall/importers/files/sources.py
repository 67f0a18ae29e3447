"""Any file as chunks of rows. Its content says what it is, whatever its name."""

import io
from collections.abc import Iterator
from typing import IO

from closecall.importers.files import json_files
from closecall.importers.files.chunks import Chunk
from closecall.importers.files.delimited import read_delimited
from closecall.importers.files.sheets import read_parquet, read_workbook
from closecall.importers.files.streams import ENCODING_SAMPLE_BYTES, encoding_of, not_text
from closecall.importers.findings import Findings
from closecall.importers.tables.layouts import export_of
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions


def read_source(stream: IO[bytes], options: ImportOptions, findings: Findings) -> tuple[str, Iterator[Chunk]]:
    """The name of the file's format, and its rows."""
    magic = stream.read(4)
    stream.seek(0)
    if magic == b"PAR1":
        return "Parquet", read_parquet(stream)
    if magic == b"PK\x03\x04":
        return "xlsx", read_workbook(stream, options.sheet, options.mapping.values(), findings)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError("It is an old or password-protected Excel file. Save it as plain xlsx or CSV.")

    encoding = encoding_of(stream.read(ENCODING_SAMPLE_BYTES), options.encoding)
    stream.seek(0)
    if not options.encoding and not encoding.startswith("utf"):
        remedy = Remedy("If letters look wrong", option="encoding", value="NAME")
        findings.note(f"The text was read as {encoding}.", remedy)
    start = stream.read(2**18).decode(encoding, "ignore")
    start = start[json_files.skip_filler(start, 0) :]
    stream.seek(0)
    if start[:200].count("\0") > 4:
        raise not_text(encoding)
    is_lines = json_files.is_json_lines(start.replace("\r", "\n"))
    name = "JSONL" if is_lines else "JSON" if start[:1] in ("{", "[") else "CSV"
    # In our own CSV a carriage return inside a cell is part of the text. Elsewhere it ends a line.
    ours = name == "CSV" and "\n" in start and export_of(start.partition("\n")[0].split(","))
    text = io.TextIOWrapper(stream, encoding, newline="\n" if ours else None)
    return name, _read_text(text, name, options, findings)


def _read_text(
    text: io.TextIOWrapper, name: str, options: ImportOptions, findings: Findings
) -> Iterator[Chunk]:
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        if name == "CSV":
            yield from read_delimited(text, options.mapping.values(), findings)
        elif name == "JSONL":
            yield from json_files.read_json_lines(text, findings)
        else:
            yield from json_files.read_json_document(text, findings)
    except UnicodeError:
        raise not_text(text.encoding) from None
    finally:
        text.close()
