"""Reading traces and datasets."""

import json
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa

from closecall.model.base import now
from closecall.model.classifiers import Dataset
from closecall.model.results import TraceFilter, metadata_pointer
from closecall.model.traces import StoredTrace
from closecall.store.engine.parts import in_parts, last_key
from closecall.store.engine.sql import Sql, cached_read, reads, writes
from closecall.store.loading.journal import ABOUT_TEXT, withdraw_for_good
from closecall.store.selection import TRACE_TIME, trace_conditions

PREVIEW = "left(coalesce(input, output), 240)"

# Pickers look at this many of the newest traces, so that they cost the same at any size.
_RECENT = "(FROM traces WHERE key > (SELECT max(key) - 20000 FROM traces))"
# Keys this close are read in one scan, and a query makes no more scans than this.
_NEAR, _MOST_SCANS = 500, 200
_FEW_IDS = 5_000


def key_list(column: str, keys: list[int]) -> str:
    """Return a condition with the keys written out, which lets DuckDB skip the blocks that lack them."""
    return f"{column} IN ({', '.join(str(int(key)) for key in keys) or 'NULL'})"


def keyed_rows(columns: str, table: str, column: str, keys: list[int]) -> str:
    """Return a subquery for the rows with these keys, which is quick even for wide columns such as text.

    With a list alone DuckDB unpacks every row of each block that holds a key. With a range, only those in it.
    """
    ordered = sorted(set(keys))
    gaps = sorted(((high - low, at) for at, (low, high) in enumerate(pairwise(ordered), 1)), reverse=True)
    cuts = sorted(at for gap, at in gaps[: _MOST_SCANS - 1] if gap > _NEAR)
    runs = [ordered[start:end] for start, end in pairwise([0, *cuts, len(ordered)])]
    conditions = [
        f"{column} BETWEEN {run[0]:d} AND {run[-1]:d} AND {key_list(column, run)}" for run in runs if run
    ]
    return (
        f"({' UNION ALL '.join(f'SELECT {columns} FROM {table} WHERE {c}' for c in conditions or ['false'])})"
    )


def traces_like(sql: Sql, ids: str, count: int) -> str:
    """Return a subquery for the stored traces that have one of these `count` ids, and perhaps some others.

    A trace's place is a hash of its id, and numbers are over ten times as quick to scan.
    """
    if count > _FEW_IDS:
        return "traces"
    keys = sql.column(f"SELECT key FROM traces WHERE place IN (SELECT place_of(id) FROM ({ids}))")
    return keyed_rows("*", "traces", "key", keys)


def with_hashes(rows: str) -> str:
    """Return a query for new rows of `traces`, with the two hashes that follow from their id and text."""
    given = "COLUMNS(lambda name: name NOT IN ('place', 'text_hash'))"
    return f"SELECT {given}, place_of(id) AS place, text_hash_of(input, output, messages) AS text_hash FROM ({rows})"


def replace_traces(sql: Sql, staged: str, rows: str) -> None:
    """Put `rows`, a query on the table `staged`, in the place of any traces with its keys."""
    differs = "new.timestamp IS DISTINCT FROM traces.timestamp"
    retimed = sql.value(f"SELECT count(*) FROM {staged} new JOIN traces USING (key) WHERE {differs}")
    sql.run(f"DELETE FROM traces USING {staged} WHERE traces.key = {staged}.key")
    sql.run(f"INSERT INTO traces BY NAME {with_hashes(rows)} ORDER BY key")
    if retimed:
        sql.run(
            f"""
            UPDATE results SET trace_time = {TRACE_TIME}, trace_is_timed = t.timestamp IS NOT NULL
            FROM {staged} t WHERE t.key = results.trace
            """
        )


@reads
def get_traces(sql: Sql, keys: list[int]) -> list[StoredTrace]:
    """Return the traces with these keys, in the order asked for. Keys that are gone are left out."""
    columns = "key, dataset, id, timestamp, input, output, messages, metadata, duration_ms"
    rows = sql.records(f"FROM {keyed_rows(columns, 'traces', 'key', keys)}")
    found = {row["key"]: _trace(row) for row in rows}
    return [found[key] for key in keys if key in found]


@reads
def trace_ids(sql: Sql, keys: list[int]) -> list[str]:
    return sql.column(f"SELECT id FROM traces WHERE {key_list('key', keys)} ORDER BY key")


