"""A strict stand-in for model providers, on loopback. It speaks three decision formats, and chat.

    with FakeProvider() as provider:
        provider.url, provider.key          # for a connection
        provider.env                        # TYPESAFE_API_KEY and TYPESAFE_BASE_URL
        provider.fail("overloaded", times=2)
        provider.fail("refusal", times=None, when="text in the request")
        provider.requests                   # the bodies received, in order
        provider.bill, provider.charges     # what it would bill: a request counts once work on it starts

Its answers are made up. By default the label that the evidence names most often wins with 0.9
(a noul is true when the evidence holds "true" or "yes"); with none named, the first wins with 0.6.
Set `decide` to a function of (evidence text, instructions, labels) that returns a label or
{label: probability}. Set `json_reply` for chat requests whose schema is not a classifier's.
"""

import json
import math
import re
import sys
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.fake_dialects import DIALECTS
from support.fake_wire import (
    HTTP_FAULTS,
    REPLY_FAULTS,
    Refusal,
    chat_reply,
    check_chat,
    check_decisions,
    check_logprobs,
    decisions_reply,
    tokens_in,
)

KEY = "fake-key-5f1c9a7e30b2"
CONNECTION_FAULTS = ("hang", "disconnect", "trickle")
DECISION_ROUTES = ("/v1/systemone", "/api/v1/systemone", "/api/alpha/decisions")
CHAT_ROUTES = ("/v1/chat/completions", "/api/v1/chat/completions", "/openai/v1/chat/completions")
ALL_ROUTES = (*DECISION_ROUTES, *DIALECTS, *CHAT_ROUTES)


def most_named(evidence, instructions, labels):
    text = evidence.casefold()
    if labels == ["true", "false"]:
        return "true" if re.search(r"\b(true|yes)\b", text) else "false"
    counts = {label: text.count(label.casefold()) for label in labels}
    winner = max(labels, key=counts.get)
    return winner if counts[winner] else _spread(winner, labels, 0.6)


def _spread(winner, labels, top):
    return {label: top if label == winner else (1 - top) / (len(labels) - 1) for label in labels}


@dataclass
class _Fault:
    name: str
    times: int | None
    when: str
    after: int
    headers: dict


