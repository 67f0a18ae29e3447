"""Other tools' trace files, a module per format. Each trace becomes one conversation in order."""

from collections.abc import Sequence
from typing import Any

from closecall.importers.traces import chat, failproof, langfuse, langsmith, otlp, phoenix, tau_bench
from closecall.importers.traces.found import ReadItem, Record, TraceFormat
from closecall.importers.traces.messages import pair_tool_calls, read_messages
from closecall.model.errors import InputError
from closecall.model.traces import Message

__all__ = ["FORMATS", "ReadItem", "TraceFormat", "detect", "parse_messages"]

# The most particular first, since many formats have a field called `messages`.
FORMATS = (
    otlp.FORMAT,
    langsmith.FORMAT,
    phoenix.FORMAT,
    langfuse.FORMAT,
    failproof.EVENTS,
    failproof.EVALUATIONS,
    tau_bench.TAU_BENCH,
    tau_bench.AGENTRX,
    chat.SHAREGPT,
    chat.ANTHROPIC,
    chat.OPENAI_CHAT,
    chat.OPENAI_RESPONSES,
    chat.MESSAGE_ROWS,
)


def detect(records: Sequence[Record]) -> TraceFormat | None:
    """Return the trace format of a file that starts with these records, or None for a plain table."""
    found = next((form for form in FORMATS if any(map(form.recognises, records))), None)
    return found or (chat.MESSAGE_ROWS if chat.is_turn_log(records) else None)


def parse_messages(value: Any) -> list[Message]:
    """Parse chat messages in any vendor's spelling, from a list or JSON text, or raise InputError."""
    try:
        return pair_tool_calls(read_messages(value))
    except RecursionError:
        raise InputError("the messages are nested too deeply") from None
