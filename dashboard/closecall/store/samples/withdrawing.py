"""What undoing an import does to samples and draws."""

from closecall.model.samples import FrozenScope, StoredSample
from closecall.store.classifiers.catalog import list_versions
from closecall.store.engine.sql import Sql
from closecall.store.samples.order import Values, exact, inside, with_ranks
from closecall.store.samples.stored import list_samples, mark_closed


def close_samples(sql: Sql, import_id: int) -> list[int]:
    """Close the samples that will lose an answer, a label, a trace or their order when this import is undone."""
    draws = sql.column(
        "SELECT id FROM samples WHERE import_id = $id UNION SELECT id FROM replaced_samples WHERE replaced_by = $id",
        id=import_id,
    )
    versions = {version.ref: version.id for version in list_versions(sql)}
    closed = []
    for sample in list_samples(sql):
        if sample.closed_at or sample.kind in ("draw", "watch"):
            continue
        own = [versions[ref] for ref in (sample.classifier, sample.other) if ref]
        if (
            any(draw.sample in draws for draw in sample.bounds.draws)
            or any(_loses_answers(sql, import_id, version, sample.bounds) for version in own)
            or _loses_labels_or_traces(sql, import_id, sample)
        ):
            mark_closed(sql, sample.id)
            closed.append(sample.id)
    return closed


def _loses_answers(sql: Sql, import_id: int, version: int, bounds: FrozenScope) -> bool:
    values = Values(stored_by=bounds.stored_by.get(version))
    found = f"""
        SELECT 1 FROM results r WHERE import_id = {import_id:d} AND version = {version:d}
        AND coalesce(created_at <= $stored_by, true) AND {inside(bounds, None, values)} LIMIT 1
    """
    return bool(sql.rows(found, **values))


def _loses_labels_or_traces(sql: Sql, import_id: int, sample: StoredSample) -> bool:
    values, bounds = Values(question=sample.question), sample.bounds.but(stored_after=None)
    own = f"import_id = {import_id:d}"
    lost = [
        f"SELECT trace FROM {table} WHERE {own} AND question IN ($question, '')"
        for table in ("imported_labels", "reviews")
    ]
    if sample.classifier is None:
        lost.append(f"SELECT key FROM traces WHERE {own}")
    rows = f"FROM trace_copies r WHERE trace IN ({' UNION '.join(lost)}) AND {inside(bounds, None, values)}"
    return bool(
        sql.rows(
            f"SELECT 1 FROM ({with_ranks(rows, bounds)}) WHERE rank < {exact(sample.end_rank)} LIMIT 1",
            **values,
        )
    )


def take_back_word(sql: Sql, import_id: int) -> bool:
    """Undo what an import said about labels being a random draw. Return False if it said nothing that stands."""
    own, by_it = f"import_id = {import_id:d}", f"replaced_by = {import_id:d}"
    changed = 0
    for twin in ("", "replaced_"):
        sql.run(f"DELETE FROM {twin}draw_traces WHERE sample IN (SELECT id FROM {twin}samples WHERE {own})")
        changed += sql.value(f"DELETE FROM {twin}samples WHERE {own}")
    # A draw that was vouched for again since is not brought back beside itself.
    again = f"""
        SELECT old.sample FROM replaced_draw_traces old JOIN draw_traces new USING (trace)
        JOIN replaced_samples was ON was.id = old.sample JOIN samples now ON now.id = new.sample
        WHERE old.drawn AND new.drawn AND was.question = now.question AND now.import_id > {import_id:d}
    """
    sql.run(f"DELETE FROM replaced_samples WHERE {by_it} AND id IN ({again})")
    sql.run(
        f"DELETE FROM replaced_draw_traces WHERE {by_it} AND sample NOT IN (SELECT id FROM replaced_samples)"
    )
    for table in ("samples", "draw_traces"):
        sql.run(
            f"INSERT INTO {table} BY NAME SELECT * EXCLUDE (replaced_by) FROM replaced_{table} WHERE {by_it}"
        )
        changed += sql.value(f"DELETE FROM replaced_{table} WHERE {by_it}")
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE unpicking AS FROM (
            SELECT *, lead(replaced_by) OVER (
                PARTITION BY trace, question, created_at, review ORDER BY replaced_by
            ) AS later
            FROM repicked_labels
        ) WHERE {by_it}
        """
    )
    # Where a later import has spoken, its word stands, and its own undo goes back to what stood before both.
    for table, turn in {
        "imported_labels": "later IS NULL AND review IS NULL",
        "replaced_imported_labels": "later IS NULL AND review IS NULL",
        "reviews": "later IS NULL AND review = given.id",
        "replaced_reviews": "later IS NULL AND review = given.id",
        "repicked_labels": "later = given.replaced_by AND was.review IS NOT DISTINCT FROM given.review",
    }.items():
        sql.run(
            f"""
            UPDATE {table} given SET picked = was.picked FROM unpicking was
            WHERE {turn} AND (given.trace, given.question, given.created_at) = (was.trace, was.question, was.created_at)
            """
        )
    return bool(changed + sql.value(f"DELETE FROM repicked_labels WHERE {by_it}"))
