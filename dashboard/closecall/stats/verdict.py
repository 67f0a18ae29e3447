"""Which of two classifiers is more accurate, from a labelled random sample of their disagreements.

Where they agree, both are right or both are wrong. So A's accuracy minus B's is a product of three
things: the share of traces on which they disagree, the share of those on which one of them is right,
and how far the latter lean towards A.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import special

from closecall.stats.floors import FIRST_LEVEL

_DRAWS = 20_000
_POWER = 0.8
# For planning a sample: a lean of 0.4 is a 70:30 split of the decisive traces, and 0.2 is 60:40.
_LEAN_BEFORE_ANY_LABEL = 0.4
_LEAST_LEAN = 0.2
_SMALLEST_ROUND = 20


@dataclass(frozen=True)
class Disagreements:
    paired: int
    disagreements: int
    labelled: int  # Of the disagreements, drawn at random.
    only_a_right: int
    only_b_right: int

    @property
    def decisive(self) -> int:
        return self.only_a_right + self.only_b_right

    def swapped(self) -> "Disagreements":
        return replace(self, only_a_right=self.only_b_right, only_b_right=self.only_a_right)


def mcnemar(only_a_right: int, only_b_right: int) -> float:
    """The exact two-sided p-value."""
    if only_a_right == only_b_right:
        return 1.0
    fewer, more = sorted((only_a_right, only_b_right))
    return min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5)))


def difference(counted: Disagreements) -> float | None:
    """A's accuracy minus B's."""
    if counted.paired and not counted.disagreements:
        return 0.0
    if not counted.labelled:
        return None
    lead = counted.only_a_right - counted.only_b_right
    return counted.disagreements * lead / (counted.paired * counted.labelled)


def interval(counted: Disagreements, level: float = FIRST_LEVEL) -> tuple[float, float] | None:
    """Bounds on the difference in future traffic. They exclude 0 just when McNemar's p is below `level`."""
    if difference(counted) is None:
        return None
    return _lower_bound(counted, level), 0.0 - _lower_bound(counted.swapped(), level)


def _lower_bound(counted: Disagreements, level: float) -> float:
    """Draws each factor from the Beta behind its exact (Clopper-Pearson) bound, on A's worse side.

    Ordinary posteriors give shorter intervals, but cover too seldom when few traces are decisive.
    """
    ahead = (
        counted.only_a_right > counted.only_b_right
        and mcnemar(counted.only_a_right, counted.only_b_right) < level
    )
    random = np.random.default_rng(0)  # The same counts always give the same interval.
    lean = 2 * _share(random, counted.only_a_right, counted.decisive, upper=False) - 1
    disagreeing = _share(random, counted.disagreements, counted.paired, upper=not ahead)
    decisive = _share(random, counted.decisive, counted.labelled, upper=not ahead)
    bound = float(np.quantile(disagreeing * decisive * lean, level / 2))
    # The exact test knows the sign; the draws could miss it by a hair.
    return max(bound, 1e-9) if ahead else min(bound, 0.0)


def _share(random: np.random.Generator, hits: int, total: int, *, upper: bool) -> NDArray[np.float64]:
    alpha, beta = (hits + 1, total - hits) if upper else (hits, total - hits + 1)
    if not alpha or not beta:
        return np.full(_DRAWS, float(upper))
    return random.beta(alpha, beta, _DRAWS)


def labels_needed(counted: Disagreements, level: float) -> int:
    """About how many more labelled disagreements would settle it at `level`, four times in five."""
    lean = _LEAN_BEFORE_ANY_LABEL
    if counted.decisive:
        lean = max(abs(counted.only_a_right - counted.only_b_right) / counted.decisive, _LEAST_LEAN)
    spread = -special.ndtri(level / 2) + special.ndtri(_POWER) * math.sqrt(1 - lean**2)
    decisive_share = (counted.decisive + 1) / (counted.labelled + 1)
    more = float(spread / lean) ** 2 / decisive_share - counted.labelled
    return max(_SMALLEST_ROUND, 10 * math.ceil(more / 10))


@dataclass(frozen=True)
class Stratum:
    """The agreements, or the disagreements: how many there are, and how many are labelled and right."""

    size: int
    labelled: int
    right: int


def accuracy(*strata: Stratum) -> tuple[float, int] | None:
    """A side's accuracy, and the size of a plain random sample that would be as precise.

    Disagreements are labelled more often than agreements, so each counts by its share of the traffic.
    """
    present = [stratum for stratum in strata if stratum.size]
    if not present or not all(stratum.labelled for stratum in present):
        return None
    total = sum(stratum.size for stratum in present)
    right = sum(stratum.size * stratum.right / stratum.labelled for stratum in present)
    worth = total**2 / sum(stratum.size**2 / stratum.labelled for stratum in present)
    return right / total, round(worth)
