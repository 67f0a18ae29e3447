"""Whether some results look like a random draw from the rest. That they do shows nothing."""

import math

import numpy as np
import scipy

from closecall.stats.intervals import Counts


def chance_of_such_a_gap(drawn: Counts, rest: Counts) -> float:
    """The Kolmogorov-Smirnov p-value, from how many of each have every confidence. Ties make it cautious."""
    m, n = int(drawn.sum()), int(rest.sum())
    if not m or not n:
        return 1.0
    gap = np.abs(np.cumsum(drawn) / m - np.cumsum(rest) / n).max()
    return float(scipy.special.kolmogorov(math.sqrt(m * n / (m + n)) * gap))
