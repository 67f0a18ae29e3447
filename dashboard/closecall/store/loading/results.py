"""The results of an import, with their versions, label order, scores and outcomes."""

from collections import defaultdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from closecall.model.base import now
from closecall.model.definitions import NOUL_LABELS, Kind
from closecall.model.errors import InputError, Remedy
from closecall.model.limits import MAX_LABELS
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.catalog import ensure_classifier
from closecall.store.classifiers.labels import label_ids
from closecall.store.engine.spool import Spool
from closecall.store.engine.sql import Sql
from closecall.store.loading import journal
from closecall.store.loading.arrays import arranged, mentioned_labels, rows_at

# These mirror `score_of` and `outcome_of` in the model, and a test holds them together.
# `choice` and `expected` are places in the version's label order.
_SCORES: dict[Kind, str] = {
    "choice": """coalesce(probabilities[expected],
                          CASE WHEN expected IS NOT NULL AND list_sum(probabilities) >= 0.95 THEN 0 END)""",
    "noul": "coalesce(probabilities[1], 1 - probabilities[2], (choice = 1)::DOUBLE)",
    "score": """coalesce(
        CASE WHEN list_sum(probabilities) >= 0.9 THEN
            list_sum(list_transform(probabilities, lambda p, i: p * (i - 1))) / list_sum(probabilities) END,
        choice - 1
    ) / nullif($width - 1, 0)""",
}
_OUTCOME = f"""CASE
    WHEN error IS NOT NULL THEN 'error'
    WHEN expected IS NULL THEN 'classified'
    WHEN choice IS DISTINCT FROM expected THEN 'disagreement'
    WHEN min_confidence > 0 AND coalesce({{sureness}} < min_confidence - {FLOOR_SLACK}, true) THEN 'weak'
    ELSE 'pass' END"""


def load_results(sql: Sql, spool: Spool, replace: bool) -> tuple[int, int, list[str]]:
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
        question = ensure_classifier(sql, group["key"], group["kind"], group["question"])
        named = models[group["key"]]
        only_model = min(named) if len(named) == 1 else None
        if group["number"] is None and group["model"] is None and only_model is not None:
            continue
        group |= {"only_model": only_model, "question": question}
        new, known = _load_version(sql, spool, group, replace)
        added, repeated = added + new, repeated + known
    return added, repeated, list(dict.fromkeys(group["key"] for group in groups))


def _load_version(sql: Sql, spool: Spool, group: dict[str, Any], replace: bool) -> tuple[int, int]:
    version, order = find_or_add_version(sql, group)
    wanted = _rows_of(sql, group, version)
    mentioned = [*(NOUL_LABELS if group["kind"] == "noul" else ()), *mentioned_labels(rows_at(spool, wanted))]
    known, names = len(order), _extend_order(sql, order, label_ids(sql, group["question"], mentioned))
    if len(order) > MAX_LABELS:
        raise InputError(
            f"{group['key']} would have {len(order):,} labels or more, and the limit is {MAX_LABELS}.",
            Remedy("If another column is the choice", option="map", value="choice=COLUMN"),
        )
    if len(order) > known:
        sql.run("UPDATE versions SET label_ids = $order WHERE id = $id", order=order, id=version)

    sureness = "list_max(probabilities)" if group["kind"] == "noul" else "confidence"
    columns = f"""
        $version::INTEGER AS version, trace, trial, ($order::INTEGER[])[given.choice] AS choice,
        ($order::INTEGER[])[given.expected] AS expected, confidence,
        probabilities[given.choice] AS top_probability, probabilities,
        coalesce(probability_source, if(probabilities IS NULL, NULL, 'imported')) AS probability_source,
        CASE WHEN error IS NULL AND outcome IS DISTINCT FROM 'skipped'
             THEN coalesce(score, {_SCORES[group["kind"]]}) END AS score,
        min_confidence, coalesce(outcome, {_OUTCOME.format(sureness=sureness)}) AS outcome,
        reason, error, model, duration_ms, cost, input_tokens, output_tokens,
        coalesce(turns_omitted, 0) AS turns_omitted, coalesce(turns_cut, 0) AS turns_cut,
        $now::TIMESTAMP AS created_at, dataset AS trace_dataset, trace_time, trace_is_timed, trace_place, trace_added
    """
    values = {"version": version, "order": order, "width": len(order), "now": now()}
    alone, contested = wanted.filter(pc.invert(wanted["contested"])), wanted.filter(wanted["contested"])
    if len(alone):
        with sql.using(given=arranged(rows_at(spool, alone), names)):
            sql.run(f"INSERT INTO results BY NAME SELECT {columns} FROM given", **values)
    if not len(contested):
        return len(alone), 0
    with sql.using(given=arranged(rows_at(spool, contested), names)):
        lines = f"SELECT position, line, trace_id, {columns} FROM given"
        sql.run(f"CREATE OR REPLACE TEMP TABLE result_lines AS {lines}", **values)
    inserted, repeated = _resolve_duplicates(sql, version, len(order), group["key"], replace)
    return len(alone) + inserted, repeated


