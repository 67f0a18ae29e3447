"""A learned classifier: it reads other classifiers' answers and a trace's text, and gives its own probabilities."""

import base64
import io
import time
from collections.abc import Sequence

import numpy as np

from closecall.engines.local import STORED_VECTOR, name_vector, trace_fold, view_of
from closecall.engines.local_embedding import Embedder, load_embedder
from closecall.model.definitions import Definition, Evidence
from closecall.model.improve import LearnedModel
from closecall.model.results import REFUSED_AS, SOURCE_CHOICE, Answer
from closecall.model.traces import Trace
from closecall.stats.intervals import Counts, Reals
from closecall.stats.learning import FOLDS, Corrector, Heard, answer_by_fold, centred, fit_folds


def trace_vector(trace: Trace, evidence: Sequence[Evidence], embedder: Embedder) -> bytes:
    """Return the built-in engine's vector of a trace, or nothing if it has no text."""
    # It is rounded whether or not it is cached, so that answers repeat.
    view = view_of(trace, evidence, embedder)
    return view.vector.astype(STORED_VECTOR).tobytes() if view else b""


def as_matrix(vectors: Sequence[bytes], width: int) -> Reals:
    rows = np.zeros((len(vectors), width))
    for row, vector in zip(rows, vectors, strict=True):
        if vector and width:
            row[:] = np.frombuffer(vector, STORED_VECTOR)
    return rows


def hear(answers: Sequence[Answer], labels: Sequence[str]) -> Heard:
    """Lay out one source's answers. A confidence with no probabilities goes to the choice, and the rest is shared."""
    column = {label: position for position, label in reversed(list(enumerate(labels)))}
    probabilities, chosen = np.zeros((2, len(answers), len(labels)))
    for row, answer in enumerate(answers):
        chosen[row, column[str(answer.choice)]] = 1
        for label in answer.probabilities.keys() & column.keys():
            probabilities[row, column[label]] = answer.probabilities[label]
        if not answer.probabilities and answer.confidence is not None:
            rest = (1 - answer.confidence) / max(len(labels) - 1, 1)
            probabilities[row] = np.where(chosen[row], answer.confidence, rest)
    return Heard(probabilities, chosen)


def learn(
    labels: list[str],
    sources: list[list[Answer]],
    vectors: list[bytes],
    gold: Counts,
    folds: Counts,
    embedder: Embedder | None,
) -> str:
    """Fit the five correctors, and return them as a NumPy archive in base 64. Without an embedder, no text is read."""
    names = np.array([name_vector(embedder, label) if embedder else [] for label in labels], np.float64)
    raw = as_matrix(vectors, names.shape[1])
    centre = raw.sum(axis=0) / max(int(raw.any(axis=1).sum()), 1)
    heard = [hear(answers, labels) for answers in sources]
    correctors = fit_folds(heard, centred(raw, centre), centred(names, centre), gold, folds)
    file = io.BytesIO()
    np.savez_compressed(
        file,
        centre=centre.astype(np.float32),
        weights=np.array([one.weights for one in correctors], np.float32),
        confusions=np.array([one.confusions for one in correctors], np.float32),
        text=np.array([one.text for one in correctors], STORED_VECTOR),
    )
    return base64.b64encode(file.getvalue()).decode()


class LearnedClassifier:
    """`labels` are the definition's labels by today's names, which is how its sources' answers name them."""

    def __init__(self, definition: Definition, model: LearnedModel, labels: list[str]) -> None:
        self.definition, self.model, self._labels = definition, model, labels
        stored = np.load(io.BytesIO(base64.b64decode(model.arrays)), allow_pickle=False)
        arrays = {name: array.astype(np.float64) for name, array in stored.items()}
        self._centre = arrays["centre"]
        self._correctors = [
            Corrector(arrays["weights"][fold], arrays["confusions"][fold], arrays["text"][fold])
            for fold in range(FOLDS)
        ]

    def classify(self, trace: Trace, heard: Sequence[Answer]) -> Answer:
        """Correct the answers that its sources gave about one trace."""
        if refusal := self.refusal(heard):
            return refusal
        started = time.perf_counter()
        vector = trace_vector(trace, self.model.evidence, load_embedder()) if self.model.evidence else b""
        (answer,) = self.correct([heard], [vector], np.array([trace_fold(trace)]))
        own_ms = round((time.perf_counter() - started) * 1000, 1)
        return answer.but(duration_ms=answer.duration_ms and answer.duration_ms + own_ms)

    def refusal(self, heard: Sequence[Answer]) -> Answer | None:
        """Return the error for answers that it was never taught to correct, if these are such."""
        for ref, model, answer in zip(self.definition.corrects, self.model.source_models, heard, strict=True):
            if answer.error is not None:
                return Answer(error=f"{ref}: {answer.error}")
            if answer.skipped or answer.choice is None:
                return Answer(skipped=True, model=self._model_name)
            if answer.model != model:
                taught_on = model or "another model"
                problem = f"{ref} was answered by {answer.model}, but the corrections are for {taught_on}."
                return Answer(error=problem, details={REFUSED_AS: "other_model"})
            if answer.choice not in self._labels:
                problem = f"{ref} chose {answer.choice}, a label that came after it learned."
                return Answer(error=problem, details={REFUSED_AS: "new_label"})
        return None

    def correct(
        self, heard: Sequence[Sequence[Answer]], vectors: Sequence[bytes], folds: Counts
    ) -> list[Answer]:
        """Correct many traces' answers at once. `heard` has each trace's answers, none of which it refuses."""
        sources = [hear(answers, self._labels) for answers in zip(*heard, strict=True)]
        texts = centred(as_matrix(vectors, len(self._centre)), self._centre)
        rows = answer_by_fold(self._correctors, sources, texts, folds).round(6)
        return [self._answer(row, answers) for row, answers in zip(rows, heard, strict=True)]

    def _answer(self, probabilities: Reals, heard: Sequence[Answer]) -> Answer:
        spelled = list(self.definition.labels)
        costs, durations = [one.cost for one in heard], [one.duration_ms for one in heard]
        return Answer(
            choice=spelled[int(probabilities.argmax())],
            confidence=None if self.definition.kind == "noul" else float(probabilities.max()),
            probabilities=dict(zip(spelled, probabilities.tolist(), strict=True)),
            probability_source="learned",
            model=self._model_name,
            cost=None if None in costs else sum(filter(None, costs)),
            duration_ms=None if None in durations else sum(filter(None, durations)),
            details={SOURCE_CHOICE: heard[0].choice},
        )

    @property
    def _model_name(self) -> str:
        return f"learned from {' and '.join(self.definition.corrects)}"
