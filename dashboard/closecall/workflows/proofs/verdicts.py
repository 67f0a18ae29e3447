"""What a labelled set proves about which of two versions is more accurate."""

from dataclasses import dataclass
from typing import Literal

from closecall.stats import verdict
from closecall.stats.intervals import Flags
from closecall.stats.verdict import Disagreements
from closecall.store.compare.counts import count_lone_errors
from closecall.workflows.proofs.labelled_sets import LabelledSet

SideName = Literal["a", "b"]


@dataclass(frozen=True)
class Verdict:
    """The labelled disagreements of two versions, and which version they favour."""

    labelled_set: LabelledSet
    counted: Disagreements
    interval: tuple[float, float] | None  # Of A's accuracy minus B's, where both answered.
    errors: tuple[int, int]  # For each side, where it failed and the other answered.

    @property
    def leader(self) -> SideName | None:
        low, high = self.interval or (0, 0)
        return "a" if low > 0 else "b" if high < 0 else None

    @property
    def better(self) -> SideName | None:
        """The leader, if it still leads when its errors count as wrong and the other side as right there."""
        return self.leader if self.leader and self._margins[0] > 0 else None

    @property
    def is_blocked(self) -> bool:
        """Whether the leader has so many errors that no number of labels would make up for them."""
        return self.leader is not None and self._margins[1] <= 0

    @property
    def _margins(self) -> list[float]:
        """The least and the most traces by which the leader leads, less its errors."""
        return sorted(
            abs(end) * self.counted.paired - self.errors[self.leader == "b"] for end in self.interval or ()
        )


def disagreement_prefix(labelled_set: LabelledSet) -> Flags:
    """Return the labelled prefix of the traces on which the two versions disagree."""
    return labelled_set.labelled_prefix(labelled_set.rows.needed)


def tally(labelled_set: LabelledSet, prefix: Flags) -> Disagreements:
    rows, cells = labelled_set.rows, labelled_set.cells
    return Disagreements(
        paired=labelled_set.population,
        disagreements=int(cells.results[cells.needed].sum()),
        labelled=rows.count(prefix & ~rows.unresolved),
        only_a_right=rows.count(prefix & rows.other_wrong & ~rows.wrong),
        only_b_right=rows.count(prefix & rows.wrong & ~rows.other_wrong),
        holes=rows.count(prefix & rows.unresolved),
    )


def verdict_on(labelled_set: LabelledSet) -> Verdict:
    """Test which version is better. The interval holds on all rows, and with each text counted once."""
    prefix = disagreement_prefix(labelled_set)
    counted = tally(labelled_set, prefix)
    both = {counted, tally(labelled_set, prefix & labelled_set.rows.first)}
    ends = [
        found
        for one in both
        if (found := verdict.interval(one, labelled_set.level, labelled_set.test != "exact"))
    ]
    interval = (min(low for low, _ in ends), max(high for _, high in ends)) if ends else None
    a, b = labelled_set.grading.versions
    return Verdict(
        labelled_set, counted, interval, count_lone_errors(labelled_set.store, a, b, labelled_set.bounds)
    )
