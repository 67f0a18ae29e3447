"""Whole copies of the database: as another database, or as Parquet files for other engines."""

import uuid
from contextlib import suppress
from pathlib import Path

import duckdb

from closecall.store.engine.database import STORAGE_VERSION
from closecall.store.engine.scratch import snapshot_path
from closecall.store.engine.sql import Sql, reads, rewrites
from closecall.store.selection import TRACE_TIME

_NAMED = "LEFT JOIN current_labels {0} ON {0}.id = {1}"

# With names in place of our own ids, so that each file can be read alone.
PARQUET_FILES = {
    "traces": """
        SELECT dataset, id, timestamp, input, output, messages, metadata, duration_ms, turns, tool_calls,
               tool_errors, tools
        FROM traces
    """,
    "results": f"""
        WITH named_versions AS (
            SELECT versions.id, classifier, number, list(name ORDER BY place) FILTER (name IS NOT NULL) AS labels
            FROM versions LEFT JOIN unnest(label_ids) WITH ORDINALITY AS listed(label, place) ON true
            LEFT JOIN current_labels ON current_labels.id = label GROUP BY ALL
        )
        SELECT t.dataset, t.id AS trace_id, {TRACE_TIME} AS timestamp, v.classifier, v.number AS version,
               chosen.name AS choice, wanted.name AS expected, v.labels[:len(r.probabilities)] AS options,
               r.* EXCLUDE (version, trace, choice, expected, run, trace_dataset, trace_time, trace_is_timed,
                            trace_place, trace_added, asked_at)
        FROM results r JOIN traces t ON t.key = r.trace JOIN named_versions v ON v.id = r.version
        {_NAMED.format("chosen", "r.choice")} {_NAMED.format("wanted", "r.expected")}
    """,
    "gold": f"""
        SELECT t.dataset, t.id AS trace_id, g.question, named.name AS label,
               coalesce(r.label = g.label, false) AS blind
        FROM gold g JOIN traces t ON t.key = g.trace {_NAMED.format("named", "g.label")}
        LEFT JOIN blind_labels r ON r.trace = g.trace AND r.question = g.question
    """,
    "reviews": f"""
        SELECT t.dataset, t.id AS trace_id, named.name AS label, r.* EXCLUDE (id, trace, label, request_id)
        FROM given_reviews r JOIN traces t ON t.key = r.trace {_NAMED.format("named", "r.label")}
    """,
    "labels": "SELECT question, name, description FROM labels WHERE merged_into IS NULL",
    "classifiers": "FROM classifiers",
    "versions": "SELECT classifier, number AS version, definition, model, labels_inferred, created_at FROM versions",
    "floors": "SELECT * EXCLUDE (id) FROM floors",
    "samples": "SELECT id AS sample, question, watch, plan, closed_at, created_at FROM samples",
    "draws": "SELECT sample, t.dataset, t.id AS trace_id, drawn FROM draw_traces JOIN traces t ON t.key = trace",
}


@reads
def write_snapshot(sql: Sql, name: uuid.UUID) -> None:
    """Copy one moment of the database to a file beside it, for the caller to take. Writers carry on."""
    alias = f"snapshot_{name.hex}"
    source = sql.value("SELECT current_database()").replace('"', '""')
    file = _literal(snapshot_path(sql.path, name))
    sql.run("COMMIT; BEGIN")  # A read's own transaction may not write even to another file.
    sql.run(f"ATTACH {file} AS {alias} (TYPE duckdb, STORAGE_VERSION '{STORAGE_VERSION}')")
    try:
        sql.run(f'COPY FROM DATABASE "{source}" TO {alias}')
        # It can be closed only between transactions.
        sql.run(f"COMMIT; CHECKPOINT {alias}; DETACH {alias}; BEGIN")
    except duckdb.Error:
        # A server that kept the copy attached would keep its disk space too.
        for statement in ("ROLLBACK", f"DETACH {alias}"):
            with suppress(duckdb.Error):
                sql.run(statement)
        raise


@rewrites
def rewrite_file(sql: Sql, name: uuid.UUID) -> None:
    """Replace the file by a fresh copy. Deleted values linger in the old one's free blocks and in its log."""
    write_snapshot(sql, name)


@reads
def read_everything(sql: Sql) -> None:
    """Read every value, to fail on damage. DuckDB tests a block's checksum only when it reads the block."""
    for table in sql.column("SELECT table_name FROM duckdb_tables WHERE database_name = current_database()"):
        sql.run("SELECT max(hash(COLUMNS(*))) FROM query_table($table)", table=table)


def write_parquet(sql: Sql, name: str, file: Path) -> None:
    """Write one Parquet file. This is not an operation, so no request can make a server write to a path."""
    sql.run(f"COPY ({PARQUET_FILES[name]}) TO {_literal(file)} (FORMAT parquet, COMPRESSION zstd)")


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"
