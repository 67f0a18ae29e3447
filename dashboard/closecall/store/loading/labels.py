"""An import's gold labels, and the reviews in one of our own label exports."""

from closecall.model.base import now
from closecall.model.definitions import listed
from closecall.model.imports import Finding
from closecall.model.sides import SIDES
from closecall.store.classifiers.labels import label_ids
from closecall.store.engine.sql import Sql
from closecall.store.loading import gold

# In a column of gold labels these mean "no label", unless the question has a label of that name.
NO_LABEL = "('na', 'n/a', 'null', 'none')"
# Where a classifier has found that no label fits, `none` says that it was right.
_MAY_SKIP = """SELECT question FROM classifiers JOIN versions ON key = classifier
    WHERE id IN (SELECT version FROM results WHERE outcome = 'skipped')"""


def as_side(label: str) -> str:
    """`side_of` in SQL. A label that is no word for a side stays as it is."""
    cases = (f"WHEN '{word}' THEN '{side}'" for word, side in SIDES.items())
    return f"CASE lower(trim({label})) {' '.join(cases)} ELSE {label} END"


def map_labels(sql: Sql, table: str, in_order: str) -> None:
    """Makes `label_map`, with the id of each label that `table` gives to a question."""
    sql.run("CREATE OR REPLACE TEMP TABLE label_map (question TEXT, label TEXT, label_id INTEGER)")
    for question, names in sql.rows(
        f"""
        SELECT question, list(label ORDER BY first)
        FROM (SELECT question, label, min({in_order}) AS first FROM {table} WHERE label IS NOT NULL GROUP BY ALL)
        GROUP BY ALL
        """
    ):
        ids = label_ids(sql, question, names)
        insert = "INSERT INTO label_map SELECT $question, unnest($names), unnest($ids)"
        sql.run(insert, question=question, names=list(ids), ids=list(ids.values()))


