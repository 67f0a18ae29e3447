"""Reads a scope along its order: what it holds, which labels lie where, and which traces come next."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from closecall.model.base import Model, UtcTime
from closecall.model.classifiers import Version
from closecall.model.floors import OnLabelled
from closecall.model.samples import Draw, FrozenScope, GradingTarget, StoredSample
from closecall.model.values import FLOOR_SLACK
from closecall.store.engine.parts import count_of, counts_by, in_parts, last_key, version_totals
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import Values, exact, inside, with_ranks
from closecall.store.samples.stored import list_samples
from closecall.store.samples.units import Units
from closecall.store.selection import check_dataset

# Labels past this many come as counts, which keeps a survey small at any size.
_ONE_BY_ONE = 50_000
_GRADES = """
    choice, floor_percent, other_floor_percent, needed, unlabelled, coalesce(gold, -1) AS gold,
    gold IS NULL AND NOT unlabelled AS unresolved,
    coalesce(choice <> gold, false) AS wrong, coalesce(other <> gold, false) AS other_wrong,
    coalesce(reviewer, '') AS reviewer, coalesce(epoch(given_at), 0) AS given_at, coalesce(sample, 0) AS sample,
    coalesce(picked, false) AS picked
"""


class Survey(Model):
    # `results` by `choice`, `floor_percent`, `other_floor_percent` and `needed`.
    cells: Frame
    # By `rank`: the labelled units, and the first unlabelled ones at each floor or on each side.
    # A row stands for `weight` units, and `first` is false where an earlier one has the same text.
    rows: Frame
    cut: float  # From this rank on, rows are counts and have no order.
    horizon: float  # Labels from this rank on are left out.
    names: dict[int, str | None]
    sizes: dict[str, int]  # By dataset, in order of name.
    since: UtcTime | None
    until: UtcTime | None
    timed: bool  # Every trace came with its own time.

    @property
    def datasets(self) -> list[str]:
        return list(self.sizes)


class Batch(Model):
    """The units of one dataset that were stored together. `added` is None for all that have no label."""

    dataset: str
    added: UtcTime | None
    units: int
    needed: int
    labelled: int  # Of those needed, as is `picked`.
    picked: int
    sampled: int  # The labels that a sample asked for.
    given_at: UtcTime | None  # Of its latest label.


class Reach(NamedTuple):
    end_rank: float
    size: int  # The unlabelled units before that rank.
    units: int


@cached_read
def freeze(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> FrozenScope:
    """Freeze a scope at the results that are stored now, with the order that holds now."""
    for scope in bounds.filters:
        if scope.dataset is not None:
            check_dataset(sql, scope.dataset)
    totals, ids = version_totals(sql), [*(version.id for version in grading.versions), *bounds.asked_of]
    stored_by = {version: totals[version].newest for version in ids if version in totals}
    draws = [Draw(one.id, one.end_rank) for one in list_samples(sql, grading.questions) if one.shared]
    present = FrozenScope(last_key=last_key(sql), stored_by=stored_by)
    return bounds.within(present).but(draws=draws)


@cached_read
def survey(
    sql: Sql, grading: GradingTarget, bounds: FrozenScope, ahead: int = 1, by_floor_percent: bool = True
) -> Survey:
    """Read a scope's counts and labels. `ahead` unlabelled units are listed for each floor, or else in all."""
    units = Units(sql, grading, bounds)
    counted = f"rank >= {exact(bounds.after)}"
    lane = "floor_percent" if by_floor_percent and not grading.other else "-1"
    counts = f"""
        SELECT trace_dataset, {"-1" if grading.other else "choice"} AS choice,
               floor_percent, other_floor_percent, needed,
               count(*) AS results, count(*) FILTER (NOT unlabelled) AS labelled,
               min(rank) FILTER (unlabelled AND {counted}) AS gap,
               min(trace_time) AS since, max(trace_time) AS until, bool_and(trace_is_timed) AS timed
        FROM ({units.with_labels}) GROUP BY ALL
    """
    sql.run(
        f"CREATE OR REPLACE TEMP TABLE surveyed AS FROM {in_parts(sql, counts, **units.values)}",
        **units.values,
    )
    (whole,) = sql.records(
        """
        SELECT min(since) AS since, max(until) AS until, coalesce(bool_and(timed), false) AS timed,
               coalesce(sum(labelled), 0) AS labelled, coalesce(min(gap), 1) AS gap
        FROM surveyed
        """
    )
    count, gap, cut = whole.pop("labelled"), whole.pop("gap"), 1.0
    labelled = f"FROM ({units.labelled}) WHERE {counted if count else 'false'}"
    first_labelled = f"{labelled} ORDER BY rank LIMIT {_ONE_BY_ONE + 1}" if count > _ONE_BY_ONE else labelled
    given = in_parts(sql, _with_texts(first_labelled), **units.values)
    if count > _ONE_BY_ONE:
        last = f"SELECT rank FROM {given} ORDER BY rank LIMIT 1 OFFSET {_ONE_BY_ONE}"
        cut = sql.value(last, **units.values) or cut
    if gap > cut:  # The prefix goes past the cut, and may be too long to cache.
        given = f"({_with_texts(f'{labelled} AND rank < {exact(gap)}')})"
    waiting = (
        f"SELECT -1 AS trace, {lane} AS floor_percent, needed, min(gap) AS rank FROM surveyed WHERE gap IS NOT NULL "
        "GROUP BY ALL"
    )
    if ahead > 1 and gap < 1:
        lanes = f"GROUP BY {lane if lane == 'floor_percent' else '()'}, needed"
        first = f"unnest(min_by({{'trace': trace, 'rank': rank}}, rank, {ahead:d}), recursive := true)"
        waiting = f"SELECT {first}, {lane} AS floor_percent, needed FROM ({units.with_labels})"
        waiting += f" WHERE unlabelled AND {counted} {lanes}"
        parts = in_parts(sql, waiting, **units.values)
        waiting = f"SELECT {first}, {lane} AS floor_percent, needed FROM {parts} {lanes}"
    rows = sql.table(
        f"""
        WITH texts AS (
            SELECT *, text_hash IS NULL OR rank = min(rank) OVER (PARTITION BY text_hash) AS first
            FROM {given} WHERE rank < {exact(max(cut, gap))}
        )
        SELECT if(rank < {exact(cut)}, trace, -1) AS trace, least(rank, {exact(cut)}) AS rank, {_GRADES},
               coalesce(first, true) AS first, count(*) AS weight
        FROM (
            FROM texts UNION ALL BY NAME
            SELECT *, true AS unlabelled, -1 AS choice, -1 AS other_floor_percent FROM ({waiting})
        )
        GROUP BY ALL ORDER BY rank, unlabelled
        """,
        **units.values,
    )
    cells = sql.table(
        "SELECT choice, floor_percent, other_floor_percent, needed, sum(results)::BIGINT AS results FROM surveyed "
        "GROUP BY ALL ORDER BY ALL"
    )
    sizes = dict(sql.rows("SELECT trace_dataset, sum(results) FROM surveyed GROUP BY ALL ORDER BY ALL"))
    return Survey(
        sizes=sizes, cells=cells, rows=rows, cut=cut, horizon=max(cut, gap), names=units.names, **whole
    )


