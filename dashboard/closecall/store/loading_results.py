"""The results of an import: their versions, label order, scores and outcomes."""

from collections import defaultdict
from typing import Any

from closecall.model.base import now
from closecall.model.definitions import NOUL_LABELS, Kind
from closecall.model.errors import InputError
from closecall.model.limits import MAX_LABELS
from closecall.store.catalog import ensure_classifier
from closecall.store.labels import label_ids
from closecall.store.sql import Sql

# The rows of one version. A row without a model, such as an error, joins its file's only model.
_ROWS = """(
    FROM new_results
    WHERE classifier = $key AND version IS NOT DISTINCT FROM $number
      AND (version IS NOT NULL OR coalesce(model, $only_model) IS NOT DISTINCT FROM $model)
)"""

# These mirror `score_of` and `outcome_of` in the model, and a test holds them together.
_SCORES: dict[Kind, str] = {
    "choice": """coalesce(probabilities[list_position(labels, expected)],
                          CASE WHEN expected IS NOT NULL AND list_sum(probabilities) >= 0.95 THEN 0 END)""",
    "noul": "coalesce(ordered[1], 1 - ordered[2], (choice = 'true')::DOUBLE)",
    "score": """coalesce(
        CASE WHEN list_sum(ordered) >= 0.9 THEN
            list_sum(list_transform(ordered, lambda p, i: p * (i - 1))) / list_sum(ordered) END,
        list_position($names, choice) - 1
    ) / nullif(len($names) - 1, 0)""",
}
_OUTCOME = """CASE
    WHEN error IS NOT NULL THEN 'error'
    WHEN expected IS NULL THEN 'classified'
    WHEN choice IS DISTINCT FROM expected THEN 'disagreement'
    WHEN min_confidence > 0 AND coalesce({sureness} < min_confidence, true) THEN 'weak'
    ELSE 'pass' END"""


def load_results(sql: Sql, replace: bool) -> tuple[int, int, list[str]]:
    groups = sql.records(
        """
        SELECT classifier AS key, kind, version AS number, if(version IS NULL, model, NULL) AS model,
               any_value(question) AS question, max(model) AS any_model
        FROM new_results GROUP BY ALL ORDER BY number, min(position)
        """
    )
    models = defaultdict(set)
    for group in groups:
        if group["model"] is not None:
            models[group["key"]].add(group["model"])
    added = repeated = 0
    for group in groups:
        classifier = ensure_classifier(sql, group["key"], group["kind"], group["question"])
        named = models[group["key"]]
        only_model = min(named) if len(named) == 1 else None
        if group["number"] is None and group["model"] is None and only_model is not None:
            continue
        group |= {"only_model": only_model, "question": classifier.question}
        counts = _load_version(sql, group, replace)
        added, repeated = added + counts[0], repeated + counts[1]
    return added, repeated, list(dict.fromkeys(group["key"] for group in groups))


