"""Taking in spans as they happen. A trace is rebuilt from all its spans each time that one is new."""

import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import pyarrow as pa

from closecall.importers.traces.assembly import assemble
from closecall.importers.traces.found import RECORD_FAULTS, checked_id, reason_for
from closecall.importers.traces.otlp import events_in, read_event, read_span, spans_in
from closecall.importers.traces.scores import Score, annotation, latest_scores, results_of
from closecall.importers.traces.steps import Step
from closecall.importers.traces.values import fields_of
from closecall.model.errors import InputError, TooLargeError
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS, trace_rows
from closecall.model.limits import MAX_REQUEST_BYTES, MAX_SPANS
from closecall.model.traces import DEFAULT_DATASET, Trace
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.data.erasing import erased_among
from closecall.store.data.traces import NewSpan, earlier_spans, save_spans
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Store
from closecall.store.loading.load import load

# Two requests with spans of one trace would each rebuild it without the other's.
_rebuilding = threading.Lock()


@dataclass
class Receipt:
    """How many spans of a request were added or rejected. Those already stored count as neither."""

    added: int = 0
    rejected: int = 0
    reason: str | None = None  # For the first rejection.

    def reject(self, spans: int, reason: str) -> None:
        self.rejected += spans
        self.reason = self.reason or reason


def receive_spans(
    store: Store, request: Mapping[str, Any], dataset: str = DEFAULT_DATASET, is_logs: bool = False
) -> Receipt:
    """Store the spans of an OTLP export request, given in its JSON form, and rebuild their traces."""
    receipt = Receipt()
    arrived = _steps_by_trace(request, receipt, is_logs)
    for erased in erased_among(store, list(arrived)):
        receipt.reject(len(arrived.pop(erased)), f"trace {erased} was erased")
    scores = [
        annotation(0, trace_id, fields_of(one))
        for trace_id, steps in arrived.items()
        for step in steps.values()
        for one in step.evaluations
    ]
    with _rebuilding:
        earlier = earlier_spans(store, dataset, list(arrived))
        spans: list[NewSpan] = []
        traces: list[Trace] = []
        for trace_id, steps in arrived.items():
            stored = earlier.steps.get(trace_id, {})
            new = [step for step in steps.values() if step.id not in stored and not step.is_only_evaluation]
            if new and trace_id in earlier.imported:
                receipt.reject(len(new), f"trace {trace_id} was imported whole; send it to another dataset")
            elif new and (trace := _rebuilt(trace_id, dataset, stored, new, receipt)):
                traces.append(trace)
                spans += [
                    NewSpan(
                        trace_id, step.id, step.parent is None, step.model_dump_json(exclude_defaults=True)
                    )
                    for step in new
                ]
        if spans:
            save_spans(store, spans, trace_rows(enumerate(traces)))
    if scores:
        _store_scores(store, scores, dataset, receipt)
    receipt.added = len(spans)
    return receipt


def _store_scores(store: Store, scores: list[Score], dataset: str, receipt: Receipt) -> None:
    """Store evaluations as results. As with a span that is sent twice, the first stands."""
    kinds: dict[str, str] = {one.key: one.kind for one in list_classifiers(store)}
    with Spool(TRACE_ROWS) as traces, Spool(RESULT_ROWS) as results, Spool(LABEL_ROWS) as labels:
        try:
            items = list(latest_scores(results_of(scores, dataset), kinds))
            if rows := [item.result | {"line": at} for at, item in enumerate(items) if item.result]:
                results.append(pa.Table.from_pylist(rows, RESULT_ROWS))
                load(store, traces, results, labels, skip_conflicts=True)
        except InputError as error:
            receipt.reject(len(scores), error.message)
            return
    for cause in filter(None, (item.problem or item.note for item in items)):
        receipt.reject(1, cause)


def _steps_by_trace(
    request: Mapping[str, Any], receipt: Receipt, is_logs: bool
) -> dict[str, dict[str, Step]]:
    arrived: defaultdict[str, dict[str, Step]] = defaultdict(dict)
    found, read = (events_in, read_event) if is_logs else (spans_in, read_span)
    spans = list(islice(found(request), MAX_SPANS + 1))
    # Each span gets its own copy of its resource's attributes.
    batches = (list(batch) for _, batch in groupby((resource for _, resource in spans), id))
    if (
        len(spans) > MAX_SPANS
        or sum(len(str(batch[0])) * len(batch) for batch in batches) > 3 * MAX_REQUEST_BYTES
    ):
        raise TooLargeError(
            f"The request is past {MAX_SPANS:,} spans, or their size. Send fewer spans in each batch."
        )
    for span, resource in spans:
        try:
            trace_id, step = read(span, resource)
            arrived[checked_id(trace_id)].setdefault(step.id, step)
        except RECORD_FAULTS as error:
            receipt.reject(1, reason_for(error))
    return arrived


def _rebuilt(
    trace_id: str, dataset: str, stored: Mapping[str, str], new: list[Step], receipt: Receipt
) -> Trace | None:
    # Sorted, so that the order of arrival cannot decide between spans that began together.
    steps = sorted([*map(Step.model_validate_json, stored.values()), *new], key=lambda step: step.id)
    try:
        return assemble(trace_id, dataset, steps)
    except RECORD_FAULTS as error:
        receipt.reject(len(new), reason_for(error))
        return None
