"""The traces of an import. Only their text can conflict, and other fields fill gaps."""

from closecall.model.base import now
from closecall.store.data.traces import replace_traces
from closecall.store.engine.sql import Sql
from closecall.store.loading import journal

_TEXTS = ("input", "output", "messages")
_FIELDS = (*_TEXTS, "timestamp", "duration_ms", "turns", "tool_calls", "tool_errors", "tools")
_HAS_TEXT = "coalesce(nullif(input, ''), nullif(output, ''), messages) IS NOT NULL"
_OTHER_TEXT = " OR ".join(f"given.{text} <> stored.{text}" for text in _TEXTS)
# The same row read with another mapping: each new text is one that the stored trace held in another field.
_SAME_ROW = "coalesce(given.messages = stored.messages, true) AND " + " AND ".join(
    f"""(stored.{text} IS NULL OR given.{text} IN (stored.{text}, coalesce(stored.{other}, stored.{text}))
         OR coalesce(json_contains(stored.metadata, to_json(given.{text})), false))"""
    for text, other in (("input", "output"), ("output", "input"))
)
_PLAIN_TURNS = "(coalesce(input, '') <> '')::INTEGER + (coalesce(output, '') <> '')::INTEGER"


def load_traces(sql: Sql, replace: bool) -> tuple[int, int]:
    """Store the traces, and return how many got text for the first time and how many were duplicates."""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE trace_lines AS
        SELECT position, line, key, id, is_new, had_text, has_text, has_details, input, output, messages,
               is_new AND position = min(position) OVER (PARTITION BY key) AS opens
        FROM (
            SELECT position, line, dataset, id, {_HAS_TEXT} AS has_text, {_hashes()},
                   timestamp IS NOT NULL OR metadata IS NOT NULL AS has_details
            FROM new_traces
        )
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
        repeated = """
            SELECT key AS trace, import_id, has_details FROM trace_lines ANTI JOIN mismatched_lines USING (line, key)
            JOIN (SELECT key, import_id FROM traces) USING (key) WHERE has_text AND NOT is_new
        """
        journal.note_repeats(sql, repeated, "if(has_details, 'text and details', 'text')")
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
    """Insert, without text, the traces that only results or labels name."""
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
    journal.before_rewriting(sql, "merged_traces", f"({_OTHER_TEXT}) AND NOT ({_SAME_ROW})")
    # Labels and imported answers are about the row. A model that ran here read only the wrong column.
    corrected = f"SELECT key FROM traces stored JOIN merged_traces given USING (key) WHERE {_OTHER_TEXT}"
    if replace and sql.value(f"SELECT count(*) FROM ({corrected})"):
        ran_here = "SELECT id FROM versions WHERE definition IS NOT NULL"
        journal.take_out(sql, "results", f"trace IN ({corrected}) AND version IN ({ran_here})")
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
