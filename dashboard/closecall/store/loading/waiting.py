"""Gold labels that came before their classifier, and take their meaning from it once it is there."""

from closecall.model.imports import Finding
from closecall.model.numbering import whole
from closecall.model.sides import side_of
from closecall.store.engine.sql import Sql
from closecall.store.loading import gold
from closecall.store.loading.labels import NO_LABEL, as_side, map_labels

STORED_LABELS = """(
    SELECT trace, question, label FROM imported_labels WHERE NOT superseded
    UNION ALL SELECT trace, question, label FROM reviews WHERE source = 'import' AND label IS NOT NULL
)"""


def attach_waiting_labels(sql: Sql) -> list[Finding]:
    """Copy labels that came without a question to each classifier that answers their traces.

    A classifier takes them only if it knows some of the same labels, and only a choice takes new ones.
    """
    labels = sql.rows("SELECT question, name FROM labels")  # Most batches need none of the three steps.
    if any(side_of(name) not in (None, name) for _, name in labels):
        _merge_side_words(sql)
    if any(not question for question, _ in labels):
        _attach(sql)
    return gold.resolve_numbers(sql, STORED_LABELS) if any(whole(name) for _, name in labels) else []


def _attach(sql: Sql) -> None:
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE attached AS
        WITH waiting AS (
            SELECT trace, name, picked, created_at, NULL AS reviewer
            FROM imported_labels JOIN labels ON id = label WHERE labels.question = '' AND NOT superseded
            UNION ALL
            SELECT trace, name, picked, review.created_at, reviewer
            FROM (FROM standing_reviews(false) WHERE question = '') review JOIN labels ON labels.id = label
        ),
        spelled AS (
            SELECT DISTINCT trace, question, kind, picked, reviewer, waiting.created_at, waiting.name AS written,
                   if(kind = 'noul', {as_side("waiting.name")}, waiting.name) AS name
            FROM waiting JOIN results USING (trace)
            JOIN versions ON versions.id = results.version JOIN classifiers ON key = versions.classifier
        ),
        offered AS (
            SELECT spelled.*, known.id IS NOT NULL OR (
                -- A number that is no classifier's label may stand for one.
                NOT bool_or(known.id IS NOT NULL) OVER (PARTITION BY written)
                AND (question, try_cast(written AS DOUBLE)) IN (
                    SELECT (question, coalesce(number, try_cast(name AS DOUBLE))) FROM labels
                    WHERE coalesce(number, try_cast(name AS DOUBLE)) IS NOT NULL
                )
            ) IS true AS is_known
            FROM spelled LEFT JOIN labels known USING (question, name)
            WHERE known.id IS NOT NULL OR lower(written) NOT IN {NO_LABEL}
        )
        SELECT DISTINCT trace, question, name AS label, picked, reviewer, created_at
        FROM (
            FROM offered QUALIFY is_known OR (kind = 'choice' AND bool_or(is_known) OVER (PARTITION BY question))
        ) given
        ANTI JOIN (
            SELECT trace, question, NULL AS who, 'infinity'::TIMESTAMP AS until FROM imported_labels
            UNION ALL SELECT trace, question, lower(reviewer), created_at FROM reviews
        ) taken ON taken.trace = given.trace AND taken.question = given.question
            AND who IS NOT DISTINCT FROM lower(reviewer) AND until >= given.created_at
        """
    )
    map_labels(sql, "attached", in_order="label")
    sql.run(
        """
        INSERT INTO imported_labels (trace, question, label, picked, superseded, created_at)
        SELECT trace, question, label_id, picked, false, created_at
        FROM attached JOIN label_map USING (question, label) WHERE reviewer IS NULL
        """
    )
    sql.run(
        """
        INSERT INTO reviews (trace, question, label, reviewer, source, blind, picked, created_at)
        SELECT trace, question, label_id, reviewer, 'import', true, picked, created_at
        FROM attached JOIN label_map USING (question, label) WHERE reviewer IS NOT NULL
        """
    )


def _merge_side_words(sql: Sql) -> None:
    """Gold labels such as `passed` may have come before their question was known to be a noul's."""
    sql.run(
        f"""
        UPDATE labels SET merged_into = side.current_id FROM current_labels word, current_labels side
        WHERE word.id = labels.id AND side.question = word.question
          AND side.name = {as_side("word.name")} AND side.name <> word.name
          AND word.question IN (SELECT question FROM classifiers GROUP BY ALL HAVING bool_and(kind = 'noul'))
        """
    )
