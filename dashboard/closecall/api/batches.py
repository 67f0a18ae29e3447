"""Posting traces, results and gold labels. A batch goes in whole or not at all, and is safe to repeat."""

from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.api.errors import over_http
from closecall.model.base import Model
from closecall.model.imports import ImportOptions, ImportReport
from closecall.store.engine.sql import Store

router = APIRouter(route_class=JsonRoute, tags=["batches"])

Records = Annotated[
    list[dict[str, Any]],
    Field(fail_fast=True, description="Rows in any layout that `closecall import` reads."),
]


class _Batch(Model):
    dataset: str | None = None
    mapping: dict[str, str] = Field(default={}, description="Field to column, as `--map` takes them.")
    replace: bool = False
    skip_bad: bool = False
    day_first: bool | None = None
    label_order: list[str] | None = None


class TraceBatch(_Batch):
    traces: Records


class ResultBatch(_Batch):
    results: Records
    classifier: str | None = None
    question: str | None = None


class LabelBatch(_Batch):
    labels: Records
    classifier: str | None = None
    question: str | None = None
    random: bool = False
    not_random: bool = False


@router.post("/api/traces")
def post_traces(batch: TraceBatch | Records, store: CurrentStore, request: Request) -> ImportReport:
    """Add traces: `id`, and any of `timestamp`, `input`, `output`, `messages` and `metadata`."""
    return _store(store, batch, "traces", request)


@router.post("/api/results")
def post_results(batch: ResultBatch | Records, store: CurrentStore, request: Request) -> ImportReport:
    """Add results: `trace_id`, `choice`, and any of `classifier`, `confidence`, `probabilities` and more."""
    return _store(store, batch, "results", request)


@router.post("/api/labels")
def post_labels(batch: LabelBatch | Records, store: CurrentStore, request: Request) -> ImportReport:
    """Add gold labels: `trace_id` and `label`."""
    return _store(store, batch, "labels", request)


def _store(store: Store, batch: _Batch | Records, rows: str, request: Request) -> ImportReport:
    from closecall.workflows.data import importing  # Slow to load, and pages may never need it.

    records = batch if isinstance(batch, list) else getattr(batch, rows)
    options = ImportOptions.parse({} if isinstance(batch, list) else batch.model_dump(exclude={rows}))
    report = importing.import_records(store, records, options, lambda remedy: over_http(remedy, request))
    if report.refused:
        raise importing.refusal(report)
    return report
