"""How often a label is the true one, from all of a classifier's answers and a few labels."""

from typing import NamedTuple

import numpy as np
import scipy

from closecall.stats.intervals import LEVEL, Counts, Reals

_DRAWS = 4_000


class Part(NamedTuple):
    """Results whose number is known, such as those that chose the label, and the labels among them."""

    results: int
    labelled: int
    hits: int  # They truly are the label.
    holes: int = 0


def true_rate(parts: list[Part], worth: float = 1) -> tuple[float, tuple[float, float]]:
    """Each part's share gets a Jeffreys Beta, and the rate is their weighted sum.

    `worth` is what one label counts for, which is below 1 where texts repeat.
    """
    random, total = np.random.default_rng(0), sum(part.results for part in parts)
    estimate, ends = 0.0, np.zeros((2, _DRAWS))
    for results, labelled, hits, holes in parts:
        # Not the Beta's mean: its half a hit, added to each of 150 labels, would sum far past 100%.
        estimate += results / total * (hits / labelled if labelled else 0.5)
        for end, count in zip(ends, (hits, hits + holes), strict=True):
            end += (
                results
                / total
                * random.beta(worth * count + 0.5, worth * (labelled + holes - count) + 0.5, _DRAWS)
            )
    low, high = np.quantile(ends[0], LEVEL / 2), np.quantile(ends[1], 1 - LEVEL / 2)
    return estimate, (min(float(low), estimate), max(float(high), estimate))


def shift_p_values(before: Counts, after: Counts) -> Reals:
    """For each label, two-sided, of the same share in both periods. With Yates's correction."""
    sizes = np.array([before.sum(), after.sum()])
    pooled, scale = (before + after) / sizes.sum(), (1 / sizes).sum()
    gap = np.abs(after / sizes[1] - before / sizes[0]) - scale / 2
    spread = np.sqrt(np.maximum(pooled * (1 - pooled) * scale, 1e-300))
    return np.asarray(2 * scipy.special.ndtr(-np.maximum(gap, 0) / spread))
