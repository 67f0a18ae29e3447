"""An import's traces. Only their text can conflict; other fields fill gaps."""

from closecall.model.base import now
from closecall.store.data.traces import replace_traces, traces_like
from closecall.store.engine import memory
from closecall.store.engine.parts import last_key
from closecall.store.engine.sql import Sql
from closecall.store.loading import journal

_TEXTS = ("input", "output", "messages")
_FIELDS = (*_TEXTS, "timestamp", "duration_ms", "turns", "tool_calls", "tool_errors", "tools")
_HAS_TEXT = "coalesce(nullif(input, ''), nullif(output, ''), messages) IS NOT NULL"
_OTHER_TEXT = " OR ".join(f"given.{text} <> stored.{text}" for text in _TEXTS)
_PLAIN_TURNS = "(coalesce(input, '') <> '')::INTEGER + (coalesce(output, '') <> '')::INTEGER"


def load_traces(sql: Sql, replace: bool) -> tuple[int, int]:
    """Counts a trace as added when it first has text."""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_lines AS
        SELECT position, line, key, id, is_new, had_text, has_text, input, output, messages,
               is_new AND position = min(position) OVER (PARTITION BY key) AS opens
        FROM (SELECT position, line, dataset, id, {_HAS_TEXT} AS has_text, {_hashes()} FROM new_traces)
        JOIN trace_keys USING (dataset, id)
        """
    )
    _insert_new(sql)
    conflicting = 0
    if sql.value("SELECT count(*) FROM trace_lines WHERE NOT opens"):
        conflicting = _note_conflicts(sql)
        _merge(sql, replace)
        sql.run(
            f"""
            INSERT INTO mismatched_lines SELECT line, key FROM trace_lines given
            JOIN (SELECT key, {_hashes()} FROM traces SEMI JOIN conflicting_traces USING (key)) stored USING (key)
            WHERE {_OTHER_TEXT}
            """
        )
    added, with_text = sql.rows(
        "SELECT count(DISTINCT key) FILTER (NOT had_text), count(*) FROM trace_lines WHERE has_text"
    )[0]
    return added, max(0, with_text - added - conflicting)


def _hashes() -> str:
    return ", ".join(f"CASE WHEN {text} IS NOT NULL THEN hash({text}) END AS {text}" for text in _TEXTS)


def _insert_new(sql: Sql) -> None:
    sql.run(
        f"""
        INSERT INTO traces BY NAME
        SELECT key, dataset, id, timestamp, $now AS added_at, {_HAS_TEXT} AS has_text, input, output, messages,
               metadata, duration_ms, coalesce(turns, {_PLAIN_TURNS}) AS turns,
               coalesce(tool_calls, 0) AS tool_calls, coalesce(tool_errors, 0) AS tool_errors, tools,
               place_of(id) AS place, text_hash_of(input, output, messages) AS text_hash
        FROM new_traces JOIN (SELECT position, key FROM trace_lines WHERE opens) USING (position)
        """,
        now=now(),
    )


def insert_mentioned(sql: Sql, with_lines: bool) -> None:
    """The traces that only results or labels name."""
    sql.run(
        f"""
        INSERT INTO traces BY NAME
        SELECT key, dataset, id, $now AS added_at, false AS has_text, 0 AS turns, 0 AS tool_calls, 0 AS tool_errors,
               place_of(id) AS place
        FROM trace_keys {"ANTI JOIN trace_lines USING (key)" if with_lines else ""} WHERE is_new ORDER BY key
        """,
        now=now(),
    )


def _note_conflicts(sql: Sql) -> int:
    firsts = ", ".join(f"arg_min({text}, position) AS {text}" for text in _TEXTS)
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE conflicting_traces AS
        WITH later AS (FROM trace_lines WHERE NOT opens),
        standing AS (
            SELECT key, {firsts}
            FROM (
                SELECT key, -1 AS position, {_hashes()} FROM traces SEMI JOIN later USING (key)
                UNION ALL SELECT key, position, input, output, messages FROM later
            )
            GROUP BY key
        )
        SELECT position, line, key, id FROM later given JOIN standing stored USING (key) WHERE {_OTHER_TEXT}
        """
    )
    conflicting: int = sql.value(
        "INSERT INTO conflicts SELECT line, 'Trace ' || id || ' already has other text.' FROM conflicting_traces"
    )
    return conflicting


