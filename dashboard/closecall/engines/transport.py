"""Posts JSON to a provider, with retries and a rate limit. Every request goes through the ledger."""

import json
import logging
import random
import threading
import time
from datetime import timedelta
from functools import cache
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception_type

from closecall.engines.failures import CallError, TransientError, failure_of, scrub
from closecall.engines.ledger import Tab
from closecall.engines.prices import Tokens, Usage, cost_of, usage_of
from closecall.model.base import now
from closecall.model.connections import AccessError, Route, is_jev
from closecall.model.runs import Call, CallState

_log = logging.getLogger(__name__)
_log.addHandler(logging.NullHandler())  # Only a server logs failed calls. A command sums them up.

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


# TypeSafe's published limits for Jev.
JEV_REQUESTS_PER_MINUTE = 80 * 60
JEV_TOKENS_PER_SECOND = 100_000

_RETRIES = 2
_MAX_REPLY_BYTES = 32 * 2**20
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL, UnicodeError)
_GATEWAY_GAVE_UP = (504, 520, 524)  # The model behind it may have gone on.
_NOT_REPEATED = "The call may be billed, so it was not sent again."
_WORTH_SAYING_SECONDS = 2

_tls_context = cache(httpx.create_ssl_context)


def timed_out(timeout_ms: int) -> str:
    return f"Timed out: no answer within {timeout_ms:,} ms"


