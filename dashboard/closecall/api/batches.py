"""Posting traces, results and gold labels. A batch goes in whole or not at all, and is safe to repeat."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends
from pydantic import Field

from closecall.actions.data import import_rows
from closecall.actions.registry import Caller, Permission
from closecall.api.requests import CurrentCaller, JsonRoute, needs
from closecall.model.base import Model
from closecall.model.definitions import Kind
from closecall.model.imports import ImportReport

router = APIRouter(route_class=JsonRoute, tags=["batches"])

Records = Annotated[
    list[dict[str, Any]],
    Field(fail_fast=True, description="Rows in any layout that `closecall import` reads."),
]


class _Batch(Model):
    dataset: str | None = None
    mapping: dict[str, str] = Field(default={}, description="Field to column, as `--map` takes them.")
    dry_run: bool = False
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
    kind: Kind | None = None
    score_range: tuple[float, float] | str | None = None
    expected_as_gold: bool = False
    random: bool = False
    not_random: bool = False


class LabelBatch(_Batch):
    labels: Records
    reviewer: str | None = None
    classifier: str | None = None
    question: str | None = None
    kind: Kind | None = None
    random: bool = False
    not_random: bool = False


@router.post("/api/traces")
def post_traces(batch: TraceBatch | Records, caller: CurrentCaller) -> ImportReport:
    """Add traces: `id`, and any of `timestamp`, `input`, `output`, `messages` and `metadata`."""
    return _store(caller, batch, "traces")


@router.post("/api/results")
def post_results(batch: ResultBatch | Records, caller: CurrentCaller) -> ImportReport:
    """Add results: `trace_id`, `choice`, and any of `classifier`, `confidence`, `probabilities` and more."""
    return _store(caller, batch, "results")


@router.post("/api/labels", dependencies=[Depends(needs(Permission.EDIT))])
def post_labels(batch: LabelBatch | Records, caller: CurrentCaller) -> ImportReport:
    """Add gold labels: `trace_id` and `label`."""
    return _store(caller, batch, "labels")


def _store(caller: Caller, batch: _Batch | Records, rows: str) -> ImportReport:
    if isinstance(batch, list):
        return import_rows(caller, batch)
    return import_rows.call_with(caller, dict(batch), rows=getattr(batch, rows), map=batch.mapping)
