"""What `decide` adds to a model's own time, and how it holds under load, with a million results and a proven floor."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from hashlib import md5
from itertools import count
from statistics import median
from typing import Any
from uuid import uuid4

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import closecall
from benchmarks import ingesting, seeded
from benchmarks.figures import Figure, seconds, typical
from benchmarks.workspace import MILLION, Workspace
from closecall.model.decide import MOST_WAITING
from support.fake_provider import FakeProvider
from support.serving import Server

CALLS, WAITING, SPANS_A_SECOND, SECONDS = 100, 200, 50, 20


def measure(workspace: Workspace) -> Iterator[Figure]:
    path, labels = workspace.copy("1M all gold"), seeded.label_names(8)

    def trace(answered: bool) -> dict[str, Any]:
        fields: dict[str, Any] = {"trace_id": uuid4().hex, "input": f"About {labels[0]}"}
        return fields | ({"answer": {"choice": labels[0], "confidence": 0.99}} if answered else {})

    def the_model() -> float:
        """The same request, sent bare."""
        with httpx.Client(base_url=provider.url, trust_env=False) as http:
            send = partial(http.post, provider.paths[-1], json=provider.requests[-1])
            return median(seconds(send) for _ in range(CALLS))

    def figures(door: str, decide: Callable[[str, dict[str, Any]], object]) -> Iterator[Figure]:
        for key, answered, work in (
            ("topic", True, "given an answer"),
            ("asked", False, "less the model's time"),
        ):
            decide(key, trace(answered))
            decide(key, trace(answered))
            took = median(seconds(lambda k=key, a=answered: decide(k, trace(a))) for _ in range(CALLS))
            yield Figure(
                f"decide {door}, {work}", 1e3 * (took - (0 if answered else the_model())), "ms", most=25
            )

    with FakeProvider(key=None) as provider, closecall.open(path) as project:
        assert project.calibrate("topic", max_error=0.1, apply=True).applied
        project.connect("fake", url=provider.url, model="jev-1.13.0", requests_per_minute=10**6)
        project.add({"key": "asked", "prompt": "Which?", "options": labels, "minConfidence": 0.5})
        yield from figures("in Python", lambda key, fields: project.decide(key, **fields))
        with Server(path) as server:
            time.sleep(5)  # Its warming up would be counted.
            post = server.http.post
            yield from figures(
                "over HTTP",
                lambda key, fields: post("/api/decide", json=fields | {"classifier": key}).raise_for_status(),
            )
            yield from figures("in Python beside a server", lambda key, fields: project.decide(key, **fields))


def measure_load(workspace: Workspace) -> Iterator[Figure]:
    path, labels, numbers = workspace.copy("1M"), seeded.label_names(8), count()
    answer = {"choice": labels[0], "confidence": 0.99}
    with FakeProvider(key=None) as provider:
        with closecall.open(path) as project:
            assert project.calibrate("topic", max_error=0.2, apply=True).applied
            project.connect("fake", url=provider.url, model="jev-1.13.0", requests_per_minute=10**6)
            project.add({"key": "asked", "prompt": "Which?", "options": labels, "minConfidence": 0.5})
        with Server(path) as server:
            time.sleep(5)  # Its warming up would be counted.

            def post(route: str, **body: Any) -> Any:
                return server.http.post(route, json=body, timeout=120).raise_for_status().json()

            def decide(trace_id: str | None = None) -> None:
                name = trace_id or uuid4().hex
                assert post("/api/decide", classifier="topic", trace_id=name, answer=answer)["action"]

            def stored_id() -> str:
                return md5(str(1 + next(numbers) % workspace.scaled(MILLION)).encode()).hexdigest()

            def label() -> None:
                trace = post("/api/decide", classifier="topic", input="To label", answer=answer)["trace_id"]
                post(
                    "/api/review",
                    trace_id=trace,
                    question="topic",
                    label=labels[0],
                    reviewer="qa",
                    blind=True,
                )

            def spans() -> None:
                request = ExportTraceServiceRequest.FromString(ingesting.otlp_body(next(numbers)))
                del request.resource_spans[0].scope_spans[0].spans[SPANS_A_SECOND:]
                headers = {"Content-Type": "application/x-protobuf"}
                server.http.post(
                    "/v1/traces", content=request.SerializeToString(), headers=headers
                ).raise_for_status()

            decide()
            idle = _rate(decide)
            with _repeating(label, 2), _repeating(spans, 1):
                busy = _rate(decide)
            yield Figure("decide, one caller, idle", idle, "/s")
            yield Figure(
                f"  with a label every 2 s and {SPANS_A_SECOND} spans a second",
                100 * busy / idle,
                "%",
                least=70,
            )
            yield Figure(
                "  about traces that are stored", 100 * _rate(lambda: decide(stored_id())) / idle, "%"
            )

            others: dict[str, Callable[[], object]] = {
                "a given answer": decide,
                "OTLP": spans,
                "a page's data": lambda: server.http.get("/api/results?classifier=rival").raise_for_status(),
            }
            alone = {work: typical(partial(seconds, do), 15) for work, do in others.items()}
            may_answer = threading.Event()
            provider.decide = lambda *_: may_answer.wait(120) and labels[0]
            with (
                ThreadPoolExecutor(WAITING) as pool,
                httpx.Client(base_url=server.http.base_url, trust_env=False, limits=httpx.Limits()) as http,
            ):
                body = {"classifier": "asked", "input": "Slow", "timeout": 100}
                calls = [
                    pool.submit(http.post, "/api/decide", json=body, timeout=120) for _ in range(WAITING)
                ]
                while sum(not call.done() for call in calls) > MOST_WAITING:
                    time.sleep(0.1)
                for work, do in others.items():
                    slower = typical(partial(seconds, do), 15) / alone[work]
                    yield Figure(
                        f"After {WAITING} calls to a stalled model, {work} is slower by",
                        slower,
                        "x",
                        most=1.5,
                    )
                may_answer.set()


def _rate(work: Callable[[], object]) -> float:
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        work()
        done += 1
    return done / (time.perf_counter() - start)


@contextmanager
def _repeating(work: Callable[[], object], every: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every):
            work()

    with ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
    repeating.result()
