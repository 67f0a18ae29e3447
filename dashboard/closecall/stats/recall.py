"""The threshold that catches a share of a label's true cases: an order statistic of their probabilities."""

import math

import numpy as np

from closecall.stats.intervals import chance_of_at_most
from closecall.stats.running import labels_to_pass


def fewest_cases(recall: float, level: float, running: bool) -> int:
    return (
        int(labels_to_pass(1 - recall, level, 0)[0])
        if running
        else math.ceil(math.log(level) / math.log(recall))
    )


def most_missed(cases: int, recall: float, level: float, running: bool) -> int | None:
    """How many of this many true cases may lie below the threshold. None if they are too few to prove any."""
    most = int(cases * (1 - recall))
    if running:
        allowed = labels_to_pass(1 - recall, level, most) <= cases
    else:
        allowed = chance_of_at_most(np.arange(most + 1), cases, 1 - recall) <= level
    return int(allowed.sum()) - 1 if allowed.any() else None
