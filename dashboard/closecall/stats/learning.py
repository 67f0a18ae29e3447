"""Learns to correct classifiers' answers from gold labels.

Each label of each trace gets a few clues, and the answer is the softmax of their weighted sum. All labels share the
weights, so a hundred gold labels are enough even for 150 options.
"""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.special

from closecall.stats.intervals import Counts, Reals

FOLDS = 5
_TEXT_SCALE = 3  # Brings the clues from the text to about the size of the others.


def fold_of(text: str) -> int:
    """Return a trace's fold. Copies of one text share a fold, so that no answer has seen a copy's label."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:4]) % FOLDS


class Heard(NamedTuple):
    """One source's answers: a row for each trace, and a column for each label."""

    probabilities: Reals  # A row of zeros where the source gave none.
    chosen: Reals  # 1 for the label that it chose.

    def rows(self, which: Counts) -> "Heard":
        return Heard(self.probabilities[which], self.chosen[which])

    @property
    def belief(self) -> Reals:
        return np.where(self.probabilities.any(axis=1, keepdims=True), self.probabilities, self.chosen)

    @property
    def clues(self) -> list[Reals]:
        has_probabilities = self.probabilities.any(axis=1, keepdims=True)
        return [np.where(has_probabilities, np.log(self.probabilities + 0.005), 2 * self.chosen), self.chosen]


@dataclass(frozen=True)
class Corrector:
    """What was learned without the labels of one fold."""

    weights: Reals  # For the two clues of each source, and then for the confusions.
    confusions: Reals  # How often each answer of the first source turned out to be each gold label.
    text: Reals  # From a text's vector to each label's score, with the three clues from the text added up.

    def probabilities(self, sources: list[Heard], vectors: Reals) -> Reals:
        clues = [clue for source in sources for clue in source.clues]
        clues.append(_confusion_clue(sources[0].belief, sources[0].belief @ self.confusions))
        scores = np.stack(clues, axis=-1) @ self.weights + vectors @ self.text
        return np.asarray(scipy.special.softmax(scores, axis=1))


def centred(vectors: Reals, centre: Reals) -> Reals:
    """Return the vectors centred and of unit length. A row of zeros, for a trace with no text, stays so."""
    moved = np.where(vectors.any(axis=1, keepdims=True), vectors - centre, 0)
    return np.asarray(moved / np.maximum(np.linalg.norm(moved, axis=1, keepdims=True), 1e-12))


def fit_folds(
    sources: list[Heard], vectors: Reals, names: Reals, gold: Counts, folds: Counts
) -> list[Corrector]:
    """Fit one corrector for each fold, without that fold's labels. With no text, `vectors` has no columns."""
    others = (np.flatnonzero(folds != fold) for fold in range(FOLDS))
    return [_fit([one.rows(rows) for one in sources], vectors[rows], names, gold[rows]) for rows in others]


def answer_by_fold(correctors: list[Corrector], sources: list[Heard], vectors: Reals, folds: Counts) -> Reals:
    """Return each trace's probabilities, from the corrector that saw no label of its fold."""
    probabilities = np.zeros_like(sources[0].chosen)
    for fold in np.unique(folds).tolist():
        rows = np.flatnonzero(folds == fold)
        probabilities[rows] = correctors[fold].probabilities(
            [one.rows(rows) for one in sources], vectors[rows]
        )
    return probabilities


def _fit(sources: list[Heard], vectors: Reals, names: Reals, gold: Counts) -> Corrector:
    belief = sources[0].belief
    truth = np.eye(belief.shape[1])[gold]
    confusions = belief.T @ truth
    # While the weights are fitted, a trace's clues leave that trace out. Otherwise they would give its label away.
    without_own = belief @ confusions - (belief**2).sum(axis=1, keepdims=True) * truth
    clues = [*(clue for source in sources for clue in source.clues), _confusion_clue(belief, without_own)]
    solved = np.linalg.solve(vectors.T @ vectors + np.eye(vectors.shape[1]), vectors.T)
    leverage = (vectors * solved.T).sum(axis=1, keepdims=True)
    maps = [solved @ truth, solved @ (truth - belief), names.T]
    text_clues = [
        (vectors @ maps[0] - leverage * truth) / (1 - leverage),
        (vectors @ maps[1] - leverage * (truth - belief)) / (1 - leverage),
        vectors @ maps[2],
    ]
    weights = _likeliest_weights(
        np.stack([*clues, *(_TEXT_SCALE * clue for clue in text_clues)], axis=-1), gold
    )
    text = _TEXT_SCALE * np.stack(maps, axis=-1) @ weights[len(clues) :]
    return Corrector(weights[: len(clues)], confusions, text)


def _confusion_clue(belief: Reals, counts: Reals) -> Reals:
    """What reviewers said when the first source answered like this. With few labels it leans on the source."""
    counts = np.maximum(counts, 0)
    shares = (counts + 2 * belief + 0.5 / belief.shape[1]) / (counts.sum(axis=1, keepdims=True) + 2.5)
    return np.asarray(np.log(shares))


def _likeliest_weights(clues: Reals, gold: Counts) -> Reals:
    """Maximise the likelihood, with a penalty for moving away from taking the first source as it is."""
    from scipy.optimize import minimize  # It is slow to load, and answering does not need it.

    as_it_is, of_gold = np.eye(clues.shape[-1])[0], clues[np.arange(len(gold)), gold].sum(axis=0)

    def loss(weights: Reals) -> tuple[float, Reals]:
        scores = clues @ weights
        totals = scipy.special.logsumexp(scores, axis=1, keepdims=True)
        expected = np.tensordot(np.exp(scores - totals), clues, 2)
        distance = weights - as_it_is
        return float(
            totals.sum() - of_gold @ weights + distance @ distance / 2
        ), expected - of_gold + distance

    return np.asarray(minimize(loss, as_it_is, jac=True, method="L-BFGS-B").x)
