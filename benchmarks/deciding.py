"""What `decide` adds to a model's own time, with a million results stored and a proven floor."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from statistics import median
from typing import Any

import httpx

import closecall
from benchmarks import seeded
from benchmarks.figures import Figure, seconds
from benchmarks.workspace import Workspace
from support.fake_provider import FakeProvider
from support.serving import Server

CALLS = 100


def measure(workspace: Workspace) -> Iterator[Figure]:
    path, labels = workspace.copy("1M all gold"), seeded.label_names(8)
    numbers = count()

    def trace(answered: bool) -> dict[str, Any]:
        fields: dict[str, Any] = {"trace_id": f"new-{next(numbers)}", "input": f"About {labels[0]}"}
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
