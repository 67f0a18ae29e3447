"""Traffic as a running agent sends it: OTLP spans and posted results, in batches of 500."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import md5
from itertools import count

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import seeded
from benchmarks.figures import Figure, seconds, typical
from benchmarks.workspace import Workspace
from support.serving import Server, wait_for

BATCH = 500
_ROUNDS = 15


def measure(workspace: Workspace) -> Iterator[Figure]:
    empty = {}
    for project in ("1,000", "10M"):
        with Server(workspace.imported_copy(project)) as server:
            if project == "10M":
                wait_for_reading_ahead(server, workspace)
            for work, route, body, least in (
                ("OTLP traces", "/v1/traces", otlp_body, 4_500),
                ("Posted results", "/api/results", _results_body, 9_000),
            ):
                rate = _rate(server, route, body)
                if work not in empty:
                    empty[work] = rate
                    yield Figure(f"{work}, {BATCH} at a time", rate, "/s", least=least)
                else:
                    yield Figure(f"{work}, with 10M results stored", rate, "/s")
                    yield Figure("  slower by", empty[work] / rate, "x", most=1.5)


def wait_for_reading_ahead(server: Server, workspace: Workspace) -> float:
    """Return the seconds until a large project's server has warmed its cache. A scaled one may be too small to."""
    return seconds(lambda: wait_for(lambda: workspace.scale < 1 or "reading ahead" in server.log))


@contextmanager
def batch_each_second(server: Server) -> Iterator[None]:
    """Both classifiers answer new traces."""
    done = threading.Event()

    def send() -> None:
        for number in count():
            due = time.monotonic() + 1
            _post(server, "/api/results", _results_body(number, seeded.KEYS[:2]))
            if done.wait(due - time.monotonic()):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
        assert sender.is_alive()
    finally:
        done.set()
        sender.join()


def _rate(server: Server, route: str, body: Callable[[int], bytes]) -> float:
    bodies = [body(number) for number in range(_ROUNDS + 1)]
    return BATCH / typical(lambda: seconds(lambda: _post(server, route, bodies.pop())), _ROUNDS)


def _post(server: Server, route: str, body: bytes) -> None:
    form = "application/x-protobuf" if route == "/v1/traces" else "application/json"
    server.http.post(route, content=body, headers={"Content-Type": form}, timeout=120).raise_for_status()


def _new_id(*seeds: object) -> bytes:
    return md5(repr(seeds).encode()).digest()


def _results_body(number: int, keys: list[str] = seeded.KEYS[:1]) -> bytes:
    labels = seeded.label_names(8)
    rows = [
        {
            "trace_id": _new_id("result", number, row).hex(),
            "classifier": key,
            "model": seeded.MODEL,
            "choice": labels[row % 8],
            "confidence": 0.86,
            "probabilities": dict.fromkeys(labels, 0.02) | {labels[row % 8]: 0.86},
        }
        for key in keys
        for row in range(BATCH // len(keys))
    ]
    return json.dumps(rows).encode()


def otlp_body(number: int) -> bytes:
    """Each trace is one span of a model call, with 1 KB of text."""
    request = ExportTraceServiceRequest()
    batch = request.resource_spans.add()
    batch.resource.attributes.add(key="service.name").value.string_value = "agent"
    spans = batch.scope_spans.add().spans
    for row in range(BATCH):
        trace_id, start = _new_id("span", number, row), time.time_ns()
        span = spans.add(trace_id=trace_id, span_id=trace_id[:8], name="chat")
        span.start_time_unix_nano, span.end_time_unix_nano = start, start + 10**9
        attributes = {
            "openinference.span.kind": "LLM",
            "input.value": f"{trace_id.hex()} " * 12,
            "output.value": f"{trace_id[::-1].hex()} " * 18,
        }
        for key, value in attributes.items():
            span.attributes.add(key=key).value.string_value = value
    return request.SerializeToString()