def _load_version(sql: Sql, group: dict[str, Any], replace: bool) -> tuple[int, int]:
    version, order = _find_or_add_version(sql, group)
    ids = label_ids(sql, group["question"], _mentioned_labels(sql, group))
    names = _extend_order(sql, order, ids)
    if len(order) > MAX_LABELS:
        raise InputError(
            f"{group['key']} would have {len(order):,} labels, and the limit is {MAX_LABELS}. "
            "Check which column is the choice, and name it with --map choice=COLUMN."
        )
    sql.run("UPDATE versions SET label_ids = $order WHERE id = $id", order=order, id=version)
    sureness = "list_max(probabilities)" if group["kind"] == "noul" else "confidence"
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE result_lines AS
        SELECT position, line, trace_id, $version::INTEGER AS version, key AS trace, trial,
               $ids[list_position($mentioned, choice)]::INTEGER AS choice,
               $ids[list_position($mentioned, expected)]::INTEGER AS expected,
               confidence, probabilities[list_position(labels, given.choice)] AS top_probability,
               ordered AS probabilities, 
               coalesce(probability_source, if(ordered IS NULL, NULL, 'imported')) AS probability_source,
               CASE WHEN error IS NULL THEN coalesce(score, {_SCORES[group["kind"]]}) END AS score,
               min_confidence, coalesce(outcome, {_OUTCOME.format(sureness=sureness)}) AS outcome,
               reason, error, model, duration_ms, cost, input_tokens, output_tokens,
               coalesce(turns_omitted, 0) AS turns_omitted, coalesce(turns_cut, 0) AS turns_cut
        FROM (
            SELECT *, CASE
                WHEN list_count(probabilities) > 0 AND labels = $names THEN probabilities
                WHEN list_count(probabilities) > 0
                THEN list_transform($names, lambda name: probabilities[list_position(labels, name)])
            END AS ordered
            FROM {_ROWS}
        ) given
        JOIN trace_keys ON trace_keys.dataset = given.dataset AND trace_keys.id = given.trace_id
        """.replace("$names", "($names::TEXT[])")
        .replace("$mentioned", "($mentioned::TEXT[])")
        .replace("$ids", "($ids::INTEGER[])"),
        version=version,
        names=names,
        mentioned=list(ids),
        ids=list(ids.values()),
        **group,
    )
    return _insert(sql, version, len(order), group["key"], replace)


def _find_or_add_version(sql: Sql, group: dict[str, Any]) -> tuple[int, list[int]]:
    found = sql.rows(
        """
        SELECT id, label_ids FROM versions WHERE classifier = $key
        AND if($number IS NULL, definition IS NULL AND model IS NOT DISTINCT FROM $model, number = $number)
        ORDER BY number DESC
        """,
        **group,
    ) or sql.rows(
        """
        INSERT INTO versions (classifier, number, model, label_ids, labels_inferred, created_at)
        SELECT $key, coalesce($number, max(number) + 1, 1), $any_model, [], $kind <> 'noul', $now
        FROM versions WHERE classifier = $key
        RETURNING id, label_ids
        """,
        now=now(),
        **group,
    )
    return found[0][0], found[0][1]


def _mentioned_labels(sql: Sql, group: dict[str, Any]) -> list[str]:
    """Those of the distributions in order of first appearance, then any that are only chosen or expected."""
    listed = sql.column(
        f"""
        SELECT name FROM (
            SELECT unnest(labels) AS name, generate_subscripts(labels, 1) AS place, first
            FROM (SELECT labels, min(position) AS first FROM {_ROWS} GROUP BY ALL)
        )
        GROUP BY name ORDER BY min(first * 65536 + place) LIMIT 100000
        """,
        **group,
    )
    named = sql.column(
        f"""
        SELECT name FROM (SELECT unnest([choice, expected]) AS name, position FROM {_ROWS})
        WHERE name IS NOT NULL GROUP BY name ORDER BY min(position), name LIMIT 100000
        """,
        **group,
    )
    return [*(NOUL_LABELS if group["kind"] == "noul" else ()), *listed, *named]


def _extend_order(sql: Sql, order: list[int], ids: dict[str, int]) -> list[str | None]:
    """Add new labels to the version's order, and give the file's name for each place in it."""
    today = dict(sql.rows("SELECT id, current_id FROM current_labels"))
    by_id = {label: name for name, label in ids.items()}
    names = [by_id.pop(label, None) for label in order]
    for label, name in by_id.items():
        # The file may use a name that the label had before it was renamed.
        renamed = (i for i, held in enumerate(order) if names[i] is None and today[held] == today[label])
        place = next(renamed, None) if today[label] != label else None
        if place is None:
            order.append(label)
            names.append(name)
        else:
            names[place] = name
    return names


def _insert(sql: Sql, version: int, width: int, key: str, replace: bool) -> tuple[int, int]:
    answer = f"""hash(chosen.current_id, wanted.current_id, confidence, reason, error, min_confidence,
                      if(list_count(probabilities) > 0, list_resize(probabilities, {width}), NULL),
                      if(choice IS NULL, score, NULL))"""
    named = """LEFT JOIN current_labels chosen ON chosen.id = choice
               LEFT JOIN current_labels wanted ON wanted.id = expected"""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE repeats AS
        WITH contested AS (
            SELECT trace, trial FROM (
                SELECT trace, trial FROM result_lines
                UNION ALL SELECT trace, trial FROM results WHERE version = $version
            )
            GROUP BY ALL HAVING count(*) > 1
        ),
        answers AS (
            SELECT trace, trial, position, line, trace_id, {answer} AS answer
            FROM result_lines SEMI JOIN contested USING (trace, trial) {named}
            UNION ALL
            SELECT trace, trial, -1, NULL, NULL, {answer}
            FROM results SEMI JOIN contested USING (trace, trial) {named} WHERE version = $version
        )
        SELECT *, position = min(position) OVER same AS is_first, position = max(position) OVER same AS is_last,
               answer <> arg_min(answer, position) OVER same AS differs,
               $replace AND arg_max(answer, position) OVER same <> arg_min(answer, position) OVER same AS replaced
        FROM answers WINDOW same AS (PARTITION BY trace, trial)
        """,
        version=version,
        replace=replace,
    )
    sql.run(
        """
        INSERT INTO clashes
        SELECT line, 'trace ' || trace_id || ' already has another result from ' || $key FROM repeats WHERE differs
        """,
        key=key,
    )
    overwritten = sql.value(
        """
        DELETE FROM results USING repeats
        WHERE version = $version AND results.trace = repeats.trace AND results.trial = repeats.trial
          AND replaced AND position = -1
        """,
        version=version,
    )
    inserted = sql.value(
        """
        INSERT INTO results BY NAME
        SELECT * EXCLUDE (position, line, trace_id), $now AS created_at FROM result_lines
        ANTI JOIN (FROM repeats WHERE NOT if(replaced, is_last, is_first)) USING (position)
        """,
        now=now(),
    )
    return inserted - overwritten, sql.value(
        "SELECT count(*) FROM repeats WHERE NOT is_first AND NOT differs"
    )
