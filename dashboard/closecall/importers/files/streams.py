"""Opens files as streams: folders, gzip, size limits and text encodings."""

import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import chardet

from closecall.model import limits
from closecall.model.errors import InputError, NotFoundError, Remedy

SUFFIXES = (".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xlsm")

ENCODING_SAMPLE_BYTES = 64 * 2**20


def stem_of(name: str) -> str:
    """Return a file's name without its extension, or the `(1)` or `copy` of a second download."""
    stem = Path(Path(name).name.removesuffix(".gz")).stem
    return re.sub(r"(?<=.)( ?\(\d{1,2}\)|( -)? [Cc]opy( \d+)?)+$", "", stem)


def files_in(folder: Path) -> list[Path]:
    """List the data files under a folder, except hidden ones and Excel's lock files."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.name.lower().removesuffix(".gz").endswith(SUFFIXES)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{folder} holds no CSV, TSV, JSON, JSONL, Parquet or xlsx file.")
    return found


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file as a seekable stream, unpacked if it is gzipped."""
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = stack.enter_context(path.open("rb"))
        except FileNotFoundError:
            raise NotFoundError("There is no such file. Check the path.") from None
        except OSError as error:
            raise InputError(f"The file cannot be read: {error.strerror}.") from None
        if not stream.seekable():  # A pipe.
            pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, stream)
        if stream.seek(0, io.SEEK_END) > limits.MAX_FILE_BYTES:
            raise InputError(
                f"The file is over {size_text(limits.MAX_FILE_BYTES)}. Split it into smaller files."
            )
        stream.seek(0)
        is_gzip = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        yield _unpacked(stream) if is_gzip else stream


def _unpacked(packed: IO[bytes]) -> IO[bytes]:
    stream = gzip.GzipFile(fileobj=packed, mode="rb")
    try:
        size = stream.seek(limits.MAX_UNPACKED_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError("The gzip data is damaged or cut short. Copy or download it again.") from None
    if size > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"The file unpacks to over {size_text(limits.MAX_UNPACKED_BYTES)}. Unpack it yourself, or split it."
        )
    stream.seek(0)
    return cast(IO[bytes], stream)


def encoding_of(content: bytes, stated: str | None) -> str:
    """Return the encoding that the user stated, or else the one detected. ASCII counts as UTF-8."""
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
    return InputError(f"The file is not text in {encoding}. Save it as plain text in UTF-8.", remedy)


def size_text(size: int) -> str:
    return f"{size / 2**30:g} GB" if size >= 2**30 else f"{size / 2**20:g} MB"
