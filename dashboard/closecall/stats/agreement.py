"""How far two classifiers agree, from the counts of their confusion matrix. No gold labels needed."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TypeVar

Label = TypeVar("Label", bound=Hashable)


def agreeing(counts: Mapping[tuple[Label, Label], int]) -> int:
    return sum(count for (first, second), count in counts.items() if first == second)


def cohens_kappa(counts: Mapping[tuple[Label, Label], int]) -> float | None:
    """Agreement beyond chance. Undefined when both sides only ever gave the same one label."""
    by_first: Counter[Label] = Counter()
    by_second: Counter[Label] = Counter()
    for (first, second), count in counts.items():
        by_first[first] += count
        by_second[second] += count
    # Whole numbers until the last step, so that swapping the sides changes no digit.
    total = by_first.total()
    by_chance = sum(count * by_second[label] for label, count in by_first.items())
    if by_chance == total * total:
        return None
    return (agreeing(counts) * total - by_chance) / (total * total - by_chance)
