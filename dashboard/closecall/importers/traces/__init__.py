"""Other tools' trace files, a module per format. Each trace becomes one conversation in order."""

from collections.abc import Sequence
from typing import Any

from closecall.importers.traces import agentrx, chat, failproof, langfuse, langsmith, otlp, phoenix, tau_bench
from closecall.importers.traces.conversation import paired
from closecall.importers.traces.found import Found, Record, TraceFormat
from closecall.importers.traces.messages import read_messages
from closecall.model.errors import InputError
from closecall.model.traces import Message

__all__ = ["FORMATS", "Found", "TraceFormat", "detect", "parse_messages"]

# The most particular first, since many formats have a field called `messages`.
FORMATS = (
    otlp.FORMAT,
    langsmith.FORMAT,
    phoenix.FORMAT,
    langfuse.FORMAT,
    failproof.EVENTS,
    failproof.EVALUATIONS,
    tau_bench.FORMAT,
    agentrx.FORMAT,
    chat.SHAREGPT,
    chat.ANTHROPIC,
    chat.OPENAI_CHAT,
    chat.OPENAI_RESPONSES,
    chat.MESSAGE_ROWS,
)


def detect(records: Sequence[Record]) -> TraceFormat | None:
    """The format of a file that starts with these records, or None for a plain table."""
    return next((form for form in FORMATS if any(map(form.recognises, records))), None)


def parse_messages(value: Any) -> list[Message]:
    """Chat messages in any vendor's spelling, as a list or as JSON text. Raises InputError otherwise."""
    try:
        return paired(read_messages(value))
    except RecursionError:
        raise InputError("the messages are nested too deeply") from None
