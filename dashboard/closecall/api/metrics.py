"""What a monitor asks: whether the server can work, and its figures in Prometheus's format."""

import threading
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from anyio import fail_after, to_thread
from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from closecall import actions
from closecall.actions.registry import Caller, Permission
from closecall.api.requests import CurrentCaller
from closecall.model.base import now
from closecall.model.classifiers import FloorStatus
from closecall.model.decide import Reason
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.decide import count_decisions
from closecall.store.engine.database import Database

_HEALTH_SECONDS = 5

router = APIRouter()


@router.get("/api/health")
async def health(request: Request) -> dict[str, str]:
    """Answers 200 while the server can read and write its database, and 503 otherwise. It needs no key."""
    database: Database = request.app.state.store
    try:
        with fail_after(_HEALTH_SECONDS):
            fault = await to_thread.run_sync(database.fault, abandon_on_cancel=True)
    except TimeoutError:
        fault = f"The database did not answer within {_HEALTH_SECONDS} seconds."
    if fault:
        raise HTTPException(503, fault)
    return {"status": "ok"}


@router.get("/metrics", include_in_schema=False)
def metrics(request: Request, caller: CurrentCaller) -> Response:
    caller.require(Permission.READ)
    return Response(request.app.state.metrics.scrape(caller), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class Metrics:
    """One server's figures. All but latency are read from the database, so commands count as well."""

    def __init__(self) -> None:
        self.latency = Histogram(
            "closecall_request_duration_seconds", "API requests.", ["route", "status"], registry=None
        )
        self._since = now()
        self._stored, self._decided = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        self._scraping = threading.Lock()
        self._families: list[Metric] = []

    def scrape(self, caller: Caller) -> bytes:
        with self._scraping:
            self._families = [*self.latency.collect(), *self._read(caller)]
            registry = CollectorRegistry()
            registry.register(self)
            return generate_latest(registry)

    def collect(self) -> list[Metric]:
        return self._families

    def _read(self, caller: Caller) -> Iterator[Metric]:
        stored = Counter({(key, reason): n for key, reason, n in count_decisions(caller.store, self._since)})
        # Only gains are added, since Prometheus would take the fall after a deletion for a restart.
        self._decided, self._stored = self._decided + (stored - self._stored), stored
        decisions = CounterMetricFamily(
            "closecall_decisions", "Decisions since the server started.", labels=["classifier", "reason"]
        )
        floors = GaugeMetricFamily(
            "closecall_floor_status", "1 for the status of the floor.", labels=["classifier", "status"]
        )
        size = GaugeMetricFamily("closecall_queue_size", "Traces waiting for review.", labels=["classifier"])
        age = GaugeMetricFamily("closecall_queue_age_seconds", "The longest wait.", labels=["classifier"])
        for one in list_classifiers(caller.store):
            for reason in ("accepted", *get_args(Reason)):
                decisions.add_metric([one.key, reason], self._decided[one.key, reason])
            for status in get_args(FloorStatus) if one.floor else ():
                floors.add_metric([one.key, status], bool(one.floor and one.floor.status == status))
            queue = actions.review.queue(caller, one.key, limit=1)
            size.add_metric([one.key], queue.waiting)
            age.add_metric([one.key], (now() - queue.oldest).total_seconds() if queue.oldest else 0)
        spent = CounterMetricFamily(
            "closecall_spending_dollars", "Billed calls with a known price.", labels=["connection", "purpose"]
        )
        calls = CounterMetricFamily(
            "closecall_model_calls", "Calls that a model answered.", labels=["connection", "purpose"]
        )
        for bill in actions.runs.spending(caller):
            spent.add_metric([bill.connection, bill.purpose], bill.cost or 0)
            calls.add_metric([bill.connection, bill.purpose], bill.calls)
        yield from (decisions, floors, size, age, spent, calls)
        attention = len(actions.monitoring.status(caller).attention)
        yield GaugeMetricFamily("closecall_attention", "What `closecall status` lists.", attention)
