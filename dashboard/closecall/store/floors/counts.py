"""The counts behind a report and a floor: grades, recall and overlapping labels."""

from typing import NamedTuple

from closecall.model.classifiers import Version
from closecall.model.floors import (
    FINE_BINS,
    SPLIT_RUNNER_UP,
    SPLIT_TOGETHER,
    DistributionScores,
    GradeCounts,
    LabelCounts,
    ResultCounts,
    ResultTally,
    SplitAnswer,
)
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.model.values import FLOOR_SLACK
from closecall.store.classifiers.labels import label_names
from closecall.store.data.traces import PREVIEW, keyed_rows
from closecall.store.engine.parts import count_of, counts_by, first_rows, in_parts, version_totals
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import ANSWERED, Values, answers, exact, has_trials, inside, unlearned
from closecall.store.samples.units import Units
from closecall.store.selection import claim_bin_of, probability_at, split_between


@cached_read
def resolved_models(sql: Sql, version: Version, bounds: FrozenScope) -> list[str | None]:
    """The models that answered for this version, the one that answered last first."""
    values = Values()
    latest = f"""
        SELECT model, max(created_at) AS created_at, max(trace) AS trace
        FROM {_results(version, bounds, values)} AND {ANSWERED} GROUP BY model
    """
    return sql.column(
        f"""
        SELECT model FROM {in_parts(sql, latest, **values)}
        GROUP BY model ORDER BY max(created_at) DESC, max(trace) DESC
        """,
        **values,
    )


@cached_read
def answered_datasets(sql: Sql, version: Version) -> list[str]:
    counts = counts_by(sql, "trace_dataset", f"FROM results WHERE version = {version.id:d}")
    return sorted(dataset for dataset, _ in counts)


@cached_read
def tally_results(
    sql: Sql, version: Version, model: str | None, bounds: FrozenScope, graded: int
) -> ResultCounts:
    values = Values(model=model)
    results = _results(version, bounds, values)
    fate = f"""CASE
        WHEN is_picked THEN 'picked'
        WHEN outcome = 'error' THEN 'errors'
        WHEN outcome = 'skipped' THEN 'skipped'
        WHEN choice IS NULL THEN 'scores_only'
        WHEN model IS DISTINCT FROM $model THEN 'other_models'
        WHEN NOT {unlearned(version, values)} THEN 'trained_on'
        ELSE 'repeats' END"""
    if (stored := version_totals(sql).get(version.id)) and stored.results == graded:  # Nothing is left out.
        fates = {"repeats": graded}
    else:
        fates = dict(counts_by(sql, f"{fate} AS fate", f"FROM {results}", **values))
    totals = {"results": sum(fates.values()), "graded": graded, "repeats": fates.get("repeats", 0) - graded}
    once = "DISTINCT" if has_trials(sql, version.id) else ""
    timed = f"FROM (SELECT {once} trace, trace_time FROM {results} AND trace_is_timed)"
    days = counts_by(sql, "trace_time::DATE AS day", timed, **values)
    return ResultCounts(tally=ResultTally(**fates | totals), per_day=dict(days))


@cached_read
def count_kept(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, floor: float, end_rank: float
) -> tuple[int, LabelCounts]:
    """Count the results at or above any floor, and their labels ranked before `end_rank`."""
    units = Units(sql, grading, bounds)
    keeps = f"sureness >= {exact(floor)} - {FLOOR_SLACK}"
    graded = dict(
        counts_by(sql, "choice <> gold AS wrong", f"{_graded(units, end_rank)} AND {keeps}", **units.values)
    )
    results = count_of(sql, f"FROM ({units.all}) WHERE {keeps}", **units.values)
    return results, LabelCounts(sum(graded.values()), graded.get(True, 0))


@cached_read
def count_grades(sql: Sql, grading: GradingTarget, bounds: FrozenScope, end_rank: float) -> GradeCounts:
    units = Units(sql, grading, bounds)
    grades = f"""
        SELECT bin, sureness_bin, gold, count(*) AS answers, count_if(is_right)::BIGINT AS hits, sum(claim) AS claimed,
               sum((claim - is_right::INTEGER) ** 2) AS squared, count(*) FILTER (top_probability IS NULL) AS bare
        FROM (
            SELECT gold, top_probability, choice = gold AS is_right,
                   coalesce(top_probability, sureness) AS claim,
                   {claim_bin_of("claim", FINE_BINS)} AS bin,
                   round(sureness * 10000)::INTEGER AS sureness_bin
            {_graded(units, end_rank)}
        )
        GROUP BY GROUPING SETS (bin, sureness_bin, gold)
    """
    rows = sql.records(
        f"""
        SELECT bin, sureness_bin, gold, sum(COLUMNS(* EXCLUDE (bin, sureness_bin, gold)))
        FROM {in_parts(sql, grades, **units.values)} GROUP BY ALL ORDER BY bin, sureness_bin
        """,
        **units.values,
    )
    names = label_names(sql)
    binned, ranked, by_gold = (
        [row for row in rows if row[by] is not None] for by in ("bin", "sureness_bin", "gold")
    )
    return GradeCounts(
        by_probability=[(row["bin"], row["answers"], row["hits"], row["claimed"]) for row in binned],
        by_confidence=[(row["hits"], row["answers"] - row["hits"]) for row in ranked],
        by_gold={names[row["gold"]]: row["answers"] for row in by_gold},
        squared_error=sum(row["squared"] for row in binned),
        from_confidence=sum(row["bare"] for row in binned),
    )


