"""Posting traces, results and gold labels. A batch goes in whole or not at all, and is safe to repeat."""

from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import Field

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.model.base import Model
from closecall.model.errors import ConflictError, InputError
from closecall.model.imports import ImportOptions, ImportReport
from closecall.store.engine.sql import Store

router = APIRouter(route_class=JsonRoute, tags=["batches"])

Records = Annotated[
    list[dict[str, Any]],
    Field(fail_fast=True, description="Rows in any layout that `closecall import` reads."),
]
_PROBLEMS_SHOWN = 20


class _Batch(Model):
    dataset: str | None = None
    mapping: dict[str, str] = Field(default={}, description="Field to column, as `--map` takes them.")
    replace: bool = False
    skip_bad: bool = False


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
    not_random: bool = False


@router.post("/api/traces")
def post_traces(batch: TraceBatch | Records, store: CurrentStore) -> ImportReport:
    """Add traces: `id`, and any of `timestamp`, `input`, `output`, `messages` and `metadata`."""
    return _store(store, batch, "traces")


@router.post("/api/results")
def post_results(batch: ResultBatch | Records, store: CurrentStore) -> ImportReport:
    """Add results: `trace_id`, `choice`, and any of `classifier`, `confidence`, `probabilities` and more."""
    return _store(store, batch, "results")


@router.post("/api/labels")
def post_labels(batch: LabelBatch | Records, store: CurrentStore) -> ImportReport:
    """Add gold labels: `trace_id` and `label`."""
    return _store(store, batch, "labels")


def _store(store: Store, batch: _Batch | Records, rows: str) -> ImportReport:
    from closecall.workflows.data.importing import (
        import_records,  # Slow to load, and pages may never need it.
    )

    if isinstance(batch, list):
        report = import_records(store, batch)
    else:
        options = ImportOptions.parse(batch.model_dump(exclude={rows}))
        report = import_records(store, getattr(batch, rows), options)
    if not report.refused:
        return report
    faults = [f"row {problem.line}: {problem.reason}" for problem in report.problems[:_PROBLEMS_SHOWN]]
    if report.conflicts == report.rejected:
        raise ConflictError("\n".join(["Nothing was stored. Set replace or skip_bad to true.", *faults]))
    raise InputError("\n".join(["Nothing was stored. Mend these rows, or set skip_bad to true.", *faults]))