@reads
def trace_keys(
    sql: Sql, wanted: TraceFilter, after: int = 0, limit: int | None = None, with_text: bool = True
) -> list[int]:
    """Return the keys of the matching traces, in stored order. Pass the last as `after` for the next page."""
    conditions, values = trace_conditions(sql, wanted)
    conditions += ["t.key > $after", "t.has_text" if with_text else "true"]
    query = f"SELECT key FROM traces t WHERE {' AND '.join(conditions)} ORDER BY key"
    return sql.column(query if limit is None else f"{query} LIMIT {limit:d}", after=after, **values)


@cached_read
def list_datasets(sql: Sql) -> list[Dataset]:
    counts = f"""
        SELECT dataset AS name, count(*) AS n, count(*) FILTER (has_text) AS with_text,
               min({TRACE_TIME}) AS first, max({TRACE_TIME}) AS last
        FROM traces t GROUP BY ALL
    """
    rows = sql.records(
        f"""
        SELECT name, sum(n) AS traces, sum(with_text) AS with_text, min(first) AS first, max(last) AS last
        FROM {in_parts(sql, counts)} GROUP BY ALL ORDER BY name
        """
    )
    return [Dataset(**row) for row in rows]


@cached_read
def dataset_names(sql: Sql) -> list[str]:
    names = in_parts(sql, "SELECT DISTINCT dataset FROM traces")
    return sql.column(f"SELECT DISTINCT dataset FROM {names} ORDER BY 1")


@cached_read
def metadata_keys(sql: Sql) -> list[str]:
    """Return the commonest top-level metadata keys of recent traces."""
    return sql.column(
        f"""
        SELECT name FROM (SELECT unnest(json_keys(metadata)) AS name FROM {_RECENT})
        GROUP BY name ORDER BY count(*) DESC, name LIMIT 100
        """
    )


@cached_read
def metadata_values(sql: Sql, key: str) -> list[str]:
    """Return the commonest values of a metadata key in recent traces."""
    return sql.column(
        f"""
        SELECT metadata ->> $pointer::TEXT AS value FROM {_RECENT} WHERE value IS NOT NULL
        GROUP BY value ORDER BY count(*) DESC, value LIMIT 100
        """,
        pointer=metadata_pointer(key),
    )


@cached_read
def tool_names(sql: Sql) -> list[str]:
    return sql.column(f"SELECT DISTINCT unnest(tools) AS name FROM {_RECENT} ORDER BY name LIMIT 200")


def _trace(row: dict[str, Any]) -> StoredTrace:
    decoded = {
        "messages": json.loads(row["messages"] or "[]"),
        "metadata": json.loads(row["metadata"] or "{}"),
    }
    return StoredTrace(**row | decoded)


class NewSpan(NamedTuple):
    trace_id: str
    id: str
    is_root: bool
    step: str


class EarlierSpans(NamedTuple):
    steps: dict[str, dict[str, str]]  # By trace id, then span id.
    imported: set[str]  # Traces whose text came from elsewhere, and could not be rebuilt from spans.


@reads
def earlier_spans(sql: Sql, dataset: str, trace_ids: list[str]) -> EarlierSpans:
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
    return EarlierSpans(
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
            _withdraw_from_changed_texts(sql, stored)
            replace_traces(sql, "rebuilt_traces", "FROM rebuilt_traces")
        sql.run(
            """
            INSERT INTO spans SELECT key, arrived.id, is_root, step, $now
            FROM arrived JOIN rebuilt_traces ON rebuilt_traces.id = arrived.trace_id
            """,
            now=now(),
        )


def _withdraw_from_changed_texts(sql: Sql, stored: str) -> None:
    """Set aside the results and labels of the stored traces to which `rebuilt_traces` gives another text."""
    changed = sql.column(
        f"""
        SELECT key FROM {stored} old JOIN rebuilt_traces new USING (key) WHERE old.has_text
        AND (old.input, old.output, old.messages) IS DISTINCT FROM (new.input, new.output, new.messages)
        """
    )
    if not changed:
        return
    # An agent's own results and labels may overtake its root span. They are about the whole trace, so they stay.
    these = key_list("trace", changed)
    arriving = sql.column(
        f"SELECT trace FROM incomplete_traces WHERE {these} EXCEPT SELECT trace FROM spans WHERE is_root AND {these}"
    )
    late = list(set(changed) - set(arriving))
    for table in ABOUT_TEXT:
        reviewed_here = f"OR ({these} AND source <> 'import')" if table == "reviews" else ""
        withdraw_for_good(sql, table, f"{key_list('trace', late)} {reviewed_here}")
    # An answer that is on its way was asked about the old text.
    sql.run(f"DELETE FROM run_claims WHERE {these}")
