"""Keeps reviewers who work at the same time on different traces."""

import threading
import time
from collections.abc import Callable

# A reviewer holds only the next few traces, so that even a short queue is shared.
CLAIMED = 10
LEASE_SECONDS = 300


class Claims:
    """Advice, kept in memory: when two people do label one trace, both labels are stored."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._held: dict[tuple[str, str], tuple[float, set[int]]] = {}

    def count(self) -> int:
        with self._lock:
            return sum(len(keys) for _, keys in self._held.values())

    def arrange(self, question: str, reviewer: str, keys: list[int], on_screen: list[int]) -> list[int]:
        """Claim the first free traces. Those that others hold come last, from the far end."""
        reviewer = reviewer.lower()
        with self._lock:
            moment = self._clock()
            self._held = {owner: claim for owner, claim in self._held.items() if claim[0] > moment}
            taken = {
                key
                for (asked, holder), (_, held) in self._held.items()
                if asked == question and holder != reviewer
                for key in held
            }
            free = [key for key in keys if key not in taken]
            self._held[question, reviewer] = (moment + LEASE_SECONDS, {*on_screen, *free[:CLAIMED]})
        return free + [key for key in reversed(keys) if key in taken]