def _merge(sql: Sql, replace: bool) -> None:
    """Rewrite the stored traces that later rows add to. When replacing, the last row wins."""
    pick = "arg_max" if replace else "arg_min"
    wins, loses = ("given", "stored") if replace else ("stored", "given")
    merged = {field: f"coalesce({wins}.{field}, {loses}.{field})" for field in _FIELDS}
    # A results export gives a trace that has no time the moment when it was stored.
    merged["timestamp"] = f"nullif({merged['timestamp']}, stored.added_at)"
    # Counts belong to the messages that they were taken from.
    for count in ("turns", "tool_calls", "tool_errors"):
        merged[count] = f"if({wins}.messages IS NULL, {loses}.{count}, {wins}.{count})"
    merged["metadata"] = f"""
        CASE WHEN {wins}.metadata IS NULL OR {loses}.metadata IS NULL OR stored.metadata = given.metadata
             THEN coalesce({wins}.metadata, {loses}.metadata)
             ELSE json_merge_patch({loses}.metadata, {wins}.metadata)::TEXT END
    """
    changed = " OR ".join(
        f"{merged[field]} IS DISTINCT FROM stored.{field}"
        for field in (*_TEXTS, "timestamp", "duration_ms", "metadata")
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE merged_traces AS
        WITH given AS (
            SELECT key, {", ".join(f"{pick}({field}, position) AS {field}" for field in merged)}
            FROM new_traces
            JOIN (SELECT position, key FROM trace_lines WHERE NOT opens) USING (position)
            {"" if replace else "ANTI JOIN conflicting_traces USING (position)"}
            GROUP BY key
        )
        SELECT key, dataset, id, added_at, {", ".join(f"{value} AS {field}" for field, value in merged.items())}
        FROM traces stored JOIN given USING (key) WHERE {changed}
        """
    )
    journal.before_rewriting(sql, "merged_traces", _OTHER_TEXT)
    replace_traces(
        sql,
        "merged_traces",
        f"""
        SELECT * REPLACE (if(messages IS NULL, {_PLAIN_TURNS}, turns) AS turns,
                          coalesce(tool_calls, 0) AS tool_calls, coalesce(tool_errors, 0) AS tool_errors),
               {_HAS_TEXT} AS has_text
        FROM merged_traces
        """,
    )


def number_traces(sql: Sql, rows: int) -> list[int]:
    """Give each trace that any row mentions its key, in the order of the file. Returns one from each block."""
    ids = """SELECT id FROM new_traces
        UNION ALL SELECT trace_id FROM new_results UNION ALL SELECT trace_id FROM new_labels"""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_keys AS
        WITH mentioned AS (
            SELECT dataset, id, min(place) AS first
            FROM (
                SELECT dataset, id, line * 4294967296 + position AS place FROM new_traces
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_results
                UNION ALL SELECT dataset, trace_id, line * 4294967296 + position FROM new_labels
            )
            GROUP BY ALL
        )
        SELECT dataset, id, stored.key IS NULL AS is_new, coalesce(stored.has_text, false) AS had_text,
               coalesce(stored.key, $last + row_number() OVER (ORDER BY stored.key IS NOT NULL, first)) AS key
        FROM mentioned LEFT JOIN {traces_like(sql, ids, rows)} stored USING (dataset, id)
        """,
        last=last_key(sql),
    )
    return sql.column(f"SELECT min(key) FROM trace_keys GROUP BY key // {memory.BLOCK}")
