"""Spaces requests evenly under a provider's rate limit, and slows down when told that it is too fast."""

import threading
import time
from functools import cache

# Requests do not arrive as evenly as they leave.
_HEADROOM = 0.98
_SLOWEST_INTERVAL = 2.0


class Pacer:
    def __init__(self, requests_per_minute: int | None, tokens_per_second: int | None) -> None:
        self._fastest = 60 / (requests_per_minute * _HEADROOM) if requests_per_minute else 0.0
        self._token_time = 1 / (tokens_per_second * _HEADROOM) if tokens_per_second else 0.0
        self._interval = self._fastest
        self._next_slot = 0.0
        self._counted = self._guessed = 0.0  # Recent tokens, by the provider's count and by ours.
        self._lock = threading.Lock()
        self.held_until = 0.0
        self.why_held = ""
        self.last_success = 0.0

    def take_slot(self, tokens: int) -> float:
        """The moment at which to send, unless `held_until` has passed it by then."""
        with self._lock:
            slot = max(time.monotonic(), self._next_slot, self.held_until)
            likely = tokens * (self._counted / self._guessed if self._guessed else 1)
            self._next_slot = slot + max(self._interval, likely * self._token_time)
            return slot

    def succeeded(self, guessed: int, counted: int | None) -> None:
        """Our guesses are generous, so pacing by them alone would leave a quarter of a token limit unused."""
        with self._lock:
            self.last_success = time.monotonic()
            self._interval = max(self._fastest, self._interval * 0.97)
            if counted:
                self._counted, self._guessed = 0.9 * self._counted + counted, 0.9 * self._guessed + guessed

    def hold(self, seconds: float, why: str) -> None:
        """One 429 holds back every caller, since the limit is shared."""
        with self._lock:
            now = time.monotonic()
            if now >= self.held_until:  # Requests that were already under way say nothing new.
                slower = min(_SLOWEST_INTERVAL, (self._interval if self._interval > 0.005 else 0.02) * 1.3)
                self._interval = max(self._fastest, slower)
            self.held_until, self.why_held = max(self.held_until, now + seconds), why


@cache
def shared_pacer(
    url: str, model: str, requests_per_minute: int | None, tokens_per_second: int | None
) -> Pacer:
    """Runs, tests and live classification in one process all draw on the same limit."""
    return Pacer(requests_per_minute, tokens_per_second)
