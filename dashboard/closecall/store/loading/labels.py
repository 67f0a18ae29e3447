"""The gold labels of an import, and the reviews in one of our own label exports."""

from closecall.model.base import now
from closecall.model.definitions import listed, whole
from closecall.model.imports import Finding
from closecall.model.values import SIDES, side_of
from closecall.store.classifiers.labels import label_ids
from closecall.store.engine.sql import Sql
from closecall.store.loading import gold, journal

_STORED_LABELS = """(
    SELECT trace, question, label FROM imported_labels WHERE NOT superseded
    UNION ALL SELECT trace, question, label FROM reviews WHERE source = 'import' AND label IS NOT NULL
)"""
# In a column of gold labels these mean "no label", unless the question has a label of that name.
_NO_LABEL = "('na', 'n/a', 'null', 'none')"
# Where a classifier has found that no label fits, `none` says that it was right.
_MAY_SKIP = """SELECT question FROM classifiers JOIN versions ON key = classifier
    WHERE id IN (SELECT version FROM results WHERE outcome = 'skipped')"""


def _side(label: str) -> str:
    """Return SQL that does what `side_of` does. A label that is no word for yes or no stays as it is."""
    cases = (f"WHEN '{word}' THEN '{side}'" for word, side in SIDES.items())
    return f"CASE lower(trim({label})) {' '.join(cases)} ELSE {label} END"


def _map_labels(sql: Sql, table: str, in_order: str) -> None:
    """Create the table `label_map`, with the id of each label that `table` gives to a question."""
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
            if(question IN (SELECT question FROM classifiers WHERE kind = 'noul'), {_side("label")}, label) AS label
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
        WHERE lower(label) IN {_NO_LABEL} AND source IS NULL
          AND label NOT IN (SELECT name FROM labels WHERE given.question IN (question, ''))
          AND (lower(label) <> 'none' OR question IN (SELECT question FROM classifiers EXCEPT {_MAY_SKIP}))
        ORDER BY label
        """
    ):
        words = ", ".join(f"'{word}'" for word in blanks)
        asked = f"(FROM {asked} WHERE label IS NULL OR label NOT IN ({words}))"
        notes.append(
            Finding(f"{listed(map(repr, blanks))} is read as no gold label, since no classifier offers it.")
        )
    _map_labels(sql, asked, in_order="position")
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
    for table, reviewer in (
        ("imported_labels", "if(superseded, '', NULL)"),
        ("reviews", "lower(stored.reviewer)"),
    ):
        stored = f"""
            FROM (FROM {table} WHERE trace IN (SELECT key FROM trace_keys WHERE NOT is_new)) stored
            SEMI JOIN (FROM label_lines JOIN current_labels USING (question) WHERE current_id = label) given
                ON given.trace = stored.trace AND given.id = stored.label
                AND lower(given.reviewer) IS NOT DISTINCT FROM {reviewer}
        """
        journal.note_repeats(sql, stored, journal.IDENTITIES[table])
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
    """Store the labels that name a reviewer, unless that reviewer has the same or a newer one stored."""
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


def attach_waiting_labels(sql: Sql) -> list[Finding]:
    """Copy labels that came without a question to each classifier that answers their traces.

    A classifier takes them only if it knows some of the same labels, and only a choice takes new ones.
    """
    labels = sql.rows("SELECT question, name FROM labels")  # Most batches need none of the three steps.
    if any(side_of(name) not in (None, name) for _, name in labels):
        _merge_side_words(sql)
    if any(not question for question, _ in labels):
        _attach(sql)
    return gold.resolve_numbers(sql, _STORED_LABELS) if any(whole(name) for _, name in labels) else []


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
                   if(kind = 'noul', {_side("waiting.name")}, waiting.name) AS name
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
            WHERE known.id IS NOT NULL OR lower(written) NOT IN {_NO_LABEL}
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
    _map_labels(sql, "attached", in_order="label")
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
    """Merge labels such as `passed` into true or false, once their question is known to be yes or no."""
    sql.run(
        f"""
        UPDATE labels SET merged_into = side.current_id FROM current_labels word, current_labels side
        WHERE word.id = labels.id AND side.question = word.question
          AND side.name = {_side("word.name")} AND side.name <> word.name
          AND word.question IN (SELECT question FROM classifiers GROUP BY ALL HAVING bool_and(kind = 'noul'))
        """
    )


def label_notes(
    sql: Sql, classifiers: list[str], mapped: list[str], results: int, with_labels: bool
) -> list[Finding]:
    """Return warnings about labels that were stored as written, but look like a slip."""
    asked = "SELECT question FROM classifiers WHERE list_contains($keys::TEXT[], key)"
    notes = gold.lookalikes(sql, list({*mapped, *sql.column(asked, keys=classifiers)}))
    given = f"(FROM {_STORED_LABELS} WHERE trace IN (SELECT key FROM trace_keys))"
    if with_labels:
        return notes + gold.never_offered(sql, given) + gold.unused(sql, given)
    if not classifiers:
        return notes
    # Labels that came first have had their chance only once a classifier's first results are in.
    is_first = not sql.rows(f"SELECT 1 FROM results LIMIT 1 OFFSET {results:d}")
    graded = _STORED_LABELS if is_first else given
    if not sql.rows(f"SELECT 1 FROM {graded} LIMIT 1"):
        return notes
    return notes + gold.never_offered(sql, given) + gold.unused(sql, graded)
