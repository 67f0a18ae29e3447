"""The running test of a floor, which may be looked at after every label, and the ladder of floors that it climbs.

The evidence is a mixture of likelihood ratios, so by Ville's inequality it ever reaches 1 / level, for a
floor that misses its target, with a chance of at most `level`.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from closecall.stats.intervals import Counts, Flags, lower_bound

# The true error as a share of the target, and the Beta(2, 2) weight of each.
_RATIOS = (np.arange(20) + 0.5) / 20
_WEIGHTS = _RATIOS * (1 - _RATIOS) / (_RATIOS * (1 - _RATIOS)).sum()

_FIRST_RUNG = 30  # Per cent of results kept.
_ROOM_FOR_MISTAKES = 2  # In a small scope, the first rung keeps enough results to be proven despite these.
_HOPELESS_LEVEL = 0.005  # Strict, since it is asked after every label.
_PATIENCE = 25  # A rung is given up when it needs this many times 1 / target further right answers.
_RUNGS_AHEAD = 10  # One mistake holds up a rung for long, and the labels that pass it serve those below too.
MOST_LABELS = 20_000


def labels_to_pass(target: float, level: float, most_wrong: int) -> Counts:
    """For each number of wrong answers up to `most_wrong`, the fewest labels with which the test passes."""
    return _labels_to_pass(target, level, 1 << max(most_wrong, 63).bit_length())[: most_wrong + 1]


@lru_cache(maxsize=64)
def _labels_to_pass(target: float, level: float, size: int) -> Counts:
    wrong = np.arange(size)
    start = np.log(_WEIGHTS * level) + np.outer(wrong, np.log(_RATIOS))
    gain = np.log1p(-_RATIOS * target) - math.log1p(-target)
    # Counted in right answers. Any one ratio that passes alone is enough.
    too_few, enough = np.zeros(size), np.ceil((-start / gain).min(axis=1))
    while (enough - too_few > 1).any():
        middle = np.ceil((too_few + enough) / 2)
        passes = np.logaddexp.reduce(start + np.outer(middle, gain), axis=1) >= 0
        too_few, enough = np.where(passes, too_few, middle), np.where(passes, middle, enough)
    return np.asarray(wrong + enough, np.int64)


def passed_after(wrong: Flags, target: float, level: float) -> int | None:
    """After how many of these answers the test first passes."""
    seen = np.cumsum(wrong)
    needed = labels_to_pass(target, level, int(seen[-1]) if len(seen) else 0)
    passing = np.flatnonzero(np.arange(1, len(seen) + 1) >= needed[seen])
    return int(passing[0]) + 1 if len(passing) else None


@dataclass(frozen=True)
class Order:
    """A scope's labelled answers and its next open ones, in the random order."""

    floor_percent: Counts  # The highest floor passed, in hundredths. -1 with no confidence.
    unlabelled: Flags  # Not labelled yet.
    wrong: Flags
    unresolved: Flags  # Skipped, or in dispute. It counts as wrong.
    first: Flags  # No earlier answer has the same text.

    def labelled_prefix(self, rung: int) -> Counts:
        """The positions of the labelled start of the answers that this floor keeps."""
        kept = np.flatnonzero(self.floor_percent >= rung)
        gaps = np.flatnonzero(self.unlabelled[kept])
        return kept[: gaps[0]] if len(gaps) else kept

    def passed_after(self, rows: Counts, target: float, level: float) -> int | None:
        """It must pass on all rows, and with each text counted once. An open row is taken to be right."""
        failing = (self.wrong | self.unresolved)[rows]
        after = passed_after(failing, target, level)
        once = np.flatnonzero(self.first[rows])
        if after is None or len(once) == len(rows):
            return after
        after_once = passed_after(failing[once], target, level)
        return None if after_once is None else max(after, int(once[after_once - 1]) + 1)

    def reopened(self, rows: Flags) -> "Order":
        return replace(
            self,
            unlabelled=self.unlabelled | rows,
            wrong=self.wrong & ~rows,
            unresolved=self.unresolved & ~rows,
        )

    def with_holes_wrong(self) -> "Order":
        return replace(self, wrong=self.wrong | self.unresolved)

    def with_holes_right(self) -> "Order":
        return replace(self, unresolved=np.zeros_like(self.unresolved))


class Climb(NamedTuple):
    proven: int | None  # The lowest floor proven, in hundredths.
    working: int | None  # The rung to prove next. None once all are.


