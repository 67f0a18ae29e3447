"""The ledger's entries: every request to a provider, counted from when it is sent."""

from typing import Literal

from closecall.model.base import Model, UtcTime

Purpose = Literal["run", "live", "test", "suite", "decide", "suggest"]
# refused: the provider turned it away, or was never reached, so it costs nothing.
# unanswered: it left, and no reply came back. The provider may have done the work and billed it.
CallState = Literal["sent", "billed", "refused", "unanswered"]


class Call(Model):
    """It holds nothing of the trace, so it stays when the trace is deleted."""

    id: str
    purpose: Purpose
    run: int | None
    classifiers: list[str]  # They share its cost equally.
    connection: str
    model: str
    sent_at: UtcTime
    state: CallState
    cost: float | None  # US dollars: the bill, or until there is one our estimate. None without a price.


class Bill(Model):
    calls: int = 0  # Those that a model answered.
    cost: float | None = None  # Of those with a known price. None if there are none.
    unpriced: int = 0
    unanswered: int = 0
    may_be_billed: float | None = None  # Our estimate for the unanswered ones.

    @property
    def at_most(self) -> float:
        """What counts against a cap."""
        return (self.cost or 0.0) + (self.may_be_billed or 0.0)


class Spending(Bill):
    connection: str
    purpose: Purpose
