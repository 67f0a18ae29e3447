"""What every request passes before it leaves: it is counted, held to the cap, and refused after a stop."""

import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from closecall.engines.failures import StoppedError
from closecall.engines.prices import Usage
from closecall.model.base import now
from closecall.model.runs import Call, CallState, Purpose

# Seconds that work waits for a provider that turns everything away. Someone is watching most of it,
# and one live classifier must not hold the others up.
_PATIENCE: dict[Purpose, float] = {"run": 3600, "suite": 300, "live": 10}
_USUAL_PATIENCE = 30
_LOOK_EVERY_SECONDS = 0.1
_NEXT_TO_NOTHING = 1e-12  # A call that is priced at 0 may still come back with a charge.


class Ledger:
    """The calls of one piece of work, such as a run or a test. Safe to share between threads."""

    def __init__(self, purpose: Purpose, note: Callable[[Call], None], cap: float | None = None) -> None:
        self.purpose = purpose
        self.patience = _PATIENCE.get(purpose, _USUAL_PATIENCE)
        self.run: int | None = None
        self.is_stopped = False
        self.is_capped = False
        self.under_way = 0
        self._note = note
        self._cap = cap
        self._changed = threading.Condition()
        self._finishing = False
        self._allowed_until = math.inf
        self._spent = 0.0
        self._reserved: dict[Tab, float] = {}
        self._overrun: float | None = None  # The most that a bill has been, as a multiple of its estimate.

    def allow(self, seconds: float) -> None:
        """Nothing is sent after this long, unless it is allowed again."""
        with self._changed:
            self._allowed_until = time.monotonic() + seconds
            self._changed.notify_all()

    def stop(self, finish_begun: bool = False) -> None:
        """Calls under way finish. With `finish_begun`, so does a long trace that is partly paid for."""
        with self._changed:
            self._finishing = finish_begun and (self._finishing or not self.is_stopped)
            self.is_stopped = True
            self._changed.notify_all()

    @contextmanager
    def tab(
        self, classifiers: list[str], estimate: float | None, is_wanted: Callable[[], bool] = lambda: True
    ) -> Iterator["Tab"]:
        """Sets aside what all of a trace's excerpts should cost, so that the cap leaves none half read."""
        tab = Tab(self, classifiers, is_wanted)
        try:
            self._reserve(tab, estimate)
            yield tab
        finally:
            with self._changed:
                self._reserved.pop(tab, None)
                self._changed.notify_all()

    def check(self, tab: "Tab") -> None:
        if not tab.is_wanted() or (self.is_stopped and not (self._finishing and tab.usages)):
            raise StoppedError("Stopped before the model answered.")

    def wait_until_allowed(self, tab: "Tab", estimate: float | None) -> None:
        with self._changed:
            if self._reserved.get(tab, 0.0) < (estimate or _NEXT_TO_NOTHING) * 0.999:
                self._reserve(tab, estimate)
            self.check(tab)
            while time.monotonic() > self._allowed_until:
                self._changed.wait(_LOOK_EVERY_SECONDS)
                self.check(tab)

    def open_call(self, tab: "Tab", connection: str, model: str, estimate: float | None) -> Call | None:
        """None if sending is not allowed just now."""
        with self._changed:
            self.check(tab)
            if time.monotonic() > self._allowed_until:
                return None
            call = Call(
                id=str(uuid.uuid4()),
                purpose=self.purpose,
                run=self.run,
                classifiers=tab.classifiers,
                connection=connection,
                model=model,
                sent_at=now(),
                state="sent",
                cost=estimate and estimate * (self._overrun or 1.0),
            )
            self._note(call)
            self.under_way += 1
            return call

    def close_call(
        self, tab: "Tab", call: Call, estimate: float | None, state: CallState, usage: Usage | None = None
    ) -> None:
        cost = usage.cost if usage else call.cost if state == "unanswered" else 0.0
        with self._changed:
            self.under_way -= 1
            self._spent += cost or 0.0
            if state != "refused" and tab in self._reserved:
                self._reserved[tab] = max(self._reserved[tab] - (estimate or _NEXT_TO_NOTHING), 0.0)
            if usage and cost is not None and estimate is not None:
                self._overrun = max(self._overrun or 1.0, cost / (estimate or _NEXT_TO_NOTHING))
            self._note(call.but(state=state, cost=cost))
            self._changed.notify_all()
        tab.usages += [usage] if usage else []
        tab.may_be_billed |= state == "unanswered"

    def _reserve(self, tab: "Tab", estimate: float | None) -> None:
        if self._cap is None:
            return
        amount = estimate or _NEXT_TO_NOTHING
        with self._changed:
            self._reserved.pop(tab, None)
            while True:
                self.check(tab)
                promised = (sum(self._reserved.values()) + amount) * (self._overrun or 1.0)
                # The first call goes alone, to learn how true the estimates are.
                if self._spent + promised <= self._cap and (self._overrun or not self._reserved):
                    self._reserved[tab] = amount
                    return
                if not self._reserved:  # No call under way can come in below its estimate and make room.
                    self.is_capped = True
                    self.stop()
                self._changed.wait(0 if self.is_capped else _LOOK_EVERY_SECONDS)


class Tab:
    """The requests that one answer takes: its excerpts and retries, with their bills and their time."""

    def __init__(self, ledger: Ledger, classifiers: list[str], is_wanted: Callable[[], bool]) -> None:
        self.ledger = ledger
        self.classifiers = classifiers
        self.is_wanted = is_wanted
        self.usages: list[Usage] = []
        self.may_be_billed = False
        self.timeout_ms = 0
        self.elapsed_ms = 0.0  # Waiting for a turn is not counted.

    @property
    def seconds_left(self) -> float:
        return (self.timeout_ms - self.elapsed_ms) / 1000

    def sleep(self, seconds: float) -> None:
        """Raises `StoppedError` as soon as the answer is no longer wanted."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.ledger.check(self)
            time.sleep(min(left, _LOOK_EVERY_SECONDS))
