"""Erasing traces: what else may hold their text, and the record that keeps them from coming back."""

from closecall.model.base import Model, UtcTime, as_utc
from closecall.model.results import TraceFilter
from closecall.store.classifiers.catalog import list_versions
from closecall.store.data.deleting import Deletion, delete_traces
from closecall.store.engine.sql import Sql, reads, writes
from closecall.store.selection import trace_conditions

# A shorter text, such as "yes", is in many a prompt by chance.
_SHORTEST_QUOTE, _QUOTED_START = 12, 60


class Remains(Model):
    """What points to the other places where some traces may be."""

    first_stored: UtcTime | None
    versions: list[str]
    same_text: int


def _doomed(sql: Sql, wanted: TraceFilter) -> tuple[str, dict[str, object]]:
    conditions, values = trace_conditions(sql, wanted)
    return f"(FROM traces t WHERE {' AND '.join(conditions) or 'false'})", values


@reads
def find_remains(sql: Sql, wanted: TraceFilter) -> Remains:
    """Find the versions that learned from these traces or quote them, and count other traces with their text."""
    doomed, values = _doomed(sql, wanted)
    quotes = f"""
        SELECT DISTINCT (to_json(left(said, {_QUOTED_START}))::TEXT)[2:-2] AS quote
        FROM (SELECT unnest([input, output] || coalesce(messages ->> '$[*].content', [])) AS said FROM {doomed})
        WHERE length(said) >= {_SHORTEST_QUOTE}
    """
    versions = f"""
        SELECT classifier || '@' || number FROM versions
        WHERE id IN (SELECT version FROM learned_texts SEMI JOIN {doomed} USING (text_hash))
           OR list_contains($learners::INTEGER[], id)
           OR EXISTS (FROM ({quotes}) WHERE contains(json(definition)::TEXT, quote))
        ORDER BY classifier, number
    """
    first_stored = sql.value(f"SELECT min(added_at) FROM {doomed}", **values)
    labelled = sql.column(
        f"SELECT question FROM (FROM reviews UNION ALL BY NAME FROM imported_labels) JOIN {doomed} ON key = trace",
        **values,
    )
    # What a version learned by folds names no trace, so any that could have taught it counts.
    learners = [
        one.id
        for one in list_versions(sql)
        if one.uses_folds and first_stored and one.created_at >= as_utc(first_stored)
        if one.question in labelled or one.details.get("teacher")
    ]
    twins = f"SELECT count(*) FROM traces SEMI JOIN {doomed} USING (text_hash) ANTI JOIN {doomed} USING (key)"
    return Remains(
        first_stored=first_stored,
        versions=sql.column(versions, **values, learners=learners),
        same_text=sql.value(twins, **values),
    )


@writes
def erase_traces(sql: Sql, wanted: TraceFilter) -> Deletion:
    """Delete traces and remember their ids. An id that is named is remembered even if it is not stored."""
    doomed, values = _doomed(sql, wanted)
    sql.run(
        f"""
        INSERT INTO erased_ids SELECT sha256(id) FROM (SELECT id FROM {doomed} UNION SELECT $named::TEXT)
        WHERE id IS NOT NULL EXCEPT FROM erased_ids
        """,
        **values,
        named=wanted.trace_id,
    )
    return delete_traces(sql, wanted)


@reads
def erased_among(sql: Sql, ids: list[str]) -> list[str]:
    if not sql.rows("FROM erased_ids LIMIT 1"):
        return []
    return sql.column(
        "SELECT id FROM unnest($ids::TEXT[]) given(id) WHERE sha256(id) IN (FROM erased_ids)", ids=ids
    )
