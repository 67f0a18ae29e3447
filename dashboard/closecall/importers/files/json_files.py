"""JSONL, and JSON documents. Both are read a piece at a time, however large."""

import json
import re
from collections.abc import Iterator
from typing import IO

from closecall.importers.files.chunks import ASIDE, CHUNK_CHARACTERS, Chunk, json_chunk
from closecall.importers.files.streams import size_text
from closecall.importers.findings import Findings
from closecall.model import limits
from closecall.model.errors import InputError

_FILLER = re.compile(rf"(?:[\s,\ufeff]+|{ASIDE})*")


def skip_filler(text: str, at: int) -> int:
    """Return the offset of the next JSON value, past spaces, commas and comments."""
    gap = _FILLER.match(text, at)
    return gap.end() if gap else at


def is_json_lines(start: str) -> bool:
    """Whether the start of a text has one JSON object on each line."""
    lines = [line.strip() for line in start.split("\n", 50)[:50] if line.strip()]
    if not lines or lines[0] == "{" or lines[0].startswith("["):
        return False
    whole = sum(line.startswith("{") and line.endswith("}") for line in lines)
    return whole > len(lines) / 2 or (whole > 0 and all(line.startswith("{") for line in lines))


def line_blocks(text: IO[str], longest: int) -> Iterator[str]:
    """Yield a text in large blocks, each of which ends at the end of a line."""
    while block := text.read(CHUNK_CHARACTERS):
        room = longest - (len(block) - 1 - block.rfind("\n"))
        rest = "" if block.endswith("\n") else text.readline(room + 1)
        if len(rest) > room:
            raise _too_long(longest)
        yield block + rest


def read_json_lines(text: IO[str], findings: Findings) -> Iterator[Chunk]:
    first = 1
    for block in line_blocks(text, limits.MAX_RECORD_BYTES):
        # Files that were joined with `cat` have a byte-order mark at each seam.
        lines = block.replace("\n\ufeff", "\n").removesuffix("\n").split("\n")
        yield json_chunk(range(first, first + len(lines)), lines, findings)
        first += len(lines)


def read_json_document(text: IO[str], findings: Findings) -> Iterator[Chunk]:
    lines: list[int] = []
    texts: list[str] = []
    size = place = 0
    for line, value in _values(text):
        place = max(line, place + 1)  # Items that share a line are told apart by their position.
        lines.append(place)
        texts.append(value)
        size += len(value)
        if size > CHUNK_CHARACTERS:
            yield json_chunk(lines, texts, findings)
            lines, texts, size = [], [], 0
    if lines:
        yield json_chunk(lines, texts, findings)


def _values(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield the items of a top-level array, or else the top-level values, each with its line number."""
    decoder = json.JSONDecoder()
    buffer, at, line, in_array = "", 0, 1, False
    while True:
        start = skip_filler(buffer, at)
        line, at = line + buffer.count("\n", at, start), start
        if buffer.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        try:
            _, end = decoder.raw_decode(buffer, at)
        except RecursionError:
            raise InputError(
                f"Line {line}: the JSON is nested over {limits.MAX_NESTING} levels deep."
            ) from None
        except ValueError as error:
            # Only a fault in the last line that was read can be mended by reading more.
            fault = getattr(error, "pos", at)
            held = len(buffer) - at
            wanted = min(max(CHUNK_CHARACTERS, held), max(limits.MAX_RECORD_BYTES - held, 1))
            more = "" if "\n" in buffer[fault:] else text.read(wanted)
            if not more and at == len(buffer) and not in_array:
                return
            if not more:
                where = line + buffer.count("\n", at, fault)
                cause = "the file is cut short" if fault == len(buffer) else getattr(error, "msg", error)
                raise InputError(f"Line {where} is not valid JSON: {cause}. Mend it and try again.") from None
            if held >= limits.MAX_RECORD_BYTES:
                raise _too_long(limits.MAX_RECORD_BYTES) from None
            buffer, at = buffer[at:] + more, 0
        else:
            yield line, buffer[at:end]
            line, at = line + buffer.count("\n", at, end), end


def _too_long(longest: int) -> InputError:
    limit = size_text(longest)
    return InputError(f"One line or JSON object is over {limit}. Save the file with one record on each line.")
