"""What a labelled set proves about floors, by the test that suits how its labels were gathered."""

import math
from collections.abc import Callable

import numpy as np

from closecall.model.floors import LabelCounts
from closecall.stats import floors
from closecall.stats.intervals import Flags, lower_bound, upper_bound
from closecall.stats.running import Ladder
from closecall.workflows.proofs.labelled_sets import LabelledSet, OneLabelSet, by_floor

_TENTHS = 1000  # A bound is rounded up to a tenth of a point.


def clearly_exceeds(counts: LabelCounts, target: float, level: float) -> bool:
    """Whether the error is above the target beyond chance. Unresolved traces count as right here."""
    return lower_bound(counts.wrong, counts.labelled + counts.unresolved, level) > target


def count_labels(labelled_set: LabelledSet, prefix: Flags) -> LabelCounts:
    """Count the labelled, wrong and unresolved results among these rows."""
    rows = labelled_set.rows
    return LabelCounts(
        rows.count(prefix & ~rows.unresolved),
        rows.count(prefix & rows.wrong),
        rows.count(prefix & rows.unresolved),
    )


def first_rung(labelled_set: LabelledSet) -> int:
    """Return the highest floor that is tested, in hundredths. It is chosen from confidences alone."""
    return int(floors.start_levels(labelled_set.results, 1).nonzero()[0][-1])


def most_confident_prefix(labelled_set: LabelledSet) -> Flags:
    """Return the labelled prefix of the results above the highest floor that is tested."""
    return labelled_set.prefix_above(first_rung(labelled_set))


def ladder_of(labelled_set: LabelledSet, target: float) -> Ladder:
    return Ladder(labelled_set.results, target, labelled_set.level)


def lowest_proven_percent(labelled_set: LabelledSet, target: float, holes_right: bool = False) -> int | None:
    """Return the lowest floor that is proven, in hundredths.

    `holes_right` asks what could be proven if every unresolved trace turned out to be right.
    """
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
    """Whether the labels prove this one floor, leaving aside the search that chose it."""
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
    """Return the least error that is proven at a floor that was chosen without the labels."""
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
    """Return the least target for which some floor is proven."""
    return _least(lambda target: lowest_proven_percent(labelled_set, target) is not None)


def _least(passes: Callable[[float], bool]) -> float | None:
    failing, passing = 0, _TENTHS
    while passing - failing > 1:
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if passes(middle / _TENTHS) else (middle, passing)
    return passing / _TENTHS if passing < _TENTHS else None