@cached_read
def score_distributions(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, end_rank: float
) -> DistributionScores:
    """Score whole distributions. Undefined unless every labelled answer has one, over unmerged labels."""
    order = sql.column(
        """
        SELECT current_id FROM (
            SELECT unnest(label_ids) AS id, generate_subscripts(label_ids, 1) AS position
            FROM versions WHERE id = $version
        ) JOIN current_labels USING (id) ORDER BY position
        """,
        version=grading.versions[0].id,
    )
    units = Units(sql, grading, bounds)
    units.values["order"] = order
    sums = f"""
        SELECT bool_and(coalesce(list_sum(probabilities), 0) >= 0.98) AS whole, count(*) AS n,
               sum(list_sum(list_transform(probabilities, lambda p: p * p)) - 2 * of_gold + 1) AS brier,
               sum(-ln(greatest(of_gold, 1e-6))) AS loss
        FROM (
            SELECT probabilities, coalesce(probabilities[list_position($order::INTEGER[], gold)], 0) AS of_gold
            {_graded(units, end_rank)}
        )
    """
    ((whole, brier, log_loss),) = sql.rows(
        f"SELECT bool_and(whole), sum(brier) / sum(n), sum(loss) / sum(n) FROM {in_parts(sql, sums, **units.values)}",
        **units.values,
    )
    defined = whole and len(set(order)) == len(order)
    return DistributionScores(full_brier=brier if defined else None, log_loss=log_loss if defined else None)


def _results(version: Version, bounds: FrozenScope, values: Values) -> str:
    return f"results r WHERE version = {version.id:d} AND {inside(bounds, version, values)}"


def _graded(units: Units, end_rank: float) -> str:
    reached = f"rank >= {exact(units.bounds.after)} AND rank < {exact(end_rank)}"
    return f"FROM ({units.labelled}) WHERE gold IS NOT NULL AND {reached}"


@cached_read
def mean_cost(sql: Sql, version: Version) -> float | None:
    cost: float | None = sql.value(
        f"SELECT avg(cost) FROM results WHERE version = {version.id:d} AND outcome <> 'error'"
    )
    return cost


class Case(NamedTuple):
    probability: float
    is_unresolved: bool
    first: bool  # No earlier case has the same text.


def _probability(grading: GradingTarget, label: str) -> str:
    """Return an expression for a label's probability, which is 0 where an answer left the label out."""
    return f"coalesce({probability_at(grading.versions[0], label)}, 0)"


@cached_read
def true_cases(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, end_rank: float, label: str
) -> list[Case]:
    """Return the results before `end_rank` that truly are this label or are unresolved, least probable first."""
    units = Units(sql, grading, bounds)
    rows = sql.rows(
        f"""
        SELECT {_probability(grading, label)}, gold IS NULL,
               text_hash IS NULL OR row_number() OVER (PARTITION BY text_hash ORDER BY r.rank) = 1
        FROM ({units.labelled}) r JOIN (SELECT key, text_hash FROM traces) ON key = trace
        WHERE r.rank >= {exact(bounds.after)} AND r.rank < {exact(end_rank)}
          AND (gold IS NULL OR gold IN (SELECT id FROM current_labels WHERE name = {units.values.bind(label)}))
        ORDER BY 1
        """,
        **units.values,
    )
    return [Case(*row) for row in rows]


@cached_read
def count_flagged(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, label: str, threshold: float
) -> tuple[int, int]:
    """Count the results at or above the threshold, and those that give this label any probability."""
    units = Units(sql, grading, bounds.but(draws=[]))
    query = f"""
        SELECT count(*) FILTER ({_probability(grading, label)} >= {exact(threshold)}),
               count({probability_at(grading.versions[0], label)})
        FROM ({units.all}) r
    """
    flagged, with_probability = sql.rows(query, **units.values)[0]
    return flagged, with_probability


@cached_read
def count_splits(
    sql: Sql, version: Version, model: str | None, bounds: FrozenScope
) -> list[tuple[str, str, int]]:
    """Count the answers split between a chosen label and another. A label may be paired with itself."""
    values = Values()
    return splits_among(sql, version, answers(sql, version, model, bounds, values), values)


def splits_among(sql: Sql, version: Version, results: str, values: Values) -> list[tuple[str, str, int]]:
    splits = f"""
        FROM (
            SELECT choice, top_probability, unnest(probabilities) AS probability,
                   unnest({list(range(1, len(version.labels) + 1))}) AS position
            FROM ({results}) r
            -- The upper end is only a shortcut, with room for sums a little over 1.
            WHERE top_probability BETWEEN {SPLIT_RUNNER_UP} AND {1.05 - SPLIT_RUNNER_UP}
        )
        WHERE probability >= {SPLIT_RUNNER_UP} AND top_probability + probability >= {SPLIT_TOGETHER}
    """
    rows = counts_by(sql, "choice, position", splits, **values)
    names = label_names(sql)
    return [(names[choice], version.labels[position - 1], count) for choice, position, count in rows]


@cached_read
def list_splits(
    sql: Sql, version: Version, model: str | None, bounds: FrozenScope, pair: tuple[str, str], limit: int
) -> list[SplitAnswer]:
    """Return the answers that are most evenly split between two labels."""
    first, second = (probability_at(version, label) for label in pair)
    values = Values()
    splits = f"""
        SELECT trace, {first} AS first, {second} AS second FROM ({answers(sql, version, model, bounds, values)}) r
        WHERE {split_between(version, pair)}
    """
    rows = first_rows(sql, splits, "least(first, second) DESC, trace", limit, 0, values)
    columns = f"key, id AS trace_id, dataset, {PREVIEW} AS preview"
    found = sql.records(f"FROM {keyed_rows(columns, 'traces', 'key', [row[0] for row in rows])}")
    traces = {row.pop("key"): row for row in found}
    return [SplitAnswer(**traces[key], probabilities=(first, second)) for key, first, second in rows]
