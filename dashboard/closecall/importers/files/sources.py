"""Any file as chunks of rows. Its content says what it is, whatever its name."""

import io
from collections.abc import Iterator
from typing import IO

from closecall.importers.files import json_files
from closecall.importers.files.chunks import Chunk
from closecall.importers.files.delimited import read_delimited
from closecall.importers.files.sheets import read_parquet, read_workbook
from closecall.importers.files.streams import encoding_of
from closecall.importers.findings import Findings
from closecall.importers.tables.layouts import export_of
from closecall.model.errors import InputError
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

    encoding = options.encoding or encoding_of(stream)
    if not options.encoding and not encoding.startswith("utf"):
        findings.note(
            f"The text was read as {encoding}. If letters look wrong, name another with --encoding."
        )
    start = stream.read(2**18).decode(encoding, "ignore")
    start = start[json_files.skip_filler(start, 0) :]
    stream.seek(0)
    if start[:200].count("\0") > 4:
        raise InputError("It is not text, Parquet or xlsx. Save it as UTF-8, or name its --encoding.")
    is_lines = json_files.is_json_lines(start.replace("\r", "\n"))
    name = "JSONL" if is_lines else "JSON" if start[:1] in ("{", "[") else "CSV"
    # In our own CSV a carriage return inside a cell is part of the text. Elsewhere it ends a line.
    ours = name == "CSV" and "\n" in start and export_of(start.partition("\n")[0].split(","))
    return name, _read_text(
        io.TextIOWrapper(stream, encoding, newline="\n" if ours else None), name, options, findings
    )


def _read_text(text: IO[str], name: str, options: ImportOptions, findings: Findings) -> Iterator[Chunk]:
    try:
        if text.read(1) != "\ufeff":
            text.seek(0)
        if name == "CSV":
            yield from read_delimited(text, options.mapping.values(), findings)
        elif name == "JSONL":
            yield from json_files.read_json_lines(text, findings)
        else:
            yield from json_files.read_json_document(text, findings)
    except UnicodeError as error:
        advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
        raise InputError(f"Part of it is not {getattr(error, 'encoding', 'valid')} text. {advice}") from None
    finally:
        text.close()