def _with_texts(labelled: str) -> str:
    return f"""
        SELECT trace, given.rank, choice, floor_percent, other, other_floor_percent, needed, unlabelled, gold,
               reviewer, given_at, sample, picked, text_hash
        FROM ({labelled}) given JOIN (SELECT key, text_hash FROM traces) ON key = trace
    """


@cached_read
def labelled_batches(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> list[Batch]:
    units = Units(sql, grading, bounds)
    # Two passes take half the time of one that joins every unit to its label, and new labels leave the first cached.
    sizes = f"""
        SELECT trace_dataset, trace_added, count(*) AS units, count_if(needed)::BIGINT AS needed FROM ({units.all})
    """
    labels = f"""
        SELECT trace_dataset, trace_added, count(*) AS labelled, count(*) FILTER (picked) AS picked,
               count(sample) AS sampled, max(given_at) AS given_at
        FROM ({units.labelled}) WHERE needed
    """
    counts = (in_parts(sql, f"{query} GROUP BY ALL", **units.values) for query in (sizes, labels))
    rows = sql.rows(
        f"""
        SELECT trace_dataset, if(is_begun, trace_added, NULL), sum(units), sum(needed),
               coalesce(sum(labelled), 0), coalesce(sum(picked), 0), coalesce(sum(sampled), 0), max(given_at)
        FROM (
            SELECT *, max(labelled) OVER (PARTITION BY trace_dataset, trace_added) > 0 AS is_begun
            FROM (FROM {" UNION ALL BY NAME FROM ".join(counts)})
        ) GROUP BY ALL ORDER BY ALL
        """,
        **units.values,
    )
    return [Batch(**dict(zip(Batch.model_fields, row, strict=True))) for row in rows]


@cached_read
def reach(sql: Sql, grading: GradingTarget, bounds: FrozenScope, size: int) -> Reach:
    """Return the prefix that holds this many unlabelled units, or all that there are."""
    units = Units(sql, grading, bounds)
    counted = f"FROM ({units.with_labels}) WHERE needed AND rank >= {exact(bounds.after)}"
    firsts = in_parts(
        sql, f"SELECT rank {counted} AND unlabelled ORDER BY rank LIMIT {size + 1:d}", **units.values
    )
    beyond = sql.value(f"FROM {firsts} ORDER BY rank LIMIT 1 OFFSET {size:d}", **units.values)
    end_rank = 1.0 if beyond is None else beyond
    counts = dict(counts_by(sql, "unlabelled", f"{counted} AND rank < {exact(end_rank)}", **units.values))
    return Reach(end_rank, counts.get(True, 0), sum(counts.values()))


@cached_read
def count_unlabelled(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> int:
    """Count the units that a new sample could ask for."""
    units = Units(sql, grading, bounds)
    waiting = f"FROM ({units.with_labels}) WHERE needed AND unlabelled AND rank >= {exact(bounds.after)}"
    return count_of(sql, waiting, **units.values)


@cached_read
def count_units(
    sql: Sql,
    grading: GradingTarget,
    bounds: FrozenScope,
    timed_before: UtcTime | None = None,
    before: UtcTime | None = None,
    stored_by: UtcTime | None = None,
) -> int:
    """Count a scope's units. With any of the three limits, only those that are within one of them."""
    units = Units(sql, grading, bounds)
    limits: dict[str, datetime | None] = {
        "trace_is_timed AND trace_time <": timed_before,
        "trace_time <": before,
        "created_at <=": stored_by,
    }
    tests = " OR ".join(f"({test} {units.values.bind(limit)})" for test, limit in limits.items() if limit)
    return count_of(sql, f"FROM ({units.all}) WHERE {tests or 'true'}", **units.values)


@cached_read
def on_labelled(sql: Sql, grading: GradingTarget, bounds: FrozenScope) -> tuple[OnLabelled, int]:
    """Count every gold label and the right answers, and the traces whose two questions' labels differ."""
    units = Units(sql, grading, bounds.but(draws=[]))
    graded = f"FROM ({units.all}) JOIN ({units.gold}) USING (trace)"
    counts = Counter(dict(counts_by(sql, "choice = gold AS is_right", graded, **units.values)))
    return OnLabelled(labelled=counts[True] + counts[False], right=counts[True]), counts[None]


@cached_read
def period_labels(sql: Sql, grading: GradingTarget, samples: list[StoredSample], floor: float) -> Frame:
    """Return the labels within these sized samples in time order, with the columns of `PeriodLabels`."""
    units = Units(sql, grading, FrozenScope())
    parts = [
        f"""
        SELECT {sample.id:d} AS sample, trace, trace_time AS time, choice,
               coalesce(sureness >= {exact(floor)} - {FLOOR_SLACK}, false) AS kept,
               coalesce(choice <> gold, false) AS wrong, gold IS NULL AS unresolved
        FROM ({with_ranks("SELECT * EXCLUDE (rank) FROM given", sample.bounds)}) r
        WHERE {inside(sample.bounds, grading.version, units.values)}
          AND rank >= {exact(sample.bounds.after)} AND rank < {exact(sample.end_rank)}
        """
        for sample in samples
    ]
    query = f"WITH given AS MATERIALIZED ({units.labelled}) FROM ({' UNION ALL '.join(parts)})"
    return sql.table(f"FROM {in_parts(sql, query, **units.values)} ORDER BY time, trace", **units.values)


@cached_read
def labels_by_sample(sql: Sql) -> dict[int, tuple[int, int]]:
    """Count each sample's labelled or skipped traces: all of them, and the most that came in one sheet."""
    rows = sql.rows(
        """
        SELECT sample, sum(traces), max(traces) FROM (
            SELECT sample, first, count(*) AS traces
            FROM (SELECT sample, trace, min(created_at) AS first FROM kept_reviews WHERE sample > 0 GROUP BY ALL)
            GROUP BY ALL
        ) GROUP BY ALL
        """
    )
    return {sample: (given, together) for sample, given, together in rows}


@cached_read
def last_labels(sql: Sql, grading: GradingTarget, sample: StoredSample) -> list[tuple[int, float]]:
    """Return how far a sample's own labels went, as `FrozenScope.gaps`. A goal goes furthest at its highest floors."""
    units = Units(sql, grading, sample.bounds)
    own = f"""
        SELECT {"floor_percent" if sample.kind == "floor" else "-1"} AS low, max(rank) AS last
        FROM ({units.labelled}) WHERE sample = {sample.id:d} AND rank < {exact(sample.end_rank)} GROUP BY ALL
    """
    return sql.rows(
        f"""
        FROM (SELECT low, max(last) AS last FROM {in_parts(sql, own, **units.values)} GROUP BY ALL)
        QUALIFY last = max(last) OVER (ORDER BY low) ORDER BY low
        """,
        **units.values,
    )


@cached_read
def count_unlabelled_texts(sql: Sql, grading: GradingTarget, bounds: FrozenScope, floor_percent: int) -> int:
    """Count the different texts at or above a floor that have no label yet, under any id."""
    units = Units(sql, grading, bounds.but(draws=[]))
    count: int = sql.value(
        f"""
        SELECT count(*) FROM (
            SELECT 1 FROM ({units.with_labels}) JOIN (SELECT key, text_hash FROM traces) ON key = trace
            WHERE floor_percent >= {floor_percent:d} GROUP BY coalesce(text_hash, -key) HAVING bool_and(unlabelled)
        )
        """,
        **units.values,
    )
    return count


@cached_read
def unmatched_gold(sql: Sql, grading: GradingTarget) -> dict[str, str]:
    """Map each gold label to its commonest answer, provided that none of them is a label of the version."""
    units = Units(sql, grading, FrozenScope())
    graded = f"FROM ({units.all}) JOIN ({units.gold}) USING (trace)"
    pairs = sorted(counts_by(sql, "gold, choice", graded, **units.values), key=lambda row: (row[2], row))
    matches = {str(units.names[gold]): str(units.names[choice]) for gold, choice, _ in pairs}
    return dict(sorted(matches.items())) if matches.keys().isdisjoint(grading.versions[0].labels) else {}


@cached_read
def count_changed(sql: Sql, version: Version, bounds: FrozenScope) -> int:
    """Count the traces whose text changed after this version answered them, and that have had no label since."""
    values = Values(question=version.question)
    changed = f"""
        FROM replaced_results r WHERE version = {version.id:d} AND {inside(bounds.but(stored_by={}), version, values)}
        AND (replaced_by = 0 OR trace IN (SELECT trace FROM replaced_traces WHERE other_text))
    """
    if not sql.rows(f"SELECT 1 {changed} LIMIT 1", **values):
        return 0
    unlabelled = "trace NOT IN (SELECT trace FROM gold WHERE question = $question)"
    count: int = sql.value(f"SELECT count(DISTINCT trace) {changed} AND {unlabelled}", **values)
    return count
