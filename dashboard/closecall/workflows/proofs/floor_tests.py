"""What one ground's labels prove about floors, by the test that suits how they were gathered."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from closecall.stats import floors
from closecall.stats.intervals import Flags, lower_bound, upper_bound
from closecall.stats.running import Ladder
from closecall.workflows.proofs.labelled_sets import LabelledSet, OneLabelSet, by_floor

_TENTHS = 1000  # A bound is rounded up to a tenth of a point.


class LabelCounts(NamedTuple):
    """The labels of some answers."""

    labelled: int
    wrong: int
    holes: int

    def is_clearly_above(self, target: float, level: float) -> bool:
        """Holes count as right here, so they never break a floor."""
        return lower_bound(self.wrong, self.labelled + self.holes, level) > target


def count_labels(labelled_set: LabelledSet, prefix: Flags) -> LabelCounts:
    rows = labelled_set.rows
    return LabelCounts(
        rows.count(prefix & ~rows.unresolved),
        rows.count(prefix & rows.wrong),
        rows.count(prefix & rows.unresolved),
    )


def first_rung(labelled_set: LabelledSet) -> int:
    return int(floors.start_levels(labelled_set.results, 1).nonzero()[0][-1])


def most_confident_prefix(labelled_set: LabelledSet) -> Flags:
    return labelled_set.prefix_above(first_rung(labelled_set))


def ladder_of(labelled_set: LabelledSet, target: float) -> Ladder:
    return Ladder(labelled_set.results, target, labelled_set.level)


def lowest_proven_percent(labelled_set: LabelledSet, target: float, holes_right: bool = False) -> int | None:
    """The lowest floor proven, in hundredths. `holes_right` asks what settling the holes could bring."""
    if not labelled_set.results[0]:
        return None
    if labelled_set.test != "exact":
        order = labelled_set.order
        return (
            ladder_of(labelled_set, target).climb(order.with_holes_right() if holes_right else order).proven
        )
    rows, prefix = labelled_set.rows, labelled_set.labelled_prefix()
    failing = rows.wrong if holes_right else rows.wrong | rows.unresolved
    labelled, wrong = (
        np.array(
            [
                by_floor(rows.floor_percent, rows.weight * (prefix & which & counts))
                for counts in (True, rows.first)
            ]
        )
        for which in (True, failing)
    )
    return floors.lowest_proven_percent(
        labelled_set.results,
        labelled,
        wrong,
        target,
        labelled_set.level,
        few=isinstance(labelled_set, OneLabelSet),
    )


def passes_at(labelled_set: LabelledSet, floor_percent: int, target: float) -> bool:
    """One floor's own test, with no ladder above it."""
    if labelled_set.test == "exact":
        return _exact_bound(labelled_set, floor_percent) <= target
    labelled, wrong, holes = count_labels(labelled_set, labelled_set.prefix_above(floor_percent))
    passed = (
        labelled_set.order.passed_after(
            labelled_set.order.labelled_prefix(floor_percent), target, labelled_set.level
        )
        is not None
    )
    return passed and wrong + holes <= target * (labelled + holes)


def bound_at(labelled_set: LabelledSet, floor_percent: int) -> float | None:
    """The least error proven at one floor that was chosen without the labels."""
    if labelled_set.test != "exact":
        return _least(lambda target: passes_at(labelled_set, floor_percent, target))
    rounded = math.ceil(_exact_bound(labelled_set, floor_percent) * _TENTHS) / _TENTHS
    return rounded if rounded < 1 else None


def _exact_bound(labelled_set: LabelledSet, floor_percent: int) -> float:
    prefix = labelled_set.prefix_above(floor_percent)
    counts = (
        count_labels(labelled_set, prefix),
        count_labels(labelled_set, prefix & labelled_set.rows.first),
    )
    return max(
        upper_bound(wrong + holes, labelled + holes, labelled_set.level) for labelled, wrong, holes in counts
    )


def lowest_error(labelled_set: LabelledSet) -> float | None:
    """The least target for which some floor is proven."""
    return _least(lambda target: lowest_proven_percent(labelled_set, target) is not None)


def _least(passes: Callable[[float], bool]) -> float | None:
    failing, passing = 0, _TENTHS
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle / _TENTHS) else (middle, passing)
    return passing / _TENTHS if passing < _TENTHS else None
