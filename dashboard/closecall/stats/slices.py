"""Which of many slices are worse than the rest by more than chance."""

import numpy as np
import scipy

from closecall.stats.intervals import Reals
from closecall.stats.running import Flags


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
