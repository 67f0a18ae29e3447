"""Sums over results and traces, by version, time and group."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

from closecall.model.classifiers import Version
from closecall.model.monitoring import (
    BANDS,
    TRACE_METRICS,
    Extent,
    Figure,
    Grouping,
    LabelCount,
    Mean,
    TrendCell,
)
from closecall.model.results import ResultFilter, metadata_pointer
from closecall.store.classifiers.labels import label_names
from closecall.store.engine.parts import counts_by, in_parts
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.selection import TRACE_TIME, select_results, trace_conditions

_JUDGED = "r.outcome IN ('pass', 'disagreement', 'weak')"


@dataclass
class _Source:
    text: str
    values: dict[str, Any]
    time: str
    low_confidence: str = "false"

    def bucket(self, seconds: int | None) -> str:
        return f"time_bucket(INTERVAL {seconds:d} SECOND, {self.time})" if seconds else "NULL"


@cached_read
def extent(sql: Sql, wanted: ResultFilter, versions: list[Version]) -> Extent | None:
    """Return the first and last time of the matching results, or of the traces if no version is given."""
    source = _source(sql, wanted, versions)
    timed = "max(r.trace_is_timed)" if versions else "count(t.timestamp) > 0"
    spans = f"""
        SELECT {"r.version" if versions else "0"} AS version, min({source.time}) AS first, max({source.time}) AS last,
               count(*) AS n, {timed} AS timed
        {source.text} GROUP BY ALL
    """
    query = f"""
        SELECT min(first), max(last), sum(n) // count(DISTINCT version), max(timed)
        FROM {in_parts(sql, spans, **source.values)}
    """
    first, last, results, is_timed = sql.rows(query, **source.values)[0]
    return None if first is None else Extent(first=first, last=last, results=results, is_timed=is_timed)


@cached_read
def measure(
    sql: Sql,
    wanted: ResultFilter,
    versions: list[Version],
    figures: list[Figure],
    bucket_seconds: int | None = None,
    grouping: Grouping | None = None,
    most_groups: int = 6,
) -> list[TrendCell]:
    """Sum each figure by version, time and group, or over traces alone if no version is given.

    Results outside the `most_groups` largest groups are in the group None.
    """
    needs_traces = bool(grouping) or any(f.metric in TRACE_METRICS for f in figures)
    source = _source(sql, wanted, versions, traces=needs_traces)
    sums = [_sums(sql, figure, f"subject_{i}", source, versions) for i, figure in enumerate(figures)]
    terms = [f"coalesce({term}, 0)::DOUBLE AS term_{at}" for at, term in enumerate(chain(*sums))]
    cells = f"""
        SELECT {"r.version" if versions else "NULL"} AS version,
               {"r.model" if versions and bucket_seconds else "NULL"} AS model,
               {_group(sql, grouping, source, most_groups)} AS grouped, {source.bucket(bucket_seconds)} AS start,
               {f"min({source.time})" if bucket_seconds else "0"} AS first, count(*) AS n, {", ".join(terms)}
        {source.text} GROUP BY ALL
    """
    rows = sql.rows(
        f"""
        SELECT version, model, grouped, start, sum(n), sum(COLUMNS('^term_'))
        FROM {in_parts(sql, cells, **source.values)} GROUP BY ALL ORDER BY start, min(first), version
        """,
        **source.values,
    )
    return [
        TrendCell(
            version=version,
            model=model,
            group=group,
            start=start,
            results=results,
            means=list(map(Mean, numbers[::2], map(int, numbers[1::2]))),
        )
        for version, model, group, start, results, *numbers in rows
    ]


@cached_read
def label_counts(
    sql: Sql, wanted: ResultFilter, version: Version, bucket_seconds: int | None = None
) -> list[LabelCount]:
    """Count how often each label was chosen in each period. Merged labels may give rows with one name."""
    source = _source(sql, wanted, [version])
    groups = f"{source.bucket(bucket_seconds)} AS start, r.choice"
    counts = counts_by(sql, groups, f"{source.text} AND r.choice IS NOT NULL", **source.values)
    names = label_names(sql)
    return [
        LabelCount(start=start, label=names[choice], results=results) for start, choice, results in counts
    ]


def _source(sql: Sql, wanted: ResultFilter, versions: list[Version], traces: bool = False) -> _Source:
    if not versions:
        conditions, values = trace_conditions(sql, wanted)
        return _Source(f"FROM traces t WHERE {' AND '.join(['t.has_text', *conditions])}", values, TRACE_TIME)
    selection = select_results(sql, wanted, versions)
    return _Source(
        selection.source(traces=traces), selection.values, "r.trace_time", selection.low_confidence
    )


def _sums(
    sql: Sql, figure: Figure, parameter: str, source: _Source, versions: list[Version]
) -> tuple[str, str]:
    """Return SQL for a figure's total, and for the count that it is divided by."""
    source.values[parameter] = figure.subject
    match figure.metric:
        case "score":
            return "sum(r.score)", "count(r.score)"
        case "label_share":
            ids = [label for label, name in label_names(sql).items() if name == figure.subject]
            return f"count_if(list_contains({ids}::INTEGER[], r.choice))", "count(r.choice)"
        case "pass_rate":
            # An error never passes, but only a version that expects something has a pass rate at all.
            failed = (
                f"r.outcome = 'error' AND list_contains({_expecting(sql, versions)}::INTEGER[], r.version)"
            )
            return "count_if(r.outcome = 'pass')", f"count_if({_JUDGED} OR {failed})"
        case "low_confidence":
            return f"count_if({source.low_confidence})", "count(r.confidence)"
        case "error_share":
            return "count_if(r.outcome = 'error')", "count(*)"
        case "tool_share":
            return (
                f"count_if(list_contains(t.tools, ${parameter}::TEXT))",
                "count_if(t.has_text)",
            )
        case "duration_ms":
            return "sum(t.duration_ms)", "count(t.duration_ms)"
        case count:
            return f"sum(t.{count})", "count_if(t.has_text)"


def _expecting(sql: Sql, versions: list[Version]) -> list[int]:
    expecting = in_parts(
        sql, f"SELECT DISTINCT version FROM results r WHERE expected IS NOT NULL OR {_JUDGED}"
    )
    return sorted({version.id for version in versions}.intersection(sql.column(f"FROM {expecting}")))


def _group(sql: Sql, grouping: Grouping | None, source: _Source, most_groups: int) -> str:
    """Return SQL for a row's group: a metadata value, "true" or "false" for a tool, or the start of a band."""
    if grouping is None:
        return "NULL"
    if grouping.by == "tool":
        source.values["grouped_tool"] = grouping.name
        return "coalesce(list_contains(t.tools, $grouped_tool::TEXT), false)::TEXT"
    if grouping.by != "metadata":
        bands = " ".join(
            f"WHEN t.{grouping.by} >= {low} THEN '{low}'" for low in reversed(BANDS[grouping.by])
        )
        return f"CASE {bands} END"
    value = "(t.metadata ->> $grouped_key::TEXT)"
    source.values["grouped_key"] = metadata_pointer(grouping.name)
    source.values["largest_groups"] = sql.column(
        f"""
        SELECT {value} AS value {source.text} AND value IS NOT NULL
        GROUP BY ALL ORDER BY count(*) DESC, value LIMIT {most_groups:d}
        """,
        **source.values,
    )
    return f"($largest_groups::TEXT[])[list_position($largest_groups::TEXT[], {value})]"
