"""Chooses a floor whose error is bounded: Learn then Test (arXiv 2110.01052), walked from two starts.

Every array has one count for each floor of `GRID`: how many results are at or above that floor.
"""

import math

import numpy as np

from closecall.stats.intervals import Counts, Reals, chance_of_at_most, lower_bound, upper_bound

GRID = tuple(step / 100 for step in range(101))
FIRST_LEVEL = 0.05
START_SHARES = (0.3, 0.6)

# Planning a sample: it should succeed this often, and nobody would label more than this many.
PLANNED_POWER = 0.8
MOST_LABELS = 20_000


def at_or_above(per_step: Counts) -> Counts:
    """Turns counts of results between one floor and the next into counts that each floor keeps."""
    return np.cumsum(per_step[..., ::-1], axis=-1)[..., ::-1]


def level_of_round(number: int) -> float:
    """Each look is tested at half the level of the last, so all of them together stay under 10%."""
    return FIRST_LEVEL * 0.5 ** (number - 1)


def overall_confidence(rounds: int) -> float:
    return round(1 - 2 * FIRST_LEVEL + level_of_round(rounds), 12)


def start_levels(results: Counts, level: float) -> Reals:
    """The level that each floor starts with. It comes from confidences alone, never from labels."""
    levels = np.zeros(len(GRID))
    for share in START_SHARES:
        levels[np.flatnonzero(results >= round(share * int(results[0]), 9))[-1]] += level / len(START_SHARES)
    return levels


def proven_step(results: Counts, labelled: Counts, wrong: Counts, target: float, level: float) -> int | None:
    """The index of the lowest floor that passes. A pass hands its level down; a failure loses it."""
    starts = start_levels(results, level).tolist()
    p_values = chance_of_at_most(wrong, labelled, target).tolist()
    lowest, in_hand = None, 0.0
    for step in reversed(range(len(GRID))):
        in_hand += starts[step]
        if in_hand > 0 and p_values[step] <= in_hand:
            lowest = step
        else:
            in_hand = 0.0
    return lowest


def step_within_budget(results: Counts, budget: float) -> int:
    """The index of the highest floor that has at most `budget` results below it."""
    return int(np.flatnonzero(results[0] - results <= round(budget, 9))[-1])


def lowest_provable_error(results: Counts, labelled: Counts, wrong: Counts, level: float) -> float:
    """The least target for which `proven_step` finds a floor."""
    return min(upper_bound(wrong[step], labelled[step], share) for step, share in _starts(results, level))


def fewest_labels(results: Counts, target: float, level: float) -> int:
    """How many labels prove the target if not one of them is wrong."""
    return min(
        math.ceil(_clean_run(target, share) * float(results[0] / results[step]))
        for step, share in _starts(results, level)
    )


def labels_to_prove(
    results: Counts, labelled: Counts, wrong: Counts, target: float, level: float
) -> int | None:
    """About how many labels in all are likely to prove the target, or None if it looks out of reach."""
    totals = []
    for step, share in _starts(results, level):
        rate = _planning_rate(int(wrong[step]), int(labelled[step]), target, share)
        needed = None if rate is None else _size_with_power(rate, target, share)
        if needed is not None:
            totals.append(math.ceil(needed * results[0] / results[step]))
    return min((total for total in totals if total <= MOST_LABELS), default=None)


def _starts(results: Counts, level: float) -> list[tuple[int, float]]:
    return [(step, share) for step, share in enumerate(start_levels(results, level).tolist()) if share > 0]


def _clean_run(target: float, level: float) -> int:
    return math.ceil(math.log(level) / math.log1p(-target))


def _planning_rate(wrong: int, labelled: int, target: float, level: float) -> float | None:
    """The error rate to plan for. A handful of labels says little, so it leans to a third of the target."""
    if lower_bound(wrong, labelled, level) > target:
        return None
    rate = (wrong + 1) / (labelled + 3 / target)
    if labelled < _clean_run(target, level):
        return min(rate, target / 2)
    return rate if wrong < target * labelled else None


def _size_with_power(rate: float, target: float, level: float) -> int | None:
    for size in np.unique(np.geomspace(1, MOST_LABELS, 200).astype(int)).tolist():
        passing = int((chance_of_at_most(np.arange(size * target), size, target) <= level).sum())
        if passing and chance_of_at_most(passing - 1, size, rate) >= PLANNED_POWER:
            return int(size)
    return None
