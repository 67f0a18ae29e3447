"""The built-in engine: a topic classifier that picks the label nearest in meaning to a trace."""

import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from closecall.engines.labels import confidence_of, no_match_label, skip_if_no_match
from closecall.engines.local_embedding import MODEL, Vector, load_embedder, unit
from closecall.engines.local_view import View, name_vector, view_of
from closecall.model.definitions import Definition
from closecall.model.results import Answer
from closecall.model.traces import Trace

_TEMPERATURE = 0.05
# "None of these" means nothing as a text, so it wins when no label is this near.
_NO_MATCH_COSINE = 0.35


class LocalClassifier:
    """`examples` holds, for each label of a trained version, the sum of its traces' vectors."""

    def __init__(
        self,
        definition: Definition,
        model_dir: Path | str | None = None,
        examples: Mapping[str, Vector] | None = None,
    ) -> None:
        self.definition = definition
        self._embedder = load_embedder(model_dir)
        learned = examples or {}
        self._prototypes = np.stack(
            [unit(self._label_vector(label) + learned.get(label, 0)) for label in definition.labels]
        )

    def classify(self, trace: Trace) -> Answer:
        started = time.perf_counter()
        view = self.view(trace)
        if view is None:
            evidence = " or ".join(self.definition.evidence_used)
            return Answer(
                error=f"The trace has no {evidence} that the built-in engine can read.", model=MODEL
            )
        answer = self.answer(view)
        return answer.model_copy(update={"duration_ms": round((time.perf_counter() - started) * 1000, 1)})

    def view(self, trace: Trace) -> View | None:
        return view_of(trace, self.definition.evidence_used, self._embedder)

    def answer(self, view: View) -> Answer:
        labels = list(self.definition.labels)
        cosines = (self._prototypes @ view.vector).astype(np.float64)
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
        description = self.definition.labels[label]
        if self.definition.kind == "noul" and description:
            return name_vector(self._embedder, description)  # "true" and "false" are no topics.
        return name_vector(self._embedder, label, description)
