"""Posts JSON to a provider, with retries and a rate limit, inside one time budget."""

import json
import random
import threading
import time
from functools import cache
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from closecall.engines.failures import CallError, StoppedError, TransientError, failure_of, scrub
from closecall.engines.pacing import Pacer, shared_pacer
from closecall.model.connections import AccessError, Connection, RemoteEngine

# TypeSafe's published limits for Jev 1.13.
DECISIONS_REQUESTS_PER_MINUTE = 1_200
DECISIONS_TOKENS_PER_SECOND = 250_000

_RETRIES = 2
_FIRST_ATTEMPT_SECONDS = 10
_MAX_REPLY_BYTES = 32 * 2**20

_tls_context = cache(httpx.create_ssl_context)


class Clock:
    """A trace's time budget. It starts with the first request, so queueing behind others is not counted."""

    def __init__(self, timeout_ms: int) -> None:
        self.timeout_ms = timeout_ms
        self._started: float | None = None

    def start(self) -> None:
        self._started = self._started or time.monotonic()

    @property
    def deadline(self) -> float:
        return float("inf") if self._started is None else self._started + self.timeout_ms / 1000

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def elapsed_ms(self) -> float:
        return 0.0 if self._started is None else (time.monotonic() - self._started) * 1000


def timed_out(timeout_ms: int) -> str:
    return f"Timed out: no answer within {timeout_ms:,} ms"


class Transport:
    """Safe to share between threads."""

    def __init__(
        self, connection: Connection, engine: RemoteEngine, key: str | None, stop: threading.Event
    ) -> None:
        self.connection = connection
        self._url = connection.endpoint(engine)
        self._key = key
        self._stop = stop
        self._refusal: AccessError | None = None
        self._decisions = engine == "decisions"
        self.requests_per_minute = connection.requests_per_minute
        token_limit = None
        if self._decisions and self.requests_per_minute is None:
            self.requests_per_minute, token_limit = DECISIONS_REQUESTS_PER_MINUTE, DECISIONS_TOKENS_PER_SECOND
        self._pacer = shared_pacer(self._url, self.requests_per_minute, token_limit)
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            verify=_tls_context(),
            trust_env=not connection.on_this_machine,  # A proxy cannot reach our loopback.
            limits=httpx.Limits(max_connections=None),
        )

    def close(self) -> None:
        self._client.close()

    def post(self, body: dict[str, Any], clock: Clock, tokens: int) -> dict[str, Any]:
        content = json.dumps(body, default=str).encode()
        policy = _RetryPolicy(self._pacer, clock)
        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=policy.delay,
            stop=policy.gives_up,
            before_sleep=policy.before_sleep,
            sleep=self._sleep,
            reraise=True,
        )
        for attempt in retrying:
            with attempt:
                reply = self._attempt(content, clock, tokens, first=attempt.retry_state.attempt_number == 1)
        self._pacer.succeeded()
        return reply

    def _sleep(self, seconds: float) -> None:
        self._stop.wait(seconds)

    def _attempt(self, content: bytes, clock: Clock, tokens: int, first: bool) -> dict[str, Any]:
        cleared = self._refusal is None and self._pacer.wait(tokens, self._stop, clock.deadline)
        if self._refusal is not None:
            raise AccessError(*self._refusal.args)
        if self._stop.is_set():
            raise StoppedError("Stopped before the model answered.")
        if not cleared:
            raise CallError(f"{timed_out(clock.timeout_ms)} under the rate limit")
        clock.start()
        patience = max(clock.seconds_left, 0.001)
        if first and self._decisions:
            # A decision takes under a second, so one that hangs is better sent again. Chat can be slow.
            patience = min(patience, max(_FIRST_ATTEMPT_SECONDS, clock.timeout_ms / 3000))
        response, text = self._exchange(content, clock, patience)
        try:
            return self._reply_in(response, text)
        except AccessError as refusal:
            self._refusal = refusal
            raise

    def _exchange(self, content: bytes, clock: Clock, patience: float) -> tuple[httpx.Response, str]:
        received = bytearray()
        try:
            with self._client.stream("POST", self._url, content=content, timeout=patience) as response:
                # httpx times each read alone, so a trickling reply would outlast the budget.
                for chunk in response.iter_bytes():
                    received += chunk
                    if clock.seconds_left < 0:
                        raise CallError(timed_out(clock.timeout_ms))
                    if len(received) > _MAX_REPLY_BYTES:
                        raise CallError("Malformed reply: it is far too large")
        except httpx.TimeoutException:
            raise TransientError(timed_out(clock.timeout_ms)) from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            reason = scrub(str(error) or type(error).__name__, self._key)
            raise TransientError(f"Could not reach {self._url}: {reason}") from None
        return response, received.decode(errors="replace")

    def _reply_in(self, response: httpx.Response, text: str) -> dict[str, Any]:
        if not response.is_success:
            raise failure_of(response.status_code, response.headers, text, self.connection, self._key)
        if self._key and len(self._key) >= 12:
            text = text.replace(self._key, "[key]")
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise CallError("Malformed reply: not a JSON object")
        if error := reply.get("error"):  # OpenRouter reports a late failure inside a 200.
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and code >= 400 else 502
            raise failure_of(status, response.headers, text, self.connection, self._key)
        return reply


class _RetryPolicy:
    """TypeSafe's own policy, except that a 429 costs no retry while other requests are getting through."""

    def __init__(self, pacer: Pacer, clock: Clock) -> None:
        self._pacer = pacer
        self._clock = clock
        self._successes = self._pacer.successes
        self._retries = 0

    def delay(self, state: RetryCallState) -> float:
        asked = _failure(state).retry_after
        return min(0.5 * 2.0**self._retries, 5) * random.uniform(0.75, 1) if asked is None else asked

    def gives_up(self, state: RetryCallState) -> bool:
        crowded_out = _failure(state).rate_limited and self._pacer.successes > self._successes
        self._successes = self._pacer.successes
        self._retries += not crowded_out
        return self._retries > _RETRIES or state.upcoming_sleep >= self._clock.seconds_left

    def before_sleep(self, state: RetryCallState) -> None:
        if _failure(state).rate_limited:
            self._pacer.hold(state.upcoming_sleep)


def _failure(state: RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)
    return error
