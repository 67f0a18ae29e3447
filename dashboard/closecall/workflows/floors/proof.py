"""What one ground's labels prove about floors, by the test that suits how they were gathered."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from closecall.stats import floors
from closecall.stats.intervals import Flags, lower_bound, upper_bound
from closecall.stats.running import Ladder
from closecall.workflows.samples.ground import Ground, OneLabel, by_floor

_STEPS = 1000  # A bound is rounded up to a tenth of a point.


class Seen(NamedTuple):
    """The labels of some answers."""

    labelled: int
    wrong: int
    holes: int

    def is_clearly_above(self, target: float, level: float) -> bool:
        """Holes count as right here, so they never break a floor."""
        return lower_bound(self.wrong, self.labelled + self.holes, level) > target


def seen(ground: Ground, start: Flags) -> Seen:
    rows = ground.rows
    return Seen(rows.count(start & ~rows.hole), rows.count(start & rows.wrong), rows.count(start & rows.hole))


def first_rung(ground: Ground) -> int:
    return int(floors.start_levels(ground.results, 1).nonzero()[0][-1])


def surest_start(ground: Ground) -> Flags:
    return ground.above(first_rung(ground))


def ladder_of(ground: Ground, target: float) -> Ladder:
    return Ladder(ground.results, target, ground.level)


def proven_step(ground: Ground, target: float, holes_right: bool = False) -> int | None:
    """The lowest floor proven, in hundredths. `holes_right` asks what settling the holes could bring."""
    if not ground.results[0]:
        return None
    if ground.test != "exact":
        order = ground.order
        return ladder_of(ground, target).climb(order.with_holes_right() if holes_right else order).proven
    rows, start = ground.rows, ground.start()
    failing = rows.wrong if holes_right else rows.wrong | rows.hole
    labelled, wrong = (
        np.array(
            [by_floor(rows.step, rows.weight * (start & which & counts)) for counts in (True, rows.first)]
        )
        for which in (True, failing)
    )
    return floors.proven_step(
        ground.results, labelled, wrong, target, ground.level, few=isinstance(ground, OneLabel)
    )


def passes_at(ground: Ground, step: int, target: float) -> bool:
    """One floor's own test, with no ladder above it."""
    if ground.test == "exact":
        return _exact_bound(ground, step) <= target
    labelled, wrong, holes = seen(ground, ground.above(step))
    passed = ground.order.passed_after(ground.order.start(step), target, ground.level) is not None
    return passed and wrong + holes <= target * (labelled + holes)


def bound_at(ground: Ground, step: int) -> float | None:
    """The least error proven at one floor that was chosen without the labels."""
    if ground.test != "exact":
        return _least(lambda target: passes_at(ground, step, target))
    rounded = math.ceil(_exact_bound(ground, step) * _STEPS) / _STEPS
    return rounded if rounded < 1 else None


def _exact_bound(ground: Ground, step: int) -> float:
    start = ground.above(step)
    counts = (seen(ground, start), seen(ground, start & ground.rows.first))
    return max(
        upper_bound(wrong + holes, labelled + holes, ground.level) for labelled, wrong, holes in counts
    )


def lowest_error(ground: Ground) -> float | None:
    """The least target for which some floor is proven."""
    return _least(lambda target: proven_step(ground, target) is not None)


def _least(passes: Callable[[float], bool]) -> float | None:
    failing, passing = 0, _STEPS
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle / _STEPS) else (middle, passing)
    return passing / _STEPS if passing < _STEPS else None
