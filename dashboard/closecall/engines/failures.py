"""What a provider's refusal means, in words that are safe to store and show."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from closecall.model.base import as_utc
from closecall.model.connections import AccessError, Connection
from closecall.model.errors import ClosecallError

_TOO_LONG = re.compile(
    r"max_tokens_exceeded|context_length_exceeded|exceed_context_size|maximum context length"
    r"|(prompt|input) is too (long|large)|exceeds the (available |model )?context|input is never truncated",
    re.IGNORECASE,
)
# A 429 for one request that is larger than the account's tokens a minute. No wait would let it through.
_OVER_TOKEN_LIMIT = re.compile(r"request too large(?:.{0,300}?\blimit:? (\d{3,9})\b)?", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance", re.IGNORECASE)
_CONTEXT = re.compile(r"tokens; expected 1(?:\W|\\u2013)(\d{3,7})\b")
_TOO_MANY_OPTIONS = re.compile(
    r"\b26 (options|candidates|criteria|choices)|(options|criteria)\b.* 2.{1,6}26\b"
)
_IN_FLIGHT_BUDGET = re.compile(r"in_flight_budget")
# A 403 may be about the key, about one parameter, or about this one trace.
_ABOUT_ACCESS = re.compile(r"\bkey\b|auth|permission|credential|access|region|country", re.IGNORECASE)
_ABOUT_THE_TRACE = re.compile(
    r"request blocked|moderation|flagged|guardrail|content (filter|policy)|injection", re.IGNORECASE
)
_BAD_GEMINI_KEY = re.compile(r"API_KEY_INVALID|API key not valid")
_LONGEST_WAIT_SECONDS = 7 * 86_400
# Providers echo a refused key, whole or with its middle starred out.
_KEY_LIKE = re.compile(r"(?<=Bearer )\S{8,}|\bsk-[\w*.-]{6,}|[\w-]+\*{3,}[\w-]+")
_LONGEST_MESSAGE = 300


class CallError(ClosecallError):
    """One call gave no answer. It is stored as that trace's error, and the run goes on."""


class TooLongError(CallError):
    def __init__(self, message: str, context_tokens: int | None = None) -> None:
        super().__init__(message)
        self.context_tokens = context_tokens  # How much the model does read, if that is known.


class BadRequestError(CallError):
    def __init__(self, message: str, body: str) -> None:
        super().__init__(message)
        self.body = body


class TransientError(CallError):
    def __init__(self, message: str, retry_after: float | None = None, rate_limited: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.rate_limited = rate_limited


class StoppedError(ClosecallError):
    """The caller gave up before the trace was answered, so there is nothing to store."""


def failure_of(
    status: int, headers: Mapping[str, str], body: str, connection: Connection, key: str | None
) -> ClosecallError:
    said = scrub(_message_in(body), key)
    summary = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    wait = (asked := retry_after(headers)) and min(asked, _LONGEST_WAIT_SECONDS)
    if status == 402 and (wait is not None or _IN_FLIGHT_BUDGET.search(body)):
        return TransientError(summary, wait, rate_limited=True)
    if status == 402 or _NO_CREDIT.search(body):
        return AccessError(f"The credit of connection {connection.name} is spent ({summary}). Top it up.")
    if status == 403 and "logprobs" in said:
        return BadRequestError(summary, body)
    is_denied = status == 403 and _ABOUT_ACCESS.search(said) and not _ABOUT_THE_TRACE.search(body)
    if status == 401 or is_denied or _BAD_GEMINI_KEY.search(body):
        where = connection.key_env or "its key in Settings"
        problem = "refused the key" if key else "needs a key"
        return AccessError(f"Connection {connection.name} {problem} ({summary}). Check {where}.")
    over_limit = _OVER_TOKEN_LIMIT.search(body)
    if status == 413 or (status != 422 and (over_limit or _TOO_LONG.search(body))):
        context = (found := over_limit or _CONTEXT.search(body)) and found[1]
        return TooLongError(f"Too long for the model ({summary})", int(context) if context else None)
    if status == 400 and _TOO_MANY_OPTIONS.search(said):
        return AccessError(
            f"Connection {connection.name} takes at most 26 options in a question ({summary}). "
            "Merge some, split the classifier, or use another connection."
        )
    if status in (408, 429) or status >= 500:
        return TransientError(summary, wait, rate_limited=status == 429)
    if status in (400, 422):
        return BadRequestError(summary, body)
    if status == 404 or status < 400:
        return CallError(f"{summary}. Check the URL, model and engine of connection {connection.name}.")
    return CallError(summary)


def scrub(text: str, key: str | None = None) -> str:
    """One short printable line without credentials."""
    if key:
        # A short key could be part of an ordinary word.
        text = re.sub(re.escape(key) if len(key) >= 8 else rf"\b{re.escape(key)}\b", "[key]", text)
    text = _KEY_LIKE.sub("[key]", text[: 4 * _LONGEST_MESSAGE])
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "…"


def _message_in(body: str) -> str:
    try:
        return _message_of(json.loads(body))
    except (ValueError, RecursionError):
        return re.sub(r"<[^<>]*>", " ", body)


def _message_of(part: Any) -> str:
    if isinstance(part, list):
        return "; ".join(map(_message_of, part))
    if not isinstance(part, dict):
        return str(part)
    if "msg" in part:  # A schema violation. Its `input` echoes the trace, so it is left out.
        place = part.get("loc")
        return f"{'.'.join(map(str, place))}: {part['msg']}" if isinstance(place, list) else str(part["msg"])
    names = ("error", "detail", "message", "error_type")
    return next((_message_of(part[name]) for name in names if part.get(name)), "")


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) / per_second) >= 0:
                return seconds
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        return max(0.0, as_utc(parsedate_to_datetime(headers["retry-after"])).timestamp() - time.time())
    return None
