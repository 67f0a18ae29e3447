"""What one ground's labels say about which of two versions is more accurate."""

from dataclasses import dataclass
from typing import Literal

from closecall.stats import verdict
from closecall.stats.intervals import Flags
from closecall.stats.verdict import Disagreements
from closecall.store.compare.counts import count_lone_errors
from closecall.workflows.samples.ground import Ground

SideName = Literal["a", "b"]


@dataclass(frozen=True)
class Weighed:
    ground: Ground
    counted: Disagreements
    interval: tuple[float, float] | None  # Of A's accuracy minus B's, where both answered.
    errors: tuple[int, int]  # For each side, where it failed and the other answered.

    @property
    def leader(self) -> SideName | None:
        low, high = self.interval or (0, 0)
        return "a" if low > 0 else "b" if high < 0 else None

    @property
    def better(self) -> SideName | None:
        """The leader, if it stays so with its errors counted as wrong, and the other side right there."""
        return self.leader if self.leader and self._margins[0] > 0 else None

    @property
    def is_blocked(self) -> bool:
        """No number of labels would make up for the leader's errors."""
        return self.leader is not None and self._margins[1] <= 0

    @property
    def _margins(self) -> list[float]:
        """The least and the most traces by which the leader leads, less its errors."""
        return sorted(
            abs(end) * self.counted.paired - self.errors[self.leader == "b"] for end in self.interval or ()
        )


def disagreement_start(ground: Ground) -> Flags:
    return ground.start(ground.rows.needed)


def tally(ground: Ground, start: Flags) -> Disagreements:
    rows, cells = ground.rows, ground.cells
    return Disagreements(
        paired=ground.population,
        disagreements=int(cells.results[cells.needed].sum()),
        labelled=rows.count(start & ~rows.hole),
        only_a_right=rows.count(start & rows.other_wrong & ~rows.wrong),
        only_b_right=rows.count(start & rows.wrong & ~rows.other_wrong),
        holes=rows.count(start & rows.hole),
    )


def weigh(ground: Ground) -> Weighed:
    """The interval holds on all rows, and with each text counted once."""
    start = disagreement_start(ground)
    counted = tally(ground, start)
    both = {counted, tally(ground, start & ground.rows.first)}
    ends = [found for one in both if (found := verdict.interval(one, ground.level, ground.test != "exact"))]
    interval = (min(low for low, _ in ends), max(high for _, high in ends)) if ends else None
    a, b = ground.subject.versions
    return Weighed(ground, counted, interval, count_lone_errors(ground.store, a, b, ground.bounds))