def _rows_of(sql: Sql, group: dict[str, Any], version: int) -> pa.Table:
    """Return a version's rows, and whether each shares its trace and trial with another or a stored one.

    A row without a model, such as an error, joins its file's only model.
    """
    return sql.table(
        """
        WITH given AS MATERIALIZED (
            SELECT position, key AS trace, trial
            FROM new_results JOIN trace_keys ON trace_keys.dataset = new_results.dataset AND id = trace_id
            ANTI JOIN mismatched_lines USING (line, key)
            WHERE classifier = $key AND version IS NOT DISTINCT FROM $number
              AND (version IS NOT NULL OR coalesce(model, $only_model) IS NOT DISTINCT FROM $model)
        ),
        shared AS (
            SELECT trace, trial, count(*) AS answers
            FROM (SELECT trace, trial FROM given UNION ALL SELECT trace, trial FROM results
                  WHERE version = $stored AND trace IN (SELECT key FROM trace_keys WHERE NOT is_new))
            GROUP BY ALL HAVING count(*) > 1
        )
        SELECT position, trace, trace_time, trace_is_timed, trace_place, trace_added, answers IS NOT NULL AS contested
        FROM given JOIN trace_copies USING (trace) LEFT JOIN shared USING (trace, trial) ORDER BY position
        """,
        stored=version,
        **group,
    )


def find_or_add_version(sql: Sql, group: dict[str, Any]) -> tuple[int, list[int]]:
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
    version, order = found[0]
    return version, order


def _extend_order(sql: Sql, order: list[int], ids: dict[str, int]) -> list[str | None]:
    """Add new labels to the version's order, and give the file's name for each place in it."""
    by_id = {label: name for name, label in ids.items()}
    names = [by_id.pop(label, None) for label in order]
    today = dict(sql.rows("SELECT id, current_id FROM current_labels")) if by_id else {}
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


def _resolve_duplicates(sql: Sql, version: int, width: int, key: str, replace: bool) -> tuple[int, int]:
    """Store the first answer for each trace and trial of `result_lines`. Others are duplicates or conflicts."""
    answer = f"""hash(chosen.current_id, wanted.current_id, confidence, nullif(reason, ''), error, min_confidence,
                      if(list_count(probabilities) > 0, list_resize(probabilities, {width}), NULL),
                      if(choice IS NULL, score, NULL))"""
    named = """LEFT JOIN current_labels chosen ON chosen.id = choice
               LEFT JOIN current_labels wanted ON wanted.id = expected"""
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE repeats AS
        WITH answers AS (
            SELECT trace, trial, position, line, trace_id, {answer} AS answer FROM result_lines {named}
            UNION ALL
            SELECT trace, trial, -1, NULL, NULL, {answer}
            FROM results SEMI JOIN result_lines USING (trace, trial) {named} WHERE version = $version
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
        INSERT INTO conflicts
        SELECT line, 'Trace ' || trace_id || ' already has another result from ' || $key || '.'
        FROM repeats WHERE differs
        """,
        key=key,
    )
    same = "(FROM repeats WHERE NOT (is_first OR differs OR replaced)) USING (trace, trial)"
    stored = f"FROM results SEMI JOIN {same} WHERE version = {version:d}"
    journal.note_repeats(sql, stored, journal.IDENTITIES["results"])
    losers = "(trace, trial) IN (SELECT trace, trial FROM repeats WHERE replaced AND position = -1)"
    overwritten = journal.take_out(sql, "results", f"version = {version:d} AND {losers}") if replace else 0
    inserted = sql.value(
        """
        INSERT INTO results BY NAME
        SELECT * EXCLUDE (position, line, trace_id) FROM result_lines
        ANTI JOIN (FROM repeats WHERE NOT if(replaced, is_last, is_first)) USING (position)
        """
    )
    return inserted - overwritten, sql.value(
        "SELECT count(*) FROM repeats WHERE NOT is_first AND NOT differs"
    )
