"""Intervals and exact tests for rates, slices and random draws."""

import math

import numpy as np
import scipy  # It loads `special` on first use, which a first page need not wait for.
from numpy.typing import ArrayLike, NDArray

Counts = NDArray[np.int64]
Flags = NDArray[np.bool_]
Reals = NDArray[np.float64]

LEVEL = 0.05


def wilson(successes: float, n: int, confidence: float = 0.95) -> tuple[float, float] | None:
    """The two-sided Wilson score interval, or None when there is nothing to count."""
    if n == 0:
        return None
    z = float(scipy.special.ndtri(0.5 + confidence / 2))
    centre = (successes + z * z / 2) / (n + z * z)
    reach = z * math.sqrt(successes * (n - successes) / n + z * z / 4) / (n + z * z)
    return (0.0 if successes == 0 else centre - reach, 1.0 if successes == n else centre + reach)


def chance_of_at_most(wrong: ArrayLike, n: ArrayLike, rate: float) -> Reals:
    """The exact binomial p-value for "the true rate is `rate` or more". It is 1 when n is 0."""
    return np.asarray(scipy.special.bdtr(np.asarray(wrong, dtype=float), np.asarray(n, dtype=np.int64), rate))


def chance_of_at_least(count: int, tries: int, rate: float) -> float:
    """Return the chance of this many events or more, in this many tries at this rate."""
    return float(chance_of_at_most(tries - count, tries, 1 - rate)) if count else 1.0


def upper_bound(wrong: int, n: int, level: float) -> float:
    """The exact (Clopper-Pearson) one-sided bound, which the true rate exceeds with chance `level`."""
    return 1.0 if wrong >= n else float(scipy.special.betaincinv(wrong + 1, n - wrong, 1 - level))


def lower_bound(wrong: int, n: int, level: float) -> float:
    return 1 - upper_bound(n - wrong, n, level)


def share_interval(hits: int, n: int, holes: int = 0, texts: int | None = None) -> tuple[float, float] | None:
    """A Wilson interval whose ends count the holes each way. Copies of one text are worth one label."""
    total = n + holes
    if not total:
        return None
    worth = min(total, texts or total)
    low, high = (wilson(count * worth / total, worth) for count in (hits, hits + holes))
    assert low and high
    return low[0], high[1]


def chance_of_such_a_gap(drawn: Counts, rest: Counts) -> float:
    """The Kolmogorov-Smirnov p-value, from how many of each have every confidence. Ties make it cautious."""
    m, n = int(drawn.sum()), int(rest.sum())
    if not m or not n:
        return 1.0
    gap = np.abs(np.cumsum(drawn) / m - np.cumsum(rest) / n).max()
    return float(scipy.special.kolmogorov(math.sqrt(m * n / (m + n)) * gap))


def worse_p_value(wrong: int, labelled: int, rest_wrong: int, rest_labelled: int) -> float:
    """Fisher's exact test, one-sided: the chance that this many of all the mistakes fall in the slice."""
    mistakes, total = wrong + rest_wrong, labelled + rest_labelled
    counts = np.arange(wrong, min(labelled, mistakes) + 1)
    ways = _log_choose(mistakes, counts) + _log_choose(total - mistakes, labelled - counts)
    return min(float(np.exp(ways - _log_choose(total, labelled)).sum()), 1.0)


def _log_choose(n: int, k: int | np.ndarray) -> Reals:
    return np.asarray(-np.log(n + 1) - scipy.special.betaln(k + 1, n - k + 1))


def holm(p_values: Reals, level: float) -> Flags:
    """Which are rejected, with a chance of at most `level` that any is rejected falsely."""
    order = np.argsort(p_values)
    passed = np.zeros(len(order), bool)
    passed[order] = np.logical_and.accumulate(p_values[order] <= level / np.arange(len(order), 0, -1))
    return passed
