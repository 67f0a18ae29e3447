"""Paths to open streams: folders, gzip, size limits and text encodings."""

import gzip
import io
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import chardet

from closecall.model import limits
from closecall.model.errors import InputError, NotFoundError, Remedy

SUFFIXES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")

ENCODING_SAMPLE_BYTES = 64 * 2**20
_FAIR_SAMPLE_BYTES = 256 * 2**20


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def stem_of(name: str) -> str:
    """A browser saves a second download as `name (1).csv`, and a file manager as `name copy.csv`."""
    stem = Path(Path(name).name.removesuffix(".gz")).stem
    return re.sub(r"(?<=.)( ?\(\d{1,2}\)|( -)? [Cc]opy( \d+)?)+$", "", stem)


def files_in(folder: Path) -> list[Path]:
    """The data files under a folder, without hidden ones and Excel's lock files."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and suffix_of(path.name) in SUFFIXES
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{folder} holds no CSV, TSV, JSON, JSONL, Parquet or xlsx file.")
    return found


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A seekable stream of the file's bytes, unpacked if they are gzipped."""
    try:
        stream = path.open("rb")
    except FileNotFoundError:
        raise NotFoundError("There is no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    with stream:
        if path.stat().st_size > limits.MAX_FILE_BYTES:
            raise InputError(f"It is over {size_text(limits.MAX_FILE_BYTES)}. Split it into smaller files.")
        packed = stream.peek(2)[:2] == b"\x1f\x8b"
        if stream.seekable() and not packed:
            yield stream
            return
        with tempfile.TemporaryFile() as copy:
            _copy(gzip.GzipFile(fileobj=stream) if packed else stream, copy, stream)
            yield copy


def _copy(source: io.BufferedIOBase, copy: IO[bytes], file: IO[bytes]) -> None:
    try:
        while block := source.read(2**20):
            size = copy.tell() + len(block)
            if size > limits.MAX_UNPACKED_BYTES or _is_heading_far_past(size, file):
                limit = size_text(limits.MAX_UNPACKED_BYTES)
                raise InputError(f"It unpacks to over {limit}. Unpack it yourself, or split it.")
            copy.write(block)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("The gzip data is damaged or cut short. Copy or download it again.") from None
    copy.seek(0)


def _is_heading_far_past(unpacked: int, file: IO[bytes]) -> bool:
    """Judged by the rate so far, so that gigabytes need not be written to find out."""
    if unpacked < _FAIR_SAMPLE_BYTES or not file.seekable():
        return False
    return unpacked * os.fstat(file.fileno()).st_size / file.tell() > 2 * limits.MAX_UNPACKED_BYTES


def encoding_of(content: bytes, stated: str | None) -> str:
    """The encoding that the user stated, or else the one detected. ASCII is read as UTF-8."""
    if stated:
        try:
            "".encode(stated)
        except (LookupError, ValueError):
            raise InputError(f"{stated!r} is not an encoding. Try utf-8 or cp1252.") from None
        return stated
    # Among DOS and Mac code pages too, a short Western text is often misjudged.
    found = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=ENCODING_SAMPLE_BYTES,
        compat_names=False,
    )["encoding"]
    return "utf-8" if found in (None, "ascii") else found


def not_text(encoding: str) -> InputError:
    remedy = Remedy("If it is in another encoding", option="encoding", value="NAME")
    return InputError(f"It is not text in {encoding}. Save it as plain text in UTF-8.", remedy)


def size_text(size: int) -> str:
    return f"{size / 2**30:g} GB" if size >= 2**30 else f"{size / 2**20:g} MB"
