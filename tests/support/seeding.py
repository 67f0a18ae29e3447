"""Puts rows straight into a store, for tests that are not about importing."""

import pyarrow as pa

from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS, trace_rows
from closecall.model.traces import Trace
from closecall.store.classifiers.catalog import publish
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import writes
from closecall.store.loading.load import load


def seed(store, traces=(), results=(), labels=(), **options):
    """Traces are `Trace` fields; results and labels are rows of `closecall.model.imports`.

    A result's `probabilities` may be a dict. Its classifier defaults to "jev".
    """
    with Spool(TRACE_ROWS) as new_traces, Spool(RESULT_ROWS) as new_results, Spool(LABEL_ROWS) as new_labels:
        new_traces.append(trace_rows((line, Trace(**trace)) for line, trace in enumerate(traces, 1)))
        new_results.append(_table([_result(row) for row in results], RESULT_ROWS))
        new_labels.append(_table(labels, LABEL_ROWS))
        return load(store, new_traces, new_results, new_labels, **options)


def _result(row):
    row = {"classifier": "jev", "kind": "choice", "trial": 0} | row
    if isinstance(given := row.get("probabilities"), dict):
        row |= {"labels": list(given), "probabilities": list(given.values())}
    return row


def _table(rows, schema):
    numbered = [{"line": line, "dataset": "default"} | row for line, row in enumerate(rows, 1)]
    return pa.Table.from_pylist(numbered, schema=schema)


@writes
def publish_trained_by_thirds(sql, definition, traces):
    """Store a version as releases up to 0.2.0 trained one: on these traces, with a third of all texts held out."""
    version = publish(sql, definition, details={"learned_from": len(traces) or 1})
    sql.run(
        "INSERT INTO learned_texts SELECT DISTINCT $version, text_hash FROM traces "
        "WHERE key IN (SELECT unnest($traces::BIGINT[]))",
        version=version.id,
        traces=traces,
    )
    return version
