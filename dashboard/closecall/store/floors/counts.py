"""Counts for calibration. Estimates read `representative_gold`, and never the traces a version learned from."""

from datetime import datetime

from closecall.model.catalog import Version
from closecall.model.grading import (
    FINE_BINS,
    DistributionScores,
    FloorCell,
    FloorCounts,
    GradeCounts,
    Grading,
    Kept,
    ResultTally,
)
from closecall.store.classifiers.labels import label_names
from closecall.store.engine.sql import Sql, reads
from closecall.store.selection import check_dataset, claim_bin_of, sureness_column

_ANSWERED = "choice IS NOT NULL AND outcome NOT IN ('error', 'skipped')"
_TRAINED_ON = "r.trace IN (SELECT trace FROM training_traces WHERE version = $version)"

_LABELLED_BY_THEN = """
    SELECT trace FROM imported_labels WHERE question = $question AND representative AND created_at <= $since
    UNION ALL
    SELECT trace FROM kept_reviews WHERE question = $question AND representative AND created_at <= $since
"""

# Rounding finds the nearest floor, and comparing doubles then decides exactly as the tag does.
_STEP = "(round(sureness * 100) - (sureness < round(sureness * 100) / 100)::INTEGER)::INTEGER"


@reads
def resolved_models(sql: Sql, version: Version, dataset: str | None = None) -> list[str | None]:
    """The models that answered for this version, the one that answered last first."""
    if dataset is not None:
        check_dataset(sql, dataset)
    return sql.column(
        f"""
        SELECT model FROM {_results(dataset)} AND {_ANSWERED}
        GROUP BY model ORDER BY max(created_at) DESC, max(trace) DESC
        """,
        version=version.id,
        dataset=dataset,
    )


@reads
def count_by_floor(sql: Sql, grading: Grading) -> FloorCounts:
    values = grading.values
    names = label_names(sql)
    cells = sql.rows(
        f"""
        SELECT choice, {_STEP} AS step, count(*), count(gold), coalesce(count_if(choice <> gold), 0)
        FROM {_graded(sql, grading)} GROUP BY ALL ORDER BY ALL
        """,
        **values,
    )
    traces = "count(DISTINCT trace)" if _has_trials(sql, grading) else "count(*)"
    days = sql.rows(
        f"SELECT trace_time::DATE, {traces} FROM {_results(grading.dataset)} AND trace_is_timed GROUP BY ALL",
        **values,
    )
    targeted = sql.value(
        f"""
        SELECT count(DISTINCT trace) FROM (
            SELECT trace FROM standing_reviews('all') WHERE question = $question AND NOT representative
            UNION ALL
            SELECT trace FROM imported_labels
            WHERE question = $question AND NOT representative AND NOT superseded
        )
        WHERE trace IN (SELECT trace FROM {_results(grading.dataset)})
        """,
        **values,
    )
    named = [FloorCell(names[choice], *counts) for choice, *counts in cells]
    return FloorCounts(
        tally=_tally(sql, grading, graded=sum(cell.results for cell in named)),
        cells=named,
        per_day=dict(days),
        targeted_labels=targeted,
        unlabelled_datasets=_unlabelled_datasets(sql, grading),
    )


@reads
def count_kept(sql: Sql, grading: Grading, floor: float | None, since: datetime | None = None) -> Kept:
    """Answers at or above any floor. With `since`, only those that could not yet be graded then."""
    conditions = ["true"]
    if floor is not None:
        conditions.append("sureness >= $floor")
    if since is not None:
        conditions.append(f"(created_at > $since OR trace NOT IN ({_LABELLED_BY_THEN}))")
    (row,) = sql.records(
        f"""
        SELECT count(*) AS results, count(gold) AS labelled, count(*) FILTER (choice <> gold) AS wrong
        FROM {_graded(sql, grading)} WHERE {" AND ".join(conditions)}
        """,
        floor=floor,
        since=since,
        **grading.values,
    )
    return Kept(**row)


