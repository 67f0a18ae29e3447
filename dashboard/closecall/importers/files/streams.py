"""Paths to open streams: folders, gzip, size limits and text encodings."""

import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import charset_normalizer

from closecall.model import limits
from closecall.model.errors import InputError, NotFoundError

SUFFIXES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")

# What Excel and PowerShell write. Among every code page, short Western text is usually misjudged.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_SAMPLE_BYTES = 4 * 2**20
_FAIR_SAMPLE_BYTES = 256 * 2**20


def suffix_of(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def stem_of(name: str) -> str:
    return Path(Path(name).name.removesuffix(".gz")).stem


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


def encoding_of(stream: IO[bytes]) -> str:
    sample = stream.read(_SAMPLE_BYTES)
    stream.seek(0)
    if len(sample) == _SAMPLE_BYTES:  # End on a whole character.
        sample = sample[: max(sample.rfind(b"\n"), sample.rfind(b","))]
    # Ids and JSON look like noise to the library, so nothing is ruled out for being noisy.
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    fitting = [name for match in matches for name in match.could_be_from_charset]
    if sample and not fitting:
        raise InputError("It is not text, Parquet or xlsx. Save it as CSV or JSONL in UTF-8.")
    return "utf_8" if "utf_8" in fitting or not sample else fitting[0]


def size_text(size: int) -> str:
    return f"{size / 2**30:g} GB" if size >= 2**30 else f"{size / 2**20:g} MB"
