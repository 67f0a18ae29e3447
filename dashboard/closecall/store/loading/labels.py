"""The gold labels of an import, and the reviews in one of our own label exports."""

from closecall.model.base import now
from closecall.store.classifiers.labels import label_ids
from closecall.store.engine.sql import Sql


def _side(label: str) -> str:
    """A noul's label, however a file of labels spelled it."""
    return f"""CASE WHEN lower({label}) IN ('true', 'yes', 'y', '1', '1.0', 'pass') THEN 'true'
                    WHEN lower({label}) IN ('false', 'no', 'n', '0', '0.0', 'fail') THEN 'false' ELSE {label} END"""


def load_labels(sql: Sql, replace: bool) -> tuple[int, int]:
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
    sql.run("CREATE OR REPLACE TEMP TABLE label_map (question TEXT, label TEXT, label_id INTEGER)")
    for question, names in sql.rows(
        f"""
        SELECT question, list(label ORDER BY first)
        FROM (SELECT question, label, min(position) AS first FROM {asked} WHERE label IS NOT NULL GROUP BY ALL)
        GROUP BY ALL
        """
    ):
        ids = label_ids(sql, question, names)
        sql.run(
            "INSERT INTO label_map SELECT $question, unnest($names), unnest($ids)",
            question=question,
            names=list(ids),
            ids=list(ids.values()),
        )
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_lines AS
        SELECT position, line, trace_id, key AS trace, given.question, today.current_id AS label, representative,
               reviewer, source, blind, note, created_at
        FROM {asked} given
        JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        ANTI JOIN strangers USING (line, key)
        LEFT JOIN label_map ON label_map.question = given.question AND label_map.label = given.label
        LEFT JOIN current_labels today ON today.id = label_id
        """
    )
    # A results export repeats the gold label without its source. As an import, a targeted review would count.
    echoes: int = sql.value("SELECT count(*) FROM label_lines WHERE source = 'export' AND reviewer IS NULL")
    if echoes:
        echoes = sql.value(
            """
            DELETE FROM label_lines USING gold
            WHERE source = 'export' AND reviewer IS NULL AND gold.trace = label_lines.trace
              AND gold.question = label_lines.question AND gold.label = label_lines.label
            """
        )
    imported, clashing = _load_imported(sql, replace)
    added = imported + _load_reviews(sql)
    return added, max(0, sql.value("SELECT count(*) FROM label_lines") + echoes - added - clashing)


def _load_imported(sql: Sql, replace: bool) -> tuple[int, int]:
    pick = "arg_max" if replace else "arg_min"
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE label_winners AS
        WITH given AS (
            SELECT trace, question, {pick}(label, position) AS label, arg_min(label, position) AS first,
                   {pick}(representative, position) AS representative, min(created_at) AS created_at
            FROM label_lines WHERE reviewer IS NULL AND label IS NOT NULL GROUP BY ALL
        ),
        stored AS (
            SELECT trace, imported.question, current_id AS label, representative
            FROM imported_labels imported JOIN current_labels ON id = label WHERE NOT superseded
        )
        SELECT given.*, stored.label IS NULL AS is_new, coalesce(stored.label, first) AS standing,
               $replace AND (stored.label <> given.label OR stored.representative <> given.representative) AS replaces
        FROM given LEFT JOIN stored USING (trace, question)
        """,
        replace=replace,
    )
    clashing = sql.value(
        """
        INSERT INTO clashes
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
        INSERT INTO imported_labels
        SELECT trace, question, label, representative, false, coalesce(created_at::TIMESTAMP, $now)
        FROM label_winners WHERE is_new OR replaces ORDER BY question, trace
        """,
        now=now(),
    )
    return sql.value("SELECT count(*) FROM label_winners WHERE is_new"), clashing


def _load_reviews(sql: Sql) -> int:
    """A review is skipped when that reviewer has a newer one stored, or the same one."""
    added: int = sql.value(
        """
        INSERT INTO reviews BY NAME
        WITH latest AS (
            SELECT trace, reviews.question, reviewer, max(created_at) AS stored_at,
                   arg_max(current_id, reviews.id) AS stored_label
            FROM reviews LEFT JOIN current_labels ON current_labels.id = label GROUP BY ALL
        )
        SELECT trace, question, label, reviewer, coalesce(source, 'import') AS source,
               coalesce(blind, false) AS blind, representative, note,
               coalesce(created_at::TIMESTAMP, $now) AS created_at
        FROM label_lines LEFT JOIN latest USING (trace, question, reviewer)
        WHERE reviewer IS NOT NULL AND (
            stored_at IS NULL OR coalesce(label_lines.created_at > stored_at, label IS DISTINCT FROM stored_label)
        )
        ORDER BY label_lines.created_at, position
        """,
        now=now(),
    )
    return added


def attach_waiting_labels(sql: Sql) -> None:
    """Copy labels that came without a question to each classifier that answers their traces.

    A classifier takes them only if it knows some of the same labels, and only a choice takes new ones.
    """
    if not sql.value("SELECT count(*) FROM labels WHERE question = ''"):
        return
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE attached AS
        WITH waiting AS (
            SELECT trace, name, representative, created_at
            FROM imported_labels JOIN labels ON id = label WHERE labels.question = '' AND NOT superseded
        ),
        spelled AS (
            SELECT DISTINCT trace, question, kind, representative, waiting.created_at,
                   if(kind = 'noul', {_side("waiting.name")}, waiting.name) AS name
            FROM waiting JOIN results USING (trace)
            JOIN versions ON versions.id = results.version JOIN classifiers ON key = versions.classifier
        ),
        offered AS (
            SELECT spelled.*, known.id IS NOT NULL AS is_known
            FROM spelled LEFT JOIN labels known USING (question, name)
        )
        SELECT DISTINCT trace, question, name, representative, created_at
        FROM (FROM offered QUALIFY is_known OR (kind = 'choice' AND bool_or(is_known) OVER (PARTITION BY question)))
        ANTI JOIN imported_labels USING (trace, question)
        """
    )
    for question, names in sql.rows("SELECT question, list(DISTINCT name) FROM attached GROUP BY ALL"):
        ids = label_ids(sql, question, sorted(names))
        sql.run(
            """
            INSERT INTO imported_labels
            SELECT trace, question, ($ids::INTEGER[])[list_position($names, name)], representative, false, created_at
            FROM attached WHERE question = $question
            """,
            question=question,
            names=list(ids),
            ids=list(ids.values()),
        )
