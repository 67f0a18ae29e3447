"""Finds out a chat server that cuts a long prompt and answers anyway, as Ollama does.

Only its count of prompt tokens shows it, and we have no tokenizer. So a count that looks wrong is tested: the
prompt is sent again a little longer, and a count that does not grow has hit a ceiling.
"""

import math
from collections.abc import Callable

from closecall.engines.failures import TooLongError

PADDING = "Record follows.\n" * 16

_MOST_CHARACTERS_PER_TOKEN = 6
_SMALLEST_CONTEXT = 256
_SMALLEST_USUAL_CONTEXT = 2048
_SLACK = 8


class TruncationWatch:
    def __init__(self, is_free: bool) -> None:
        self._is_free = is_free
        self._read_whole = 0  # The highest count that is known to be below the ceiling.
        self._ceiling = math.inf

    def check(
        self, characters: int, counted: int | None, count_with_padding: Callable[[], int | None]
    ) -> None:
        """Raises `TooLongError` if the model did not read all of the prompt."""
        if counted is None or counted < _SMALLEST_CONTEXT:
            return
        if counted < self._ceiling - _SLACK:
            if counted < self._read_whole - _SLACK and not _is_round(counted):
                return
            too_few = characters > _MOST_CHARACTERS_PER_TOKEN * counted
            if not (too_few or _is_round(counted) or (self._is_free and counted > _SMALLEST_USUAL_CONTEXT)):
                return
            padded = count_with_padding()
            if padded is None or padded > counted:
                self._read_whole = max(self._read_whole, padded or 0)
                return
            self._ceiling = counted
        raise TooLongError(f"Too long for the model, which read only {counted:,} tokens of it", counted)


def _is_round(count: int) -> bool:
    """Contexts are powers of two, and some servers cut to half of one."""
    nearest: int = 2 ** round(math.log2(count))
    return nearest >= _SMALLEST_USUAL_CONTEXT and abs(count - nearest) <= _SLACK