@dataclass(frozen=True)
class Ladder:
    """Floors from high to low. One is tested only when the one above is proven, so each gets the whole level."""

    results: Counts  # How many each floor of the grid keeps.
    target: float
    level: float

    @property
    def rungs(self) -> list[int]:
        """They come from confidences alone, never from labels."""
        total = int(self.results[0])
        least = min(total, int(labels_to_pass(self.target, self.level, _ROOM_FOR_MISTAKES)[-1]))
        sizes = np.maximum(np.ceil(np.round(np.arange(_FIRST_RUNG, 101) * total / 100, 9)), least)
        return list(dict.fromkeys(((self.results >= sizes[:, None]).sum(axis=1) - 1).tolist()))

    def climb(self, order: Order) -> Climb:
        proven = None
        for rung in self.rungs:
            start = order.labelled_prefix(rung)
            if order.passed_after(start, self.target, self.level) is None:
                return Climb(proven, rung)
            # It stays proven, but nobody should be offered a floor whose labels now miss the target.
            if (order.wrong | order.unresolved)[start].sum() <= self.target * len(start):
                proven = rung
        return Climb(proven, None)

    def next_to_label(self, order: Order, size: int) -> list[int]:
        """The open rows that the coming rungs take if the model is right on all of them."""
        return self._look_ahead(order, self.rungs, size)[0][:size]

    def fewest_labels(self, order: Order, rung: int) -> int:
        """How many more labels it takes to come down to this rung, in the same case."""
        wanted, beyond = self._look_ahead(
            order, [one for one in self.rungs if one >= rung], len(order.floor_percent) + 1
        )
        return len(wanted) + beyond

    def _look_ahead(self, order: Order, rungs: list[int], size: int) -> tuple[list[int], int]:
        """With how many more a rung needs than `order` holds."""
        wanted: dict[int, None] = {}
        for rung in rungs:
            kept = np.flatnonzero(order.floor_percent >= rung)
            after = order.passed_after(kept, self.target, self.level)
            wanted |= dict.fromkeys(kept[:after][order.unlabelled[kept[:after]]].tolist())
            if after is None:
                failing = (order.wrong | order.unresolved)[kept]
                return list(wanted), max(
                    self._shortfall(failing), self._shortfall(failing[order.first[kept]])
                )
            if len(wanted) >= size:
                break
        return list(wanted), 0

    def is_hopeless(self, order: Order, rung: int) -> bool:
        """Holes play no part: settling them could still prove it."""
        start = order.labelled_prefix(rung)
        wrong = order.wrong[start]
        return (
            lower_bound(int(wrong.sum()), len(start), _HOPELESS_LEVEL) > self.target
            or self._shortfall(wrong) > _PATIENCE / self.target
        )

    def is_worth_labelling(self, order: Order, climb: Climb) -> bool:
        """Where a label costs what accepting a result saves: whether the next rung takes fewer than ten would save."""
        if climb.working is None or self.is_hopeless(order.with_holes_wrong(), climb.working):
            return False
        if climb.proven is None:
            return True
        ahead = [rung for rung in self.rungs if rung <= climb.working][:_RUNGS_AHEAD]
        saved = int(self.results[ahead[-1]] - self.results[climb.proven])
        # The labels that a rung takes grow with the inverse square of its distance from the target.
        wrong = order.wrong[order.labelled_prefix(climb.working)]
        room = max(1 - int(wrong.sum()) / max(len(wrong), 1) / self.target, 0)
        return self.fewest_labels(order, climb.working) < saved * room**2

    def likely_labels(self, wrong: int, labelled: int) -> int | None:
        """About how many more labels the first rung takes, or None if it looks out of reach."""
        if lower_bound(wrong, labelled, self.level) > self.target:
            return None
        # A handful of labels says little, so the rate leans to a third of the target.
        rate = (wrong + 1) / (labelled + 3 / self.target)
        needed = labels_to_pass(self.target, self.level, wrong + math.ceil(MOST_LABELS * self.target))
        if labelled < needed[0]:
            rate = min(rate, self.target / 2)
        elif wrong >= self.target * labelled:
            return None
        more = needed[wrong:] - labelled
        enough = more[(np.arange(len(more)) >= rate * more) & (more <= MOST_LABELS)]
        return max(int(enough[0]), 1) if len(enough) else None

    def _shortfall(self, wrong: Flags) -> int:
        return int(labels_to_pass(self.target, self.level, int(wrong.sum()))[-1]) - len(wrong)


def drift(wrong: Flags, target: float, tests: int = 1) -> tuple[int, int] | None:
    """A CUSUM of twice the target against the target, over answers in time order.

    If it raises the alarm, return the position at which it last left 0, and that of the alarm. Several `tests`
    share the chance of a false alarm.
    """
    worse = min(2 * target, (1 + target) / 2)
    walk = np.cumsum(np.where(wrong, math.log(worse / target), math.log((1 - worse) / (1 - target))))
    height = walk - np.minimum.accumulate(np.minimum(walk, 0))
    alarms = np.flatnonzero(height >= math.log(50 * tests))
    if not len(alarms):
        return None
    at_rest = np.flatnonzero(height[: alarms[0]] <= 0)
    return int(at_rest[-1]) + 1 if len(at_rest) else 0, int(alarms[0])
