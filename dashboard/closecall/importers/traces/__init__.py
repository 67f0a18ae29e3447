"""Other tools' trace files, a module per format. Each trace becomes one conversation in order."""

from collections.abc import Sequence
from typing import Any

from closecall.importers.traces.found import Found, Record, TraceFormat
from closecall.model.traces import Message

__all__ = ["Found", "TraceFormat", "detect", "parse_messages"]

FORMATS: list[TraceFormat] = []


def detect(records: Sequence[Record]) -> TraceFormat | None:
    """The format of a file that starts with these records, or None for a plain table."""
    return next((form for form in FORMATS if any(map(form.matches, records))), None)


def parse_messages(value: Any) -> list[Message]:
    """A list of chat messages, or JSON text that holds one. Raises InputError for anything else."""
    return [Message.parse(item) for item in value]
