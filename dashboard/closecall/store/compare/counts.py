"""What a comparison shows without labels, counted in SQL. No count grows with the number of traces."""

from closecall.model.classifiers import Version
from closecall.model.compare import Answers, Cell, PairCounts, Repeats, Usage
from closecall.model.samples import FrozenScope
from closecall.store.compare.pairs import IS_ANSWER, Pairing, SideName
from closecall.store.engine.parts import STORED_BY, count_of, counts_by, in_parts
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.floors.counts import splits_among
from closecall.store.samples.order import Values, has_trials, inside


@cached_read
def count_pairs(
    sql: Sql, a: Version, b: Version, bounds: FrozenScope, mapping: dict[str, str] | None
) -> PairCounts:
    pairing = Pairing(sql, a, b, bounds, mapping)
    rows = counts_by(sql, "a_label, b_label", f"FROM ({pairing.pairs})", **pairing.values)
    cells = [Cell(pairing.names[first], pairing.names[second], traces) for first, second, traces in rows]
    trained_on = 0
    if a.is_trained or b.is_trained:
        both = count_of(sql, f"FROM ({pairing.both})", **pairing.values)
        trained_on = both - sum(cell.traces for cell in cells)
    return PairCounts(
        a=_answers(sql, pairing, "a"),
        b=_answers(sql, pairing, "b"),
        mapping=pairing.mapping,
        trained_on=trained_on,
        cells=cells,
    )


@cached_read
def count_lone_errors(sql: Sql, a: Version, b: Version, bounds: FrozenScope) -> tuple[int, int]:
    """Count, for each side, the traces on which it failed and the other side answered."""
    pairing = Pairing(sql, a, b, bounds)

    def failed(side: SideName, other: SideName) -> int:
        errors = f"{pairing.results(side)} AND outcome = 'error'"
        alone = f"""
            FROM (SELECT DISTINCT trace {errors})
            ANTI JOIN ({pairing.trials(side)}) USING (trace) SEMI JOIN ({pairing.trials(other)}) USING (trace)
        """
        return count_of(sql, errors, **pairing.values) and count_of(sql, alone, **pairing.values)

    return failed("a", "b"), failed("b", "a")


def _answers(sql: Sql, pairing: Pairing, side: SideName) -> Answers:
    results = pairing.results(side)
    traces = f"SELECT {IS_ANSWER} AS answered, outcome = 'error' AS failed {results}"
    if pairing.has_trials(side):
        traces = f"""
            SELECT bool_or({IS_ANSWER}) AS answered, bool_and(outcome = 'error') AS failed {results} GROUP BY trace
        """
    fate = "CASE WHEN answered THEN 'answered' WHEN failed THEN 'errors' ELSE 'scores_only' END AS fate"
    counts = dict.fromkeys(("answered", "errors", "scores_only"), 0)
    counts |= dict(counts_by(sql, fate, f"FROM ({traces})", **pairing.values))
    sums = f"""
        SELECT model, fsum(cost) AS cost, count(cost) AS costed,
               fsum(duration_ms) AS duration, count(duration_ms) AS timed
        {results} AND {IS_ANSWER} GROUP BY model
    """
    (usage,) = sql.records(
        f"""
        SELECT coalesce(list_sort(list(DISTINCT model) FILTER (model IS NOT NULL)), []) AS models,
               sum(cost) / sum(costed) AS mean_cost, sum(duration) / sum(timed) AS mean_duration_ms
        FROM {in_parts(sql, sums, **pairing.values)}
        """,
        **pairing.values,
    )
    return Answers(**counts | usage, repeats=_repeats(sql, pairing, side))


def _repeats(sql: Sql, pairing: Pairing, side: SideName) -> Repeats | None:
    if not pairing.has_trials(side):
        return None
    repeats = f"""
        FROM ({pairing.trials(side)}) later JOIN ({pairing.answers(side)}) earliest USING (trace)
        WHERE later.trial != earliest.trial
    """
    counts = dict(counts_by(sql, "later.label != earliest.label AS changed", repeats, **pairing.values))
    return Repeats(trials=sum(counts.values()), changed=counts.get(True, 0)) if counts else None


@cached_read
def count_paired_splits(
    sql: Sql, version: Version, other: Version, bounds: FrozenScope
) -> list[tuple[str, str, int]]:
    """As `count_splits`, on the traces that both answered."""
    pairing = Pairing(sql, version, other, bounds)
    paired = f"{pairing.results('a')} AND (trace, trial) IN (SELECT (trace, a_trial) FROM ({pairing.pairs}))"
    return splits_among(sql, version, f"{paired} AND choice IS NOT NULL", pairing.values)


@cached_read
def count_picked(sql: Sql, version: Version, bounds: FrozenScope) -> int:
    """Count a version's answers that were asked for because of another answer."""
    values = Values()
    picked = (
        f"FROM results r WHERE version = {version.id:d} AND is_picked AND {inside(bounds, version, values)}"
    )
    return count_of(sql, picked, **values)


@cached_read
def count_asked(sql: Sql, versions: list[int], bounds: FrozenScope) -> int:
    """Count the traces that all of these versions were asked about, leaving out picked answers."""
    (first, *others), values = versions, Values()
    asked = inside(bounds.within(FrozenScope(asked_of=others)), None, values)
    if first in bounds.stored_by:
        asked += f" AND created_at <= {values.bind(bounds.stored_by[first], STORED_BY)}"
    once = "DISTINCT" if has_trials(sql, first) else ""
    traces = f"SELECT {once} trace FROM results r WHERE version = {first:d} AND NOT is_picked AND {asked}"
    return count_of(sql, f"FROM ({traces})", **values)


@cached_read
def usage_of(sql: Sql, version: Version, bounds: FrozenScope) -> Usage:
    """Return the cost and latency of a version's answers."""
    values = Values()
    (usage,) = sql.records(
        f"""
        SELECT avg(cost) AS mean_cost, median(duration_ms) AS median_ms, quantile_cont(duration_ms, 0.95) AS p95_ms
        FROM results r
        WHERE version = {version.id:d} AND {IS_ANSWER} AND NOT is_picked AND {inside(bounds, version, values)}
        """,
        **values,
    )
    return Usage(**usage)
