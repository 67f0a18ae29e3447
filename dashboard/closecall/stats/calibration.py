"""How well a classifier's numbers match its record. Everything works on counts, not on rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from closecall.stats.intervals import Counts, Reals


def expected_calibration_error(count: Counts, right: Counts, claimed: Reals) -> float | None:
    """The mean gap between claim and accuracy. For each bin, `claimed` is its sum of probabilities."""
    return float(np.abs(claimed - right).sum() / count.sum()) if count.sum() else None


def auroc(right: Counts, wrong: Counts) -> float | None:
    """The chance that a right answer is surer than a wrong one; a tie counts half.

    Both arrays count results by confidence, lowest first.
    """
    pairs = int(right.sum()) * int(wrong.sum())
    return float((right * (np.cumsum(wrong) - wrong / 2)).sum() / pairs) if pairs else None


FEWEST_SPLITS = 3


class Split(NamedTuple):
    labels: tuple[str, str]
    answers: int
    share: float  # Of the answers that went to either label.


def rank_splits(splits: Iterable[tuple[str, str, int]], wins: Mapping[str, int]) -> list[Split]:
    """Pairs by how many answers they split, whichever of the two won, the most first."""
    counts: Counter[tuple[str, str]] = Counter()
    for winner, runner_up, count in splits:
        if winner != runner_up:
            counts[min(winner, runner_up), max(winner, runner_up)] += count
    ranked = [
        Split(pair, count, count / max(count, wins.get(pair[0], 0) + wins.get(pair[1], 0)))
        for pair, count in counts.items()
        if count >= FEWEST_SPLITS
    ]
    return sorted(ranked, key=lambda split: (-split.answers, -split.share, split.labels))
