"""What a check in CI concluded from gold labels. Its field names are public."""

from typing import Literal

from closecall.model.base import Model

# met and missed are shown by the labels. undecided has an estimate that allows either, and no_estimate has none.
GateStatus = Literal["met", "missed", "undecided", "no_estimate"]


class Gate(Model):
    status: GateStatus
    passed: bool | None  # None without an estimate: it neither passes nor fails.
    summary: str

    def __bool__(self) -> bool:
        return bool(self.passed)