class Transport:
    """Safe to share between threads."""

    def __init__(self, route: Route, key: str | None) -> None:
        self.route = route
        self._connection = route.connection
        self._key = key
        self._refusal: AccessError | None = None
        self.requests_per_minute = route.connection.requests_per_minute
        token_limit = None
        if is_jev(route.model) and self.requests_per_minute is None:
            self.requests_per_minute, token_limit = JEV_REQUESTS_PER_MINUTE, JEV_TOKENS_PER_SECOND
        self._pacer = shared_pacer(route.url, route.model, self.requests_per_minute, token_limit)
        name, scheme = ("x-goog-api-key", "") if route.api == "gemini" else ("Authorization", "Bearer ")
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"} | ({name: scheme + key} if key else {}),
            verify=_tls_context(),
            trust_env=not route.connection.on_this_machine,  # A proxy cannot reach our loopback.
            limits=httpx.Limits(max_connections=None),
        )

    def close(self) -> None:
        self._client.close()

    @property
    def waiting(self) -> str | None:
        """In words, while the provider has asked for a wait that a person would notice."""
        seconds = self._pacer.held_until - time.monotonic()
        return self._asks_to_wait(seconds) if seconds > _WORTH_SAYING_SECONDS else None

    def post(self, body: dict[str, Any], tab: Tab, tokens: Tokens) -> dict[str, Any]:
        extra = self._connection.extra
        fields = {name: value for name, value in (body | extra).items() if value is not None}
        content, started = json.dumps(fields, default=str).encode(), time.monotonic()
        policy = _RetryPolicy(tab)
        retrying = Retrying(
            retry=retry_if_exception_type(TransientError),
            wait=policy.delay,
            stop=policy.gives_up,
            before_sleep=lambda state: self._before_retry(state, tab),
            sleep=lambda _: None,
            reraise=True,
        )
        return retrying(self._attempt, content, tab, tokens, started)

    def _before_retry(self, state: RetryCallState, tab: Tab) -> None:
        if (failure := _failure(state)).rate_limited:
            self._pacer.hold(state.upcoming_sleep, failure.message)
        else:
            tab.sleep(state.upcoming_sleep)
            tab.elapsed_ms += state.upcoming_sleep * 1000

    def _attempt(self, content: bytes, tab: Tab, tokens: Tokens, started: float) -> dict[str, Any]:
        if tab.seconds_left <= 0:  # It would be paid for, and then not waited for.
            raise CallError(timed_out(tab.timeout_ms))
        estimate = cost_of(self.route, tokens)
        call = self._take_turn(tab, tokens, estimate, started)
        state: CallState = "unanswered"
        usage: Usage | None = None
        sent_at, http_status, has_failed = time.monotonic(), None, True
        try:
            response, text = self._exchange(content, tab)
            http_status = response.status_code
            if response.status_code in _GATEWAY_GAVE_UP:
                raise CallError(f"The provider timed out (HTTP {response.status_code}). {_NOT_REPEATED}")
            if not response.is_success:
                state = "refused"
                raise failure_of(response.status_code, response.headers, text, self._connection, self._key)
            reply = self._reply_in(text)
            error = _error_in(reply)
            code = error.get("code") if isinstance(error, dict) else None
            status = code if isinstance(code, int) and code >= 400 else 502
            if not error or reply.get("usage"):
                state, usage = "billed", usage_of(reply, self.route, tokens)
            elif status not in _GATEWAY_GAVE_UP:
                state = "refused"
            if error:
                said = json.dumps({"error": error})
                failure = failure_of(status, response.headers, said, self._connection, self._key)
                if state != "refused" and isinstance(failure, TransientError):
                    raise CallError(f"{failure.message.rstrip('.')}. {_NOT_REPEATED}")
                raise failure
            self._pacer.succeeded(tokens.sent, usage and usage.input_tokens)
            has_failed = False
            return reply
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            state = "refused" if isinstance(error, _NEVER_SENT) else "unanswered"
            if isinstance(error, httpx.TimeoutException) and state == "unanswered":
                raise CallError(timed_out(tab.timeout_ms)) from None
            reason = scrub(str(error) or type(error).__name__, self._key)
            if state == "unanswered":
                raise CallError(f"The connection dropped: {reason.rstrip('.')}. {_NOT_REPEATED}") from None
            raise TransientError(f"Could not reach {self.route.url}: {reason}") from None
        except AccessError as refusal:
            self._refusal = refusal
            raise
        finally:
            tab.elapsed_ms += (time.monotonic() - sent_at) * 1000
            tab.ledger.close_call(tab, call, estimate, state, usage)
            if has_failed:  # The provider's own words are left out, since they may quote the trace.
                fields = {"connection": call.connection, "model": call.model, "status": http_status}
                cause = f"HTTP {http_status}" if http_status else "no reply"
                message = "A call to %s on connection %s failed, with %s."
                _log.warning(message, call.model, call.connection, cause, extra={"fields": fields})

    def _take_turn(self, tab: Tab, tokens: Tokens, estimate: float | None, started: float) -> Call:
        """Whatever held a request back, it is paced afresh, so that no burst follows a wait."""
        pacer, ledger = self._pacer, tab.ledger
        while True:
            ledger.wait_until_allowed(tab, estimate)
            if (seconds := pacer.held_until - time.monotonic()) > 0:
                if pacer.held_until - max(started, pacer.last_success) > ledger.patience:
                    raise AccessError(f"{self._asks_to_wait(seconds)} Try again after that.")
                tab.sleep(seconds)
                continue
            slot = pacer.take_slot(tokens.sent)
            tab.sleep(slot - time.monotonic())
            if self._refusal is not None:
                raise AccessError(*self._refusal.args)
            if pacer.held_until <= slot and (
                call := ledger.open_call(tab, self._connection.name, self.route.model, estimate)
            ):
                return call

    def _asks_to_wait(self, seconds: float) -> str:
        until = now() + timedelta(seconds=seconds + 0.5)
        moment = f"{until:%H:%M:%S}" if seconds < 6 * 3600 else f"{until:%Y-%m-%d %H:%M}"
        return (
            f"Connection {self._connection.name} asks us to wait until {moment} UTC ({self._pacer.why_held})."
        )

    def _exchange(self, content: bytes, tab: Tab) -> tuple[httpx.Response, str]:
        received, deadline = bytearray(), time.monotonic() + tab.seconds_left
        with self._client.stream(
            "POST", self.route.url, content=content, timeout=tab.seconds_left
        ) as response:
            # httpx times each read alone, so a trickling reply would outlast the budget.
            for chunk in response.iter_bytes():
                received += chunk
                if time.monotonic() > deadline:
                    raise CallError(timed_out(tab.timeout_ms))
                if len(received) > _MAX_REPLY_BYTES:
                    raise CallError("Malformed reply: it is far too large")
        return response, received.decode(errors="replace")

    def _reply_in(self, text: str) -> dict[str, Any]:
        if self._key and len(self._key) >= 12:
            text = text.replace(self._key, "[key]")
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise CallError("Malformed reply: not a JSON object")
        return reply


def _error_in(reply: dict[str, Any]) -> Any:
    """OpenRouter reports a late failure inside a 200, or inside its choice."""
    match reply.get("choices"):
        case [{"error": error}, *_] if error:
            return error
        case [{"finish_reason": "error"}, *_]:
            return reply.get("error") or "The provider failed while it was answering"
    return reply.get("error")


class _RetryPolicy:
    """Retries a call that cost nothing, twice. Being told to wait uses up neither a retry nor time."""

    def __init__(self, tab: Tab) -> None:
        self._tab = tab
        self._retries = 0

    def delay(self, state: RetryCallState) -> float:
        failure = _failure(state)
        backoff = min(0.5 * 2.0 ** min(state.attempt_number - 1, 9), 15 if failure.rate_limited else 5)
        return backoff * random.uniform(0.75, 1) if failure.retry_after is None else failure.retry_after

    def gives_up(self, state: RetryCallState) -> bool:
        if _failure(state).rate_limited:
            return False
        self._retries += 1
        return self._retries > _RETRIES or state.upcoming_sleep >= self._tab.seconds_left


def _failure(state: RetryCallState) -> TransientError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, TransientError)
    return error
