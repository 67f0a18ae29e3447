"""Rows on their way into the database, as Arrow tables so that millions cost no Python loop.

Importers validate and the store joins. Times are UTC. `line` is the row's place in its file.
"""

import json
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from closecall.model.traces import Trace

_TIME = pa.timestamp("us", tz="UTC")

# A null says nothing: it neither erases nor contradicts a stored value.
TRACE_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "id": pa.string(),
        "timestamp": _TIME,
        "input": pa.string(),
        "output": pa.string(),
        "messages": pa.string(),  # JSON, as `trace_rows` writes it.
        "metadata": pa.string(),  # A JSON object.
        "duration_ms": pa.float64(),
        # Counted from `messages`; null when there are none.
        "turns": pa.int32(),
        "tool_calls": pa.int32(),
        "tool_errors": pa.int32(),
        "tools": pa.list_(pa.string()),
    }
)

RESULT_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "trace_id": pa.string(),
        "classifier": pa.string(),  # A valid key.
        "question": pa.string(),  # For a new classifier. Null: its own key.
        "kind": pa.string(),  # Never null. A noul's labels are "true" and "false".
        "model": pa.string(),  # Each key and model is a version...
        "version": pa.int32(),  # ...unless our own export numbers it.
        "trial": pa.int32(),  # Never null: 0 without trials.
        "choice": pa.string(),
        "expected": pa.string(),
        # Two lists of one length. Labels join the version in order of first appearance, so
        # a score's levels come worst first. A null probability only declares its label.
        "labels": pa.list_(pa.string()),
        "probabilities": pa.list_(pa.float64()),
        "probability_source": pa.string(),  # Null: imported.
        "confidence": pa.float64(),
        "min_confidence": pa.float64(),
        "score": pa.float64(),  # From 0 to 1. Null: worked out from the probabilities.
        "outcome": pa.string(),  # Null: worked out by the usual rule.
        "reason": pa.string(),
        "error": pa.string(),
        "duration_ms": pa.float64(),
        "cost": pa.float64(),
        "input_tokens": pa.int32(),
        "output_tokens": pa.int32(),
        "turns_omitted": pa.int32(),
        "turns_cut": pa.int32(),
    }
)

LABEL_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "trace_id": pa.string(),
        # The question itself, or a classifier whose question it is. With neither, the label
        # waits, and goes to each classifier that answers its trace.
        "question": pa.string(),
        "classifier": pa.string(),
        "label": pa.string(),
        "picked": pa.bool_(),  # True: someone chose which traces to label.
        # Our own label exports fill the rest, and a row with a reviewer goes back in as a review.
        "reviewer": pa.string(),
        "source": pa.string(),
        "blind": pa.bool_(),
        "note": pa.string(),
        "created_at": _TIME,
        "draw": pa.string(),
        # A sample's sheet fills these. Its text finds the trace again if a spreadsheet has changed the id.
        "sample": pa.int64(),
        "text": pa.string(),
    }
)


def trace_rows(traces: Iterable[tuple[int, Trace]]) -> pa.Table:
    """Rows for traces that are given with their line numbers."""
    return pa.Table.from_pylist([trace_row(line, trace) for line, trace in traces], schema=TRACE_ROWS)


def trace_row(line: int, trace: Trace) -> dict[str, Any]:
    row = {
        "line": line,
        "dataset": trace.dataset,
        "id": trace.id,
        "timestamp": trace.timestamp,
        "input": trace.input,
        "output": trace.output,
        "metadata": _compact(trace.metadata) if trace.metadata else None,
        "duration_ms": trace.duration_ms,
    }
    if not trace.messages:
        return row
    tools = [call.name for message in trace.messages for call in message.tool_calls]
    messages = [
        {"role": m.role, "content": "", **m.model_dump(exclude_defaults=True)} for m in trace.messages
    ]
    return row | {
        "messages": _compact(messages),
        "turns": sum(message.role in ("user", "assistant") for message in trace.messages),
        "tool_calls": len(tools),
        "tool_errors": sum(message.is_error for message in trace.messages),
        "tools": sorted(set(tools)),
    }


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
