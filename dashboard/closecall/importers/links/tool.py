"""The base of each tracing tool's client. Requests are paced and retried, and no message shows a key."""

import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception

from closecall.importers.traces import TraceFormat
from closecall.importers.traces.found import Record
from closecall.importers.traces.values import as_list, as_mapping, as_number
from closecall.model.links import Link, LinkError, Outgoing

# In the metadata of all that a push writes, so that a pull passes over it.
MARK = "closecall"

_ATTEMPTS = 4
_ATTEMPTS_WHEN_LIMITED = 10
_FIRST_DELAY = 0.5
_LONGEST_WAIT = 300
_MAX_REPLY_BYTES = 256 * 2**20

Page = tuple[list[Any], Any]  # Its records, and the cursor of the next.


class SpanSummary(NamedTuple):
    trace_id: str | None
    span_id: str | None
    is_root: bool
    start: datetime | None


class SendResult(NamedTuple):
    taken: Sequence[Outgoing]
    refusal: str | None = None  # Why the rest of the batch was not.
    unnamed: int = 0  # How many of `taken` the tool refused, without saying which.


class RefusedError(LinkError):
    def __init__(
        self, message: str, status: int = 0, body: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.body, self.retry_after = status, body, retry_after


class Tool(ABC):
    trace_format: ClassVar[TraceFormat]
    batch: ClassVar[int] = 100
    longest_days: ClassVar[int] = 100 * 365  # The most that one query may span.
    # The hosted service's domain, and its lowest limit as requests in so many seconds.
    hosted: ClassVar[tuple[str, int, float] | None] = None
    advice: ClassVar[Mapping[int, str]] = {}  # By status, what to add to the usual advice.

    def __init__(self, link: Link, key: str | None) -> None:
        self.link = link
        headers = self.headers(key) if key else {}
        self._secrets = [*(key or "").split(":"), *(value.split()[-1] for value in headers.values())]
        # A redirect is not followed, since the key would go with it. A proxy cannot reach our loopback.
        self._client = httpx.Client(headers=headers, timeout=60, trust_env=not link.on_this_machine)
        limit = self.hosted[1:] if self.hosted and link.host.endswith(self.hosted[0]) else (1, 0)
        most, seconds = (link.requests_per_minute, 60) if link.requests_per_minute else limit
        self._seconds: float = seconds
        self._sent_at: deque[float] = deque(maxlen=most)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @abstractmethod
    def headers(self, key: str) -> dict[str, str]: ...

    @abstractmethod
    def spans(self, start: datetime, end: datetime) -> Iterator[Record]:
        """Yield the spans that started between these times."""

    @abstractmethod
    def summarize_span(self, span: Record) -> SpanSummary: ...

    @abstractmethod
    def scores(self, start: datetime, end: datetime, spans: Mapping[str, list[str]]) -> Iterator[Record]:
        """Yield the scores given between these times, or else those on these traces. Ours are left out."""

    @abstractmethod
    def send(self, batch: Sequence[Outgoing]) -> SendResult: ...

    def pages(self, fetch: Callable[[Any], Page]) -> Iterator[Record]:
        """Yield the records of every page. Only a missing cursor ends the list, and an empty page does not."""
        cursor, seen = None, set()
        while True:
            records, cursor = fetch(cursor)
            yield from (record for record in records if isinstance(record, dict))
            if not cursor:
                return
            if str(cursor) in seen:
                raise LinkError(
                    f"{self.link.title} keeps sending the same page. Check the URL, and try again."
                )
            seen.add(str(cursor))

    def listed(self, reply: Any, field: str) -> list[Any]:
        if not isinstance(as_mapping(reply).get(field), list):
            raise self.not_the_api()
        return as_list(reply[field])

    def not_the_api(self) -> LinkError:
        return LinkError(f"{self.link.url} does not answer like {self.link.title}'s API. Check the URL.")

    def call(
        self, method: str, url: str, query: Record | None = None, body: Any = None, paced: int = 1
    ) -> Any:
        """Send a request that counts `paced` times against the rate limit. Retries are safe: writes have our ids."""
        params = {name: value for name, value in (query or {}).items() if value is not None}
        retrying = Retrying(
            retry=retry_if_exception(_is_temporary), wait=_delay, stop=_gives_up, reraise=True
        )
        return retrying(
            self._attempt, self._client.build_request(method, url, params=params, json=body), paced
        )

    def _attempt(self, request: httpx.Request, paced: int) -> Any:
        for _ in range(paced):
            if len(self._sent_at) == self._sent_at.maxlen:
                time.sleep(max(0, self._sent_at[0] + self._seconds - time.monotonic()))
            self._sent_at.append(time.monotonic())
        received = bytearray()
        try:
            with closing(self._client.send(request, stream=True)) as response:
                for chunk in response.iter_bytes():
                    received += chunk
                    if len(received) > _MAX_REPLY_BYTES:
                        raise LinkError(
                            f"A reply from {self.link.title} is far too large. Pull a shorter time."
                        )
        except httpx.HTTPError as error:
            reason = self.scrubbed(str(error) or type(error).__name__)
            raise RefusedError(f"Could not reach {self.link.url}: {reason}. Check the URL.") from None
        text = received.decode(errors="replace")
        if not response.is_success:
            raise self._refusal(response, self.scrubbed(text))
        try:
            return json.loads(text or "null")
        except (ValueError, RecursionError):
            raise self.not_the_api() from None

    def _refusal(self, response: httpx.Response, body: str) -> RefusedError:
        status, title = response.status_code, self.link.title
        said = "" if body.lstrip().startswith("<") else " ".join(body.split())[:200]
        advice = {
            401: "Check the link's key.",
            403: "Check that the link's key may use this project.",
            404: f"Check the URL and the project, and that {title} is up to date.",
            429: "Try again later, or give the link a lower rate limit.",
        }.get(status, "Give the link the URL that it redirects to." if response.is_redirect else "")
        message = " ".join(
            filter(
                None,
                [f"{title} answered {status}{f': {said}' if said else ''}.", advice, self.advice.get(status)],
            )
        )
        return RefusedError(message, status, body, as_number(response.headers.get("retry-after")))

    def scrubbed(self, text: str) -> str:
        for secret in filter(None, self._secrets):
            text = text.replace(secret, "[key]")
        return text


def _is_temporary(error: BaseException) -> bool:
    is_passing = isinstance(error, RefusedError) and (error.status in (0, 408, 429) or error.status >= 500)
    return is_passing and (getattr(error, "retry_after", None) or 0) <= _LONGEST_WAIT


def _failure(state: RetryCallState) -> RefusedError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, RefusedError)
    return error


def _delay(state: RetryCallState) -> float:
    asked = _failure(state).retry_after
    return min(_FIRST_DELAY * 2.0 ** (state.attempt_number - 1), 60) if asked is None else max(asked, 0)


def _gives_up(state: RetryCallState) -> bool:
    return state.attempt_number >= (_ATTEMPTS_WHEN_LIMITED if _failure(state).status == 429 else _ATTEMPTS)
