"""Spans received over OTLP, and the traces that are rebuilt from them."""

from typing import NamedTuple

import pyarrow as pa

from closecall.model.base import now
from closecall.store.data.traces import key_list, replace_traces, traces_like
from closecall.store.engine.parts import last_key
from closecall.store.engine.sql import Sql, reads, writes


class NewSpan(NamedTuple):
    trace_id: str
    id: str
    is_root: bool
    step: str


class Earlier(NamedTuple):
    steps: dict[str, dict[str, str]]  # By trace id, then span id.
    imported: set[str]  # Traces whose text came from elsewhere, and could not be rebuilt from spans.


@reads
def earlier_spans(sql: Sql, dataset: str, trace_ids: list[str]) -> Earlier:
    with sql.using(wanted=pa.table({"id": pa.array(trace_ids, pa.string())})):
        stored = traces_like(sql, "FROM wanted", len(trace_ids))
        traces = sql.rows(
            f"SELECT key, id, has_text FROM {stored} SEMI JOIN wanted USING (id) WHERE dataset = $dataset",
            dataset=dataset,
        )
    ids = {key: trace_id for key, trace_id, _ in traces}
    steps: dict[str, dict[str, str]] = {}
    for key, span_id, step in sql.rows(
        f"SELECT trace, id, step FROM spans WHERE {key_list('trace', list(ids))}"
    ):
        steps.setdefault(ids[key], {})[span_id] = step
    return Earlier(
        steps, {trace_id for _, trace_id, has_text in traces if has_text and trace_id not in steps}
    )


@writes
def save_spans(sql: Sql, spans: list[NewSpan], traces: pa.Table) -> None:
    """Add spans, and put each rebuilt trace in its old one's place. `traces` has TRACE_ROWS, of one dataset."""
    with sql.using(rebuilt=traces, arrived=pa.Table.from_pylist([span._asdict() for span in spans])):
        stored = traces_like(sql, "SELECT id FROM rebuilt", len(traces))
        sql.run(
            f"""
            CREATE OR REPLACE TEMP TABLE rebuilt_traces AS
            SELECT rebuilt.* EXCLUDE (line) REPLACE (
                       coalesce(rebuilt.turns, 0) AS turns,
                       coalesce(rebuilt.tool_calls, 0) AS tool_calls,
                       coalesce(rebuilt.tool_errors, 0) AS tool_errors,
                       json_merge_patch(coalesce(stored.metadata, '{{}}'), coalesce(rebuilt.metadata, '{{}}'))::TEXT
                           AS metadata
                   ),
                   coalesce(stored.key, $last + row_number() OVER (ORDER BY stored.key IS NOT NULL, line)) AS key,
                   coalesce(stored.added_at, $now) AS added_at,
                   rebuilt.messages IS NOT NULL AS has_text
            FROM rebuilt LEFT JOIN {stored} stored USING (dataset, id)
            """,
            last=last_key(sql),
            now=now(),
        )
        with sql.touching(sql.column("SELECT key FROM rebuilt_traces")):
            replace_traces(sql, "rebuilt_traces", "FROM rebuilt_traces")
        sql.run(
            """
            INSERT INTO spans SELECT key, arrived.id, is_root, step, $now
            FROM arrived JOIN rebuilt_traces ON rebuilt_traces.id = arrived.trace_id
            """,
            now=now(),
        )
