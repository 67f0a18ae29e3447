"""How well a classifier's numbers match its record. Everything works on counts, not on rows."""

import numpy as np

from closecall.stats.intervals import Counts, Reals


def expected_calibration_error(count: Counts, right: Counts, claimed: Reals) -> float | None:
    """The mean gap between claim and accuracy. For each bin, `claimed` is its sum of probabilities."""
    return float(np.abs(claimed - right).sum() / count.sum()) if count.sum() else None


def auroc(right: Counts, wrong: Counts) -> float | None:
    """The chance that a right answer is surer than a wrong one; a tie counts half.

    Both arrays count results by confidence, lowest first.
    """
    pairs = int(right.sum()) * int(wrong.sum())
    return float((right * (np.cumsum(wrong) - wrong / 2)).sum() / pairs) if pairs else None