class FakeProvider:
    def __init__(
        self,
        *,
        key=KEY,  # None: no key is needed.
        latency=0.0,
        requests_per_minute=None,
        window=60.0,  # The seconds over which the rate limit is counted.
        tokens_per_second=None,
        routes=ALL_ROUTES,
        context_tokens=32_000,
        truncates=False,  # Cut a long prompt and answer anyway, as Ollama's chat route and Laya do.
        ollama=False,  # Its limit of 26 options, and its words for a long prompt.
        reasoning=False,  # Logprobs get a 403, and a temperature a 400, unless `reasoning_effort` is none.
        most_logprobs=20,
        thinking_tokens=0,  # Billed as output, and shown only in the total, as by Gemini.
        prices=(0.042, 0),  # US dollars for a million tokens.
        upstream_cost=None,  # With the user's own key at OpenRouter, `cost` is only its fee.
        resolved_model="jev-1.13.0",
        logprobs=True,
        rejects=(),  # Chat parameters that get a 400.
        cost=None,  # Reported in `usage`, as OpenRouter does.
        decide=most_named,
        json_reply=None,
    ):
        self.key, self.latency, self.context_tokens = key, latency, context_tokens
        self.requests_per_minute, self.window = requests_per_minute, window
        self.resolved_model, self.logprobs, self.rejects = resolved_model, logprobs, rejects
        self.cost, self.decide, self.json_reply = cost, decide, json_reply
        self.tokens_per_second, self.routes, self.truncates, self.ollama = (
            tokens_per_second,
            routes,
            truncates,
            ollama,
        )
        self.reasoning, self.most_logprobs, self.thinking_tokens = reasoning, most_logprobs, thinking_tokens
        self.prices, self.upstream_cost = prices, upstream_cost
        self.charges = []
        self.tokens = []  # (time of arrival, input tokens)
        self.gate = threading.Event()  # While it is clear, replies are held back.
        self.gate.set()
        self.requests = []
        self.paths = []
        self.log = []  # (time of arrival, status)
        self._faults = []
        self._admitted = deque()
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self.gate.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def env(self):
        return {"TYPESAFE_API_KEY": self.key, "TYPESAFE_BASE_URL": self.url}

    @property
    def statuses(self):
        return Counter(status for _, status in self.log)

    @property
    def bill(self):
        return sum(self.charges)

    def fail(self, name, times=1, *, when="", after=0, headers=None):
        """Spoil `times` requests (None: all) whose body holds `when`, once `after` of them have passed."""
        assert name in (*HTTP_FAULTS, *REPLY_FAULTS, *CONNECTION_FAULTS), f"unknown fault {name}"
        self._faults.append(_Fault(name, times, when, after, headers or {}))

    def recover(self):
        self._faults.clear()

    def _next_fault(self, text):
        for fault in self._faults:
            if fault.when not in text or fault.times == 0:
                continue
            if fault.after:
                fault.after -= 1
                continue
            if fault.times is not None:
                fault.times -= 1
            return fault
        return None

    def _admit(self, tokens):
        now = time.monotonic()
        while self._admitted and self._admitted[0][0] <= now - self.window:
            self._admitted.popleft()
        too_many = (
            self.requests_per_minute and len(self._admitted) >= self.requests_per_minute * self.window / 60
        )
        too_much = self.tokens_per_second and (
            sum(count for _, count in self._admitted) >= self.tokens_per_second * self.window
        )
        if too_many or too_much:
            wait = self._admitted[0][0] + self.window - now
            headers = {"retry-after": str(math.ceil(wait)), "retry-after-ms": str(math.ceil(wait * 1000))}
            raise Refusal(*HTTP_FAULTS["rate_limited"], headers)
        self._admitted.append((now, tokens))
        self.tokens.append((now, tokens))

    def _distribution(self, evidence, instructions, labels):
        decided = self.decide(evidence, instructions, labels)
        if isinstance(decided, str):
            return _spread(decided, labels, 0.9)
        return {label: decided.get(label, 0.0) for label in labels}

    def _respond(self, path, headers, text):
        """The fault's name and the reply's body, or a Refusal."""
        try:
            body = json.loads(text)
        except ValueError:
            raise Refusal(*HTTP_FAULTS["invalid"]) from None
        with self._lock:
            self.requests.append(body)
            self.paths.append(path)
            if path not in self.routes:
                raise Refusal(*HTTP_FAULTS["not_found"])
            if path.startswith("/v1beta"):
                if self.key and (headers.get("x-goog-api-key") != self.key or "Authorization" in headers):
                    raise Refusal(*HTTP_FAULTS["bad_gemini_key"])
            elif self.key and headers.get("Authorization") != f"Bearer {self.key}":
                # Echoed, as real providers do, so that tests can see it scrubbed.
                sent = headers.get("Authorization", "").removeprefix("Bearer ")
                raise Refusal(401, {"error": {"code": 401, "message": f"Incorrect API key: {sent}"}})
            if not headers.get("Content-Type", "").startswith("application/json"):
                raise Refusal(415, {"detail": "Send application/json"})
            self._admit(270 + tokens_in(body))
            fault = self._next_fault(text)
        name = fault.name if fault else None
        if name in HTTP_FAULTS:
            raise Refusal(*HTTP_FAULTS[name], fault.headers)
        reply = self._chat(body, name) if path in CHAT_ROUTES else self._decide(path, body, name)
        if self.cost is not None:
            reply["usage"]["cost"] = self.cost
        if self.upstream_cost is not None:
            details = {"upstream_inference_cost": self.upstream_cost}
            reply["usage"] |= {"cost": self.cost or 0, "is_byok": True, "cost_details": details}
        if name == "no_usage":
            reply["usage"] = {}
        return name, "{not json" if name == "not_json" else reply

    def _work(self, sent, received, fault):
        """The bill stands whether or not the caller waits for the reply."""
        listed = (sent * self.prices[0] + received * self.prices[1]) / 1e6
        is_reported = (self.cost, self.upstream_cost) != (None, None)
        self.charges.append((self.cost or 0) + (self.upstream_cost or 0) if is_reported else listed)
        self._closing.wait(600 if fault == "hang" else self.latency)
        self.gate.wait()

    def _decide(self, path, body, fault):
        dialect = DIALECTS.get(path)
        asked = dialect.read(body) if dialect else body
        check_decisions(asked, math.inf if self.truncates else self.context_tokens, self.ollama)
        sent, cut = 270 + tokens_in(asked), self.truncates and tokens_in(asked) > self.context_tokens
        if cut:
            sent, asked = (
                self.context_tokens,
                asked | {"state": json.dumps(asked["state"])[: 3 * self.context_tokens]},
            )
        self._work(sent, 0 if dialect else 20, fault)
        reply = decisions_reply(asked, self._distribution, fault)
        if dialect:
            return dialect.write(reply["answers"], body, sent, fault)
        usage = {"input_tokens": sent, "output_tokens": 20} | ({"truncated": True} if cut else {})
        return reply | {"model": self.resolved_model, "usage": usage}

    def _chat(self, body, fault):
        check_chat(body, math.inf if self.truncates else self.context_tokens, self.rejects)
        check_logprobs(body, self.reasoning, self.most_logprobs)
        sent = min(tokens_in(body["messages"]), self.context_tokens)
        self._work(sent, 8 + self.thinking_tokens, fault)

        def distribution(evidence, *question):  # It is the start that goes.
            return self._distribution(evidence[-4 * self.context_tokens :], *question)

        reply = chat_reply(body, distribution, fault, self.logprobs, self.json_reply)
        total = sent + 8 + self.thinking_tokens
        return reply | {"usage": {"prompt_tokens": sent, "completion_tokens": 8, "total_tokens": total}}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A client that gave up is no fault.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path != "/v1/models":
            return self._send(*HTTP_FAULTS["not_found"])
        model = {"name": "jev-latest", "description": "A fake", "release_date": "2026-09-17"}
        return self._send(200, {"models": [model]})

    def do_POST(self):
        provider, arrived = self.server.provider, time.monotonic()
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            fault, reply = provider._respond(self.path, self.headers, text)
        except Refusal as refusal:
            provider.log.append((arrived, refusal.status))
            return self._send(refusal.status, refusal.body, refusal.headers)
        if fault in ("disconnect", "hang"):
            self.close_connection = True
            return None
        provider.log.append((arrived, 200))
        return self._send(200, reply, trickle=fault == "trickle")

    def _send(self, status, body, headers=None, trickle=False):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("x-typesafe-request-id", f"req_{len(self.server.provider.log)}")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [bytes([byte]) for byte in content] if trickle else [content]:
            self.wfile.write(piece)
            if trickle:
                self.server.provider._closing.wait(0.05)
