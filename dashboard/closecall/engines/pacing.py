"""Spaces requests evenly under a provider's rate limit, and slows down when told that it is too fast."""

import threading
import time
from functools import cache

# Requests do not arrive as evenly as they leave.
_HEADROOM = 0.985
_SLOWEST_INTERVAL = 2.0


class Pacer:
    def __init__(self, requests_per_minute: int | None, tokens_per_second: int | None) -> None:
        self._fastest = 60 / (requests_per_minute * _HEADROOM) if requests_per_minute else 0.0
        self._token_time = 1 / tokens_per_second if tokens_per_second else 0.0
        self._interval = self._fastest
        self._next_slot = 0.0
        self._held_until = 0.0
        self._lock = threading.Lock()
        self.successes = 0

    def wait(self, tokens: int, stop: threading.Event, deadline: float = float("inf")) -> bool:
        """Wait for a turn to send. False if none comes before the deadline or the stop."""
        while True:
            with self._lock:
                slot = max(time.monotonic(), self._next_slot, self._held_until)
                if slot >= deadline:
                    return False
                self._next_slot = slot + max(self._interval, tokens * self._token_time)
            if stop.wait(max(0.0, slot - time.monotonic())):
                return False
            if self._held_until <= slot:
                return True

    def succeeded(self) -> None:
        with self._lock:
            self.successes += 1
            self._interval = max(self._fastest, self._interval * 0.97)

    def hold(self, seconds: float) -> None:
        """One 429 holds back every caller, since the limit is shared."""
        with self._lock:
            now = time.monotonic()
            if now >= self._held_until:  # Requests that were already under way say nothing new.
                slower = min(_SLOWEST_INTERVAL, max(self._interval, 0.02) * 1.3)
                self._interval = max(self._fastest, slower)
            self._held_until = max(self._held_until, now + seconds)


@cache
def shared_pacer(url: str, requests_per_minute: int | None, tokens_per_second: int | None) -> Pacer:
    """Runs, tests and live classification in one process all draw on the same limit."""
    return Pacer(requests_per_minute, tokens_per_second)
