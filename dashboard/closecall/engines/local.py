"""The built-in engine: a topic classifier that picks the label nearest in meaning to a trace."""

import base64
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from closecall.engines.labels import confidence_of, no_match_label, skip_if_no_match
from closecall.engines.local_embedding import MODEL, Embedder, Vector, load_embedder, unit
from closecall.model.definitions import Definition, Description, Evidence
from closecall.model.results import Answer
from closecall.model.traces import Trace
from closecall.stats.learning import fold_of

# The model's window is a few paragraphs, which a system prompt alone would fill. So a conversation is
# the sum of three vectors: the user's turns, the agent's last message and the names of its tools.


@dataclass(frozen=True)
class View:
    vector: Vector
    turns_omitted: int  # User and agent messages whose text was not read at all.
    turns_cut: int
    fold: int


def trace_fold(trace: Trace) -> int:
    return fold_of("\n".join(message.content for message in trace.conversation) or trace.id)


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
    return View(unit(np.sum(vectors, axis=0)), omitted, sum(part.cut for part in parts), trace_fold(trace))


@lru_cache(maxsize=4096)
def name_vector(embedder: Embedder, name: str, description: str | None = None) -> Vector:
    words = name.replace("_", " ")
    return embedder.embed(f"{words}: {description}" if description else words).vector


def _said(trace: Trace, role: str) -> list[str]:
    return [
        message.content for message in trace.conversation if message.role == role and message.content.strip()
    ]


# Half precision is ample for a direction, and halves what every list of versions carries.
STORED_VECTOR = np.dtype("<f2")


def encode_examples(examples: Mapping[str, Vector]) -> dict[str, str]:
    return {
        label: base64.b64encode(sums.astype(STORED_VECTOR).tobytes()).decode()
        for label, sums in examples.items()
    }


def decode_examples(encoded: Mapping[str, str]) -> dict[str, Vector]:
    return {
        label: np.frombuffer(base64.b64decode(text), STORED_VECTOR).astype(np.float32)
        for label, text in encoded.items()
    }


_TEMPERATURE = 0.05
# "None of these" means nothing as a text, so it wins when no label is this near.
_NO_MATCH_COSINE = 0.35


class LocalClassifier:
    """`examples` holds, for each label of a trained version, the sum of its traces' vectors.

    With several, each is for the traces of one fold, and was learned without them.
    """

    def __init__(
        self,
        definition: Definition,
        model_dir: Path | str | None = None,
        examples: Sequence[Mapping[str, Vector]] = ({},),
    ) -> None:
        self.definition = definition
        self._embedder = load_embedder(model_dir)
        self._prototypes = [
            np.stack([unit(self._label_vector(label) + learned.get(label, 0)) for label in definition.labels])
            for learned in examples
        ]

    def classify(self, trace: Trace) -> Answer:
        started = time.perf_counter()
        view = self.view(trace)
        if view is None:
            evidence = " or ".join(self.definition.evidence_used)
            return Answer(
                error=f"The trace has no {evidence} that the built-in engine can read.", model=MODEL
            )
        answer = self.answer(view)
        return answer.but(duration_ms=round((time.perf_counter() - started) * 1000, 1))

    def view(self, trace: Trace) -> View | None:
        return view_of(trace, self.definition.evidence_used, self._embedder)

    def answer(self, view: View) -> Answer:
        labels = list(self.definition.labels)
        cosines = (self._prototypes[view.fold % len(self._prototypes)] @ view.vector).astype(np.float64)
        if no_match := no_match_label(self.definition):
            labels.append(no_match)
            cosines = np.append(cosines, _NO_MATCH_COSINE)
        weights = np.exp((cosines - cosines.max()) / _TEMPERATURE)
        probabilities = dict(zip(labels, (weights / weights.sum()).round(6).tolist(), strict=True))
        choice = labels[int(cosines.argmax())]
        answer = Answer(
            choice=choice,
            confidence=confidence_of(self.definition, probabilities, choice),
            probabilities=probabilities,
            probability_source="similarity",
            model=MODEL,
            cost=0,
            turns_omitted=view.turns_omitted,
            turns_cut=view.turns_cut,
        )
        return skip_if_no_match(self.definition, answer)

    def _label_vector(self, label: str) -> Vector:
        what, not_for, examples = Description.read(self.definition.labels[label])
        if self.definition.kind == "noul" and what:
            vector = name_vector(self._embedder, what)  # "true" and "false" are no topics.
        else:
            vector = name_vector(self._embedder, label, what or None)
        if not (not_for or examples):
            return vector
        # Rocchio's usual weights. An embedding cannot read "not", so that text is subtracted instead.
        for weight, texts in ((0.75, examples), (-0.15, [not_for] * bool(not_for))):
            for text in texts:
                vector = vector + weight / len(texts) * name_vector(self._embedder, text)
        return unit(vector)
