"""Keeps a run under its spending cap by setting money aside before each call."""

from collections.abc import Iterable

from closecall.model.results import Answer


class Budget:
    def __init__(self, cap: float) -> None:
        self.cap = cap
        self._spent = 0.0
        self._reserved = 0.0
        self._overrun: float | None = None  # The most that a bill has been, as a multiple of its estimate.

    def reserve(self, estimate: float, alone: bool) -> bool:
        """`alone` says that no call is under way. The first goes alone, to learn how true the estimates are."""
        if self._overrun is None and not alone:
            return False
        if self._spent + (self._reserved + estimate) * (self._overrun or 1.0) > self.cap:
            return False
        self._reserved += estimate
        return True

    def settle(self, estimate: float, answers: Iterable[Answer]) -> None:
        costs = [answer.cost for answer in answers if answer.cost is not None]
        self._reserved -= estimate
        self._spent += sum(costs)
        if costs:
            self._overrun = max(self._overrun or 1.0, sum(costs) / estimate if estimate else 1.0)
