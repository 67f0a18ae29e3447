"""What the built-in engine reads of a trace.

The model's window is a few paragraphs, which a system prompt alone would fill. So a conversation is
the sum of three vectors: the user's turns, the agent's last message and the names of its tools.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from closecall.engines.local_embedding import Embedder, Vector, unit
from closecall.model.definitions import Evidence
from closecall.model.traces import Trace


@dataclass(frozen=True)
class View:
    vector: Vector
    turns_omitted: int  # User and agent messages whose text was not read at all.
    turns_cut: int


def view_of(trace: Trace, evidence: Sequence[Evidence], embedder: Embedder) -> View | None:
    """None when the evidence holds no text. Metadata is never read."""
    asked, replied = _said(trace, "user"), _said(trace, "assistant")
    tools: list[str] = []
    if "messages" in evidence:
        tools = [call.name for message in trace.messages for call in message.tool_calls]
    else:
        asked = ([trace.input] if trace.input else asked[:1]) if "input" in evidence else []
        replied = ([trace.output] if trace.output else replied[-1:]) if "output" in evidence else []
    parts = [embedder.embed(*texts) for texts in (asked, replied[-1:]) if any(map(str.strip, texts))]
    vectors = [part.vector for part in parts]
    if tools:
        vectors.append(unit(np.sum([name_vector(embedder, name) for name in tools], axis=0)))
    if not vectors:
        return None
    omitted = len(asked) + len(replied) - sum(part.texts_read for part in parts)
    return View(unit(np.sum(vectors, axis=0)), omitted, sum(part.cut for part in parts))


@lru_cache(maxsize=4096)
def name_vector(embedder: Embedder, name: str, description: str | None = None) -> Vector:
    words = name.replace("_", " ")
    return embedder.embed(f"{words}: {description}" if description else words).vector


def _said(trace: Trace, role: str) -> list[str]:
    return [
        message.content for message in trace.conversation if message.role == role and message.content.strip()
    ]