@reads
def count_grades(sql: Sql, grading: Grading) -> GradeCounts:
    rows = sql.records(
        f"""
        SELECT bin, rank, gold, count(*) AS answers, count_if(is_right)::BIGINT AS hits, sum(claim) AS claimed,
               sum((claim - is_right::INTEGER) ** 2) AS squared, count(*) FILTER (top_probability IS NULL) AS bare
        FROM (
            SELECT gold, top_probability, choice = gold AS is_right,
                   coalesce(top_probability, sureness) AS claim,
                   {claim_bin_of("claim", FINE_BINS)} AS bin,
                   round(sureness * 10000)::INTEGER AS rank
            FROM {_graded(sql, grading)} WHERE gold IS NOT NULL
        )
        GROUP BY GROUPING SETS (bin, rank, gold) ORDER BY bin, rank
        """,
        **grading.values,
    )
    names = label_names(sql)
    binned, ranked, by_gold = ([row for row in rows if row[by] is not None] for by in ("bin", "rank", "gold"))
    return GradeCounts(
        by_probability=[(row["bin"], row["answers"], row["hits"], row["claimed"]) for row in binned],
        by_confidence=[(row["hits"], row["answers"] - row["hits"]) for row in ranked],
        by_gold={names[row["gold"]]: row["answers"] for row in by_gold},
        squared_error=sum(row["squared"] for row in binned),
        from_confidence=sum(row["bare"] for row in binned),
    )


@reads
def score_distributions(sql: Sql, grading: Grading) -> DistributionScores:
    """Undefined unless every labelled answer has its whole distribution, over labels that are not merged."""
    order = sql.column(
        """
        SELECT current_id FROM (
            SELECT unnest(label_ids) AS id, generate_subscripts(label_ids, 1) AS place
            FROM versions WHERE id = $version
        ) JOIN current_labels USING (id) ORDER BY place
        """,
        **grading.values,
    )
    ((whole, brier, log_loss),) = sql.rows(
        f"""
        SELECT bool_and(coalesce(list_sum(probabilities), 0) >= 0.98),
               avg(list_sum(list_transform(probabilities, lambda p: p * p)) - 2 * of_gold + 1),
               avg(-ln(greatest(of_gold, 1e-6)))
        FROM (
            SELECT probabilities, coalesce(probabilities[list_position($order::INTEGER[], gold)], 0) AS of_gold
            FROM {_graded(sql, grading)} WHERE gold IS NOT NULL
        )
        """,
        order=order,
        **grading.values,
    )
    defined = whole and len(set(order)) == len(order)
    return DistributionScores(full_brier=brier if defined else None, log_loss=log_loss if defined else None)


def answers(sql: Sql, grading: Grading) -> str:
    """`FROM`-ready: the results `r` that are graded. Of repeated trials, the first that gave a label."""
    rows = f"""{_results(grading.dataset)} AND {_ANSWERED}
               AND model IS NOT DISTINCT FROM $model AND NOT {_TRAINED_ON}"""
    if not _has_trials(sql, grading):
        return f"(FROM {rows}) r"
    return f"(FROM {rows} AND (trace, trial) IN (SELECT trace, min(trial) FROM {rows} GROUP BY trace)) r"


def _has_trials(sql: Sql, grading: Grading) -> bool:
    return bool(sql.value(f"SELECT min(trial) < max(trial) FROM {_results(None)}", **grading.values))


def _results(dataset: str | None) -> str:
    narrowed = "" if dataset is None else " AND trace_dataset = $dataset"
    return f"results r WHERE version = $version{narrowed}"


def _graded(sql: Sql, grading: Grading) -> str:
    return f"""(
        SELECT r.trace, r.created_at, today.current_id AS choice, g.label AS gold, r.probabilities,
               r.top_probability, r.trace_dataset AS dataset, {sureness_column(grading.version)} AS sureness
        FROM {answers(sql, grading)}
        JOIN current_labels today ON today.id = r.choice
        LEFT JOIN (FROM representative_gold WHERE question = $question) g ON g.trace = r.trace
    )"""


def _unlabelled_datasets(sql: Sql, grading: Grading) -> dict[str, int]:
    if grading.dataset is not None or not sql.value("SELECT min(dataset) < max(dataset) FROM traces"):
        return {}
    query = f"""
        SELECT dataset, count(*) FROM {_graded(sql, grading)}
        GROUP BY dataset HAVING count(gold) = 0 ORDER BY count(*) DESC, dataset
    """
    return dict(sql.rows(query, **grading.values))


def _tally(sql: Sql, grading: Grading, graded: int) -> ResultTally:
    fates = dict(
        sql.rows(
            f"""
            SELECT CASE
                WHEN outcome = 'error' THEN 'errors'
                WHEN outcome = 'skipped' THEN 'skipped'
                WHEN choice IS NULL THEN 'scores_only'
                WHEN model IS DISTINCT FROM $model THEN 'other_models'
                WHEN {_TRAINED_ON} THEN 'trained_on'
                ELSE 'repeats' END, count(*)
            FROM {_results(grading.dataset)} GROUP BY ALL
            """,
            **grading.values,
        )
    )
    totals = {"results": sum(fates.values()), "graded": graded, "repeats": fates.get("repeats", 0) - graded}
    return ResultTally(**fates | totals)
