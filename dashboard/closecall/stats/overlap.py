"""Finds pairs of labels that a classifier cannot tell apart. It needs no gold labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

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
