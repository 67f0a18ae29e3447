"""Which of two classifiers is more accurate, from a labelled random sample of their disagreements.

Where they agree, both are right or both are wrong. So A's accuracy minus B's is a product of three
things: the share of traces on which they disagree, the share of those on which one of them is right,
and how far the latter lean towards A.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from closecall.stats.intervals import LEVEL, lower_bound, upper_bound, wilson

_DRAWS = 20_000
# For planning a sample: a lean of 0.4 is a 70:30 split of the decisive traces, and 0.2 is 60:40.
_LEAN_BEFORE_ANY_LABEL = 0.4
_LEAST_LEAN = 0.2


@dataclass(frozen=True)
class Disagreements:
    paired: int
    disagreements: int
    labelled: int  # Of the disagreements, drawn at random.
    only_a_right: int
    only_b_right: int
    holes: int = 0  # Skipped or in dispute, and not among the `labelled`.

    @property
    def decisive(self) -> int:
        return self.only_a_right + self.only_b_right

    def swapped(self) -> "Disagreements":
        return replace(self, only_a_right=self.only_b_right, only_b_right=self.only_a_right)

    def with_holes_lost(self) -> "Disagreements":
        """As if only B were right on each."""
        return replace(
            self, labelled=self.labelled + self.holes, only_b_right=self.only_b_right + self.holes, holes=0
        )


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


def interval(
    counted: Disagreements, level: float = LEVEL, running: bool = False
) -> tuple[float, float] | None:
    """Bounds on the difference in future traffic. Each end counts the holes against itself.

    For labels fixed in advance, they exclude 0 just when McNemar's p is below `level`. The `running` ones
    are wider, and hold at every look.
    """
    if difference(counted) is None:
        return None
    bound = _running_bound if running else _exact_bound
    return bound(counted.with_holes_lost(), level), 0.0 - bound(counted.swapped().with_holes_lost(), level)


def _running_bound(counted: Disagreements, level: float) -> float:
    lean = 2 * _least_share(counted.only_a_right, counted.decisive, level) - 1
    if lean > 0:
        disagreeing = lower_bound(counted.disagreements, counted.paired, level / 2)
        return disagreeing * _least_share(counted.decisive, counted.labelled, level) * lean
    disagreeing = upper_bound(counted.disagreements, counted.paired, level / 2)
    neither = _least_share(counted.labelled - counted.decisive, counted.labelled, level)
    return disagreeing * (1 - neither) * lean


def _least_share(hits: int, total: int, level: float) -> float:
    """The least share against which a uniform mixture of all shares has less evidence than 1 / level."""
    if not hits:
        return 0.0
    mixture = special.betaln(hits + 1, total - hits + 1) + math.log(level)
    refuted, allowed = 0.0, hits / total
    for _ in range(40):
        share = (refuted + allowed) / 2
        if mixture >= hits * math.log(share) + (total - hits) * math.log1p(-share):
            refuted = share
        else:
            allowed = share
    return refuted


def _exact_bound(counted: Disagreements, level: float) -> float:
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


def likely_labels(counted: Disagreements, level: float) -> int:
    """About how many more labelled disagreements the running test takes, if the split so far holds."""
    lean = _LEAN_BEFORE_ANY_LABEL
    if counted.decisive:
        lean = max(abs(counted.only_a_right - counted.only_b_right) / counted.decisive, _LEAST_LEAN)
    sizes = np.arange(1, 1000)
    ahead = sizes * (1 + lean) / 2
    decisive = int(sizes[_evidence(ahead, sizes - ahead) >= -math.log(level)][0])
    more = decisive * (counted.labelled + 1) / (counted.decisive + 1) - counted.labelled
    return max(10, 10 * math.ceil(more / 10))


def fewest_labels(counted: Disagreements, level: float) -> int:
    """How many more the running test takes if all go to the side that leads. Holes go against it."""
    behind, ahead = sorted((counted.only_a_right, counted.only_b_right))
    behind += counted.holes
    totals = np.arange(max(ahead, behind), 2 * max(ahead, behind) + 20)
    return int(totals[_evidence(totals, np.full(len(totals), behind)) >= -math.log(level)][0]) - ahead


def _evidence(ahead: NDArray[Any], behind: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(special.betaln(ahead + 1, behind + 1) + (ahead + behind) * math.log(2))


@dataclass(frozen=True)
class Stratum:
    """The agreements, or the disagreements: how many there are, and how many are labelled and right."""

    size: int
    labelled: int
    right: int
    holes: int = 0


def accuracy(*strata: Stratum) -> tuple[float, tuple[float, float]] | None:
    """A side's accuracy and its Wilson interval, at the size of a plain sample that would be as precise.

    Disagreements are labelled more often than agreements, so each counts by its share of the traffic.
    """
    present = [stratum for stratum in strata if stratum.size]
    if not present or not all(stratum.labelled for stratum in present):
        return None
    total = sum(stratum.size for stratum in present)
    worth = round(total**2 / sum(stratum.size**2 / (stratum.labelled + stratum.holes) for stratum in present))
    least = sum(part.size * part.right / (part.labelled + part.holes) for part in present)
    most = sum(part.size * (part.right + part.holes) / (part.labelled + part.holes) for part in present)
    low, high = (wilson(round(right / total * worth), worth) for right in (least, most))
    assert low and high
    return sum(part.size * part.right / part.labelled for part in present) / total, (low[0], high[1])
