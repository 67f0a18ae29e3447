"""Results for an export, a batch at a time: as columns, or as the lines of a file."""

from typing import Any, Literal, NamedTuple

from closecall.model.results import Result, ResultFilter
from closecall.model.values import SPREADSHEET_GUARDS
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, reads
from closecall.store.results.stored import shown_results
from closecall.store.selection import select_results

Lines = Literal["csv", "jsonl"]

COLUMNS = [*Result.model_fields, "input", "output", "metadata"]  # Metadata is JSON text.
DOUBLES = ("confidence", "min_confidence", "score", "duration_ms", "cost")
INTEGERS = ("version", "trial", "turns_omitted", "turns_cut")

_CELLS_AT_ONCE = 3_000_000
_TEXT_WEIGHT = 75  # Each row's text weighs as much as many numbers.
_AS_JSON = {
    "timestamp": "replace(strftime(timestamp, '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000Z', 'Z')",
    "probabilities": "to_json(map_from_entries(coalesce(probabilities, [])))",
    "metadata": "metadata::JSON",
}


class Batch(NamedTuple):
    rows: Frame
    after: int | None  # Where the next starts, if there may be one.


@reads
def result_batch(
    sql: Sql, wanted: ResultFilter, after: int, most: int | None, lines: Lines | None = None
) -> Batch:
    """Return the next results after the trace key `after`. A batch ends with a whole trace, so may pass `most`."""
    selection = select_results(sql, wanted)
    size = _CELLS_AT_ONCE // (_TEXT_WEIGHT + max((len(v.labels) for v in selection.versions), default=0))
    size = min(size, most or size)
    ((first, last, count),) = sql.rows(
        f"""
        SELECT min(trace), max(trace), count(*)
        FROM (SELECT r.trace {selection.source()} AND r.trace > {after:d} ORDER BY 1 LIMIT {size:d})
        """,
        **selection.values,
    )
    if not count:
        return Batch(sql.table("SELECT 1 WHERE false"), None)
    these = f"BETWEEN {first:d} AND {last:d}"
    query, values = shown_results(
        selection,
        f"(SELECT r.* {selection.source()} AND r.trace {these})",
        f"(SELECT key, id, input, output, metadata FROM traces WHERE key {these})",
        f"(FROM gold WHERE trace {these})",
        also=", t.input, t.output, coalesce(t.metadata, '{}') AS metadata, r.trace, r.version AS version_id",
    )
    columns = _csv_line(values) if lines == "csv" else _json_line() if lines else ", ".join(COLUMNS)
    rows = sql.table(f"SELECT {columns} FROM ({query}) ORDER BY trace, version_id, trial", **values)
    return Batch(rows, last if count == size else None)


def _json_line() -> str:
    fields = ", ".join(f"'{name}': {_AS_JSON.get(name, name)}" for name in COLUMNS)
    return f"to_json({{{fields}}})::TEXT || chr(10)"


def _csv_line(values: dict[str, Any]) -> str:
    """Return SQL for a result's CSV line, which is safe to open in a spreadsheet."""
    for at, (pattern, replacement) in enumerate(SPREADSHEET_GUARDS):
        values |= {f"unsafe_{at}": pattern, f"safe_{at}": replacement}
    values["unusual"] = "|".join([*(pattern for pattern, _ in SPREADSHEET_GUARDS), '[",\r\n]'])

    def quoted(text: str) -> str:
        return f"""'"' || replace({text}, '"', '""') || '"'"""

    def cell(name: str) -> str:
        if name in (*DOUBLES, *INTEGERS, "low_confidence", "timestamp"):
            return _AS_JSON.get(name, name)
        # JSON has its own way to hide a semicolon, and already hides tabs and line ends.
        if name in _AS_JSON:
            return quoted(rf"replace(json({_AS_JSON[name]})::TEXT, ';', '\u003b')")
        guarded = name
        for at in range(len(SPREADSHEET_GUARDS)):
            guarded = f"regexp_replace({guarded}, $unsafe_{at}, $safe_{at}, 'g')"
        return f"if(regexp_matches({name}, $unusual), {quoted(guarded)}, {name})"

    return f"""concat({", ',', ".join(map(cell, COLUMNS))}, chr(13), chr(10))"""
