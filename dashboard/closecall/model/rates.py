"""What `rates` answers. Its field names are public."""

from closecall.model.base import Model, UtcTime
from closecall.model.display import Displayed, Rows
from closecall.model.scopes import Covered


class LabelRate(Model):
    label: str
    shown: float  # The share of results that chose it.
    estimate: float | None  # The share that truly are it. None without a sample.
    interval: tuple[float, float] | None


class Shift(Model):
    """In the share of results that chose a label."""

    label: str
    before: float
    after: float


class Changes(Model):
    """The period from `since` to `until`, against the one as long before it."""

    since: UtcTime
    until: UtcTime
    shifts: list[Shift]  # Those too large for chance, the largest first.


class Rates(Displayed):
    classifier: str
    version: int
    model: str | None
    summary: str
    scope: Covered | None  # What the labels speak for. The shares are of its results.
    uncovered: int
    results: int
    left_out: list[str]
    labels: list[LabelRate]  # The commonest first.
    changes: Changes | None = None  # None without results in both periods.

    def _rows(self) -> Rows:
        return [one.model_dump() for one in self.labels]
