"""The exact test of a floor, for labels fixed in advance: Learn then Test (arXiv 2110.01052), from two starts.

Every array has one count for each floor of `GRID`: how many results are at or above that floor.
"""

import math

import numpy as np

from closecall.stats.intervals import Counts, Reals, chance_of_at_most
from closecall.stats.running import labels_to_pass

GRID = tuple(step / 100 for step in range(101))
START_SHARES = (0.3, 0.6)


def percent_at(floor: float) -> int:
    """The index of this floor, or of the next above it."""
    return math.ceil(round(floor * 100, 7))


def at_or_above(per_step: Counts) -> Counts:
    """Turns counts of results between one floor and the next into counts that each floor keeps."""
    return np.cumsum(per_step[..., ::-1], axis=-1)[..., ::-1]


def start_levels(results: Counts, level: float, highest: tuple[int, int] = (100, 100)) -> Reals:
    """The level that each floor starts with. It comes from confidences alone, never from labels."""
    levels = np.zeros(len(GRID))
    for share, limit in zip(START_SHARES, highest, strict=True):
        start = np.flatnonzero(results >= round(share * int(results[0]), 9))[-1]
        levels[min(start, limit)] += level / len(START_SHARES)
    return levels


def lowest_proven_percent(
    results: Counts, labelled: Counts, wrong: Counts, target: float, level: float, few: bool = False
) -> int | None:
    """The index of the lowest floor that passes. A pass hands its level down; a failure loses it.

    With several rows of `labelled` and `wrong`, a floor must pass on each. With `few` labels, a start moves
    down until it has enough of them to pass, the first with none wrong and the second with one.
    """
    fewest = np.atleast_2d(labelled).min(axis=0)
    first, second = (
        max(
            int(
                (
                    (fewest > room) & (chance_of_at_most(room, np.maximum(fewest, 1), target) <= level / 2)
                ).sum()
            )
            - 1,
            0,
        )
        for room in (0, 1)
    )
    starts = (start_levels(results, level, (first, second)) if few else start_levels(results, level)).tolist()
    p_values = np.atleast_2d(chance_of_at_most(wrong, labelled, target)).max(axis=0).tolist()
    lowest, in_hand = None, 0.0
    for step in reversed(range(len(GRID))):
        in_hand += starts[step]
        if in_hand > 0 and p_values[step] <= in_hand:
            lowest = step
        else:
            in_hand = 0.0
    return lowest


def percent_within_budget(results: Counts, budget: float) -> int:
    """The index of the highest floor that has at most `budget` results below it."""
    return int(np.flatnonzero(results[0] - results <= round(budget, 9))[-1])


def fewest_cases(recall: float, level: float, running: bool) -> int:
    return (
        int(labels_to_pass(1 - recall, level, 0)[0])
        if running
        else math.ceil(math.log(level) / math.log(recall))
    )


def most_missed(cases: int, recall: float, level: float, running: bool) -> int | None:
    """How many of this many true cases may lie below the threshold. None if they are too few to prove any."""
    most = int(cases * (1 - recall))
    if running:
        allowed = labels_to_pass(1 - recall, level, most) <= cases
    else:
        allowed = chance_of_at_most(np.arange(most + 1), cases, 1 - recall) <= level
    return int(allowed.sum()) - 1 if allowed.any() else None


def likely_coverage(results: Counts, labelled: Counts, wrong: Counts, target: float, level: float) -> float:
    """Estimate the share of results that a floor would accept once all are labelled, from the labels so far."""
    if not results[0]:
        return 0
    # A floor that no labels reach is not counted on, unless it is stricter than all that they do.
    rates = np.where(
        labelled > 0, wrong / np.maximum(labelled, 1), np.where(labelled[::-1].cumsum()[::-1] > 0, 1, 0)
    )
    lowest = lowest_proven_percent(
        results, results, np.round(rates * results).astype(np.int64), target, level
    )
    return 0 if lowest is None else float(results[lowest] / results[0])


def labels_to_prove(rate: float, target: float, level: float, most: int) -> int | None:
    """Return about how many labels prove a floor whose error is `rate`, or None if `most` would not."""
    sizes = np.unique(np.geomspace(1, max(most, 1), 200).round().astype(np.int64))
    passing = sizes[chance_of_at_most(np.round(rate * sizes), sizes, target) <= level / 2]
    return int(passing[0]) if len(passing) else None