def load_labels(sql: Sql, replace: bool, notes: list[Finding]) -> tuple[int, int]:
    asked = f"""(
        SELECT * REPLACE (
            if(question IN (SELECT question FROM classifiers WHERE kind = 'noul'), {as_side("label")}, label) AS label
        )
        FROM (
            SELECT given.* REPLACE (coalesce(classifiers.question, given.question, classifier, '') AS question)
            FROM new_labels given
            LEFT JOIN classifiers ON classifiers.key = classifier AND given.question IS NULL
        )
    )"""
    if blanks := sql.column(
        f"""
        SELECT DISTINCT label FROM {asked} given
        WHERE lower(label) IN {NO_LABEL} AND source IS NULL
          AND label NOT IN (SELECT name FROM labels WHERE given.question IN (question, ''))
          AND (lower(label) <> 'none' OR question IN (SELECT question FROM classifiers EXCEPT {_MAY_SKIP}))
        ORDER BY label
        """
    ):
        words = ", ".join(f"'{word}'" for word in blanks)
        asked = f"(FROM {asked} WHERE label IS NULL OR label NOT IN ({words}))"
        notes.append(
            Finding(f"Took {listed(map(repr, blanks))} for no gold label, as no classifier offers it.")
        )
    map_labels(sql, asked, in_order="position")
    notes += gold.resolve_numbers(
        sql,
        f"""(
            SELECT key AS trace, label_id AS label FROM {asked} given JOIN label_map USING (question, label)
            JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        )""",
    )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_lines AS
        SELECT position, line, trace_id, key AS trace, given.question, today.current_id AS label,
            coalesce(picked, false) AS picked,
               reviewer, source, blind, note, created_at, draw, sample
        FROM {asked} given
        JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        ANTI JOIN mismatched_lines USING (line, key)
        LEFT JOIN label_map ON label_map.question = given.question AND label_map.label = given.label
        LEFT JOIN current_labels today ON today.id = label_id
        """
    )
    sql.run(
        """
        CREATE OR REPLACE TEMP TABLE file_labels AS
        SELECT trace, question, draw, source IS NULL AND sample IS NULL AND NOT picked AS plain
        FROM label_lines WHERE label IS NOT NULL
        """
    )
    # A results export repeats the gold label without its source. As an import, one given in view would count.
    echoes: int = sql.value("SELECT count(*) FROM label_lines WHERE source = 'export' AND reviewer IS NULL")
    if echoes:
        echoes = sql.value(
            """
            DELETE FROM label_lines USING gold
            WHERE source = 'export' AND reviewer IS NULL AND gold.trace = label_lines.trace
              AND gold.question = label_lines.question AND gold.label = label_lines.label
            """
        )
    imported, conflicting = _load_imported(sql, replace)
    added = imported + _load_reviews(sql)
    notes += gold.differences(sql)
    return added, max(0, sql.value("SELECT count(*) FROM label_lines") + echoes - added - conflicting)


def _load_imported(sql: Sql, replace: bool) -> tuple[int, int]:
    pick = "arg_max" if replace else "arg_min"
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_winners AS
        WITH given AS (
            SELECT trace, question, {pick}(label, position) AS label, arg_min(label, position) AS first,
                   bool_or(picked) AS picked, min(created_at) AS created_at
            FROM label_lines WHERE reviewer IS NULL AND label IS NOT NULL GROUP BY ALL
        ),
        stored AS (
            SELECT trace, imported.question, current_id AS label, picked
            FROM imported_labels imported JOIN current_labels ON id = label WHERE NOT superseded
        )
        SELECT given.* REPLACE (given.picked OR coalesce(stored.picked, false) AS picked),
            stored.label IS NULL AS is_new, coalesce(stored.label, first) AS standing,
               $replace AND stored.label <> given.label AS replaces
        FROM given LEFT JOIN stored USING (trace, question)
        """,
        replace=replace,
    )
    conflicting = sql.value(
        """
        INSERT INTO conflicts
        SELECT line, 'Trace ' || trace_id || ' already has the gold label ' || name || '.'
        FROM label_lines JOIN label_winners USING (trace, question) JOIN labels ON labels.id = standing
        WHERE reviewer IS NULL AND label_lines.label <> standing
        """
    )
    sql.run(
        """
        UPDATE imported_labels SET superseded = true FROM label_winners winner
        WHERE replaces AND winner.trace = imported_labels.trace AND winner.question = imported_labels.question
        """
    )
    sql.run(
        """
        INSERT INTO imported_labels (trace, question, label, picked, superseded, created_at)
        SELECT trace, question, label, picked, false, coalesce(created_at::TIMESTAMP, $now)
        FROM label_winners WHERE is_new OR replaces ORDER BY question, trace
        """,
        now=now(),
    )
    return sql.value("SELECT count(*) FROM label_winners WHERE is_new"), conflicting


def _load_reviews(sql: Sql) -> int:
    """A review is skipped when that reviewer has a newer one stored, or the same one."""
    added: int = sql.value(
        """
        INSERT INTO reviews BY NAME
        WITH latest AS (
            SELECT trace, reviews.question, lower(reviewer) AS who, blind, max(created_at) AS stored_at,
                   arg_max_null(current_id, reviews.id) AS stored_label
            FROM kept_reviews reviews LEFT JOIN current_labels ON current_labels.id = label GROUP BY ALL
        )
        SELECT trace, question, label, reviewer, coalesce(source, 'import') AS source, blind, note, sample,
               picked AND coalesce(source = 'import', true) AS picked,
               coalesce(created_at::TIMESTAMP, $now) AS created_at
        FROM (
            SELECT * REPLACE (coalesce(blind, true) AS blind), lower(reviewer) AS who FROM label_lines
            WHERE reviewer IS NOT NULL
            QUALIFY position = max(position) OVER (PARTITION BY trace, question, who, blind, created_at)
        ) label_lines
        LEFT JOIN latest USING (trace, question, who, blind)
        WHERE stored_at IS NULL OR coalesce(label_lines.created_at > stored_at, label IS DISTINCT FROM stored_label)
        ORDER BY label_lines.created_at, position
        """,
        now=now(),
    )
    return added
