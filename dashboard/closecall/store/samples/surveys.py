"""Reads a scope along its order: what it holds, which labels lie where, and which traces come next."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from closecall.model.base import Model, UtcTime
from closecall.model.floors import OnLabelled
from closecall.model.samples import Bounds, Draw, StoredSample, Subject
from closecall.model.values import FLOOR_SLACK
from closecall.store.engine.parts import count_of, counts_by, in_parts, last_key
from closecall.store.engine.spool import Frame
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.samples.order import exact, inside, placed
from closecall.store.samples.stored import list_samples
from closecall.store.samples.units import Units
from closecall.store.selection import check_dataset

# Labels past this many come as counts, which keeps a survey small at any size.
_ONE_BY_ONE = 50_000
_GRADES = """
    choice, step, other_step, needed, open, coalesce(gold, -1) AS gold, gold IS NULL AND NOT open AS hole,
    coalesce(choice <> gold, false) AS wrong, coalesce(other <> gold, false) AS other_wrong,
    coalesce(reviewer, '') AS reviewer, coalesce(epoch(given_at), 0) AS given_at, coalesce(sample, 0) AS sample,
    coalesce(picked, false) AS picked
"""


class Survey(Model):
    # `results` by `choice`, `step`, `other_step` and `needed`.
    cells: Frame
    # By `place`: the labelled units, and the first open ones of each step or side. A row stands for `weight`
    # units, and `first` is false where an earlier one has the same text.
    rows: Frame
    cut: float  # From this place on, rows are counts and have no order.
    horizon: float  # Labels from this place on are left out.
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
    given_at: UtcTime | None  # Of its latest label.


class Reach(NamedTuple):
    through: float
    size: int  # The open units before that place.
    units: int


@cached_read
def freeze(sql: Sql, subject: Subject, bounds: Bounds) -> Bounds:
    """These bounds as they are now, with the order that holds now."""
    for scope in bounds.filters:
        if scope.dataset is not None:
            check_dataset(sql, scope.dataset)
    newest = in_parts(sql, "SELECT version, max(created_at) AS latest FROM results GROUP BY ALL")
    latest = dict(sql.rows(f"SELECT version, max(latest) FROM {newest} GROUP BY ALL"))
    stored_by = {version.id: latest[version.id] for version in subject.versions if version.id in latest}
    draws = [Draw(one.id, one.through) for one in list_samples(sql, subject.questions) if one.shared]
    present = Bounds(last_key=last_key(sql), stored_by=stored_by)
    return bounds.within(present).but(draws=draws)


@cached_read
def survey(sql: Sql, subject: Subject, bounds: Bounds, ahead: int = 1, by_step: bool = True) -> Survey:
    """`ahead` is how many open units to list for each step, or else in all."""
    units = Units(sql, subject, bounds)
    counted = f"place >= {exact(bounds.after)}"
    lane = "step" if by_step and not subject.other else "-1"
    counts = f"""
        SELECT trace_dataset, {"-1" if subject.other else "choice"} AS choice, step, other_step, needed,
               count(*) AS results, count(*) FILTER (NOT open) AS labelled,
               min(place) FILTER (open AND {counted}) AS gap,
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
    if count > _ONE_BY_ONE:
        cut = _place_at(sql, labelled, _ONE_BY_ONE, units) or cut
    waiting = (
        f"SELECT -1 AS trace, {lane} AS step, needed, min(gap) AS place FROM surveyed WHERE gap IS NOT NULL "
        "GROUP BY ALL"
    )
    if ahead > 1 and gap < 1:
        lanes = f"GROUP BY {lane if lane == 'step' else '()'}, needed"
        first = f"unnest(min_by({{'trace': trace, 'place': place}}, place, {ahead:d}), recursive := true)"
        waiting = f"SELECT {first}, {lane} AS step, needed FROM ({units.with_labels}) WHERE open AND {counted} {lanes}"
        waiting = (
            f"SELECT {first}, {lane} AS step, needed FROM {in_parts(sql, waiting, **units.values)} {lanes}"
        )
    given = f"""
        SELECT trace, given.place, choice, step, other, other_step, needed, open, gold, reviewer, given_at, sample,
               picked, text_hash
        FROM ({labelled} AND place < {exact(max(cut, gap))}) given
        JOIN (SELECT key, text_hash FROM traces) ON key = trace
    """
    # Past the cut there may be too many to keep.
    given = in_parts(sql, given, **units.values) if gap <= cut else f"({given})"
    rows = sql.table(
        f"""
        WITH texts AS (
            SELECT *, text_hash IS NULL OR place = min(place) OVER (PARTITION BY text_hash) AS first FROM {given}
        )
        SELECT if(place < {exact(cut)}, trace, -1) AS trace, least(place, {exact(cut)}) AS place, {_GRADES},
               coalesce(first, true) AS first, count(*) AS weight
        FROM (FROM texts UNION ALL BY NAME SELECT *, true AS open, -1 AS choice, -1 AS other_step FROM ({waiting}))
        GROUP BY ALL ORDER BY place, open
        """,
        **units.values,
    )
    cells = sql.table(
        "SELECT choice, step, other_step, needed, sum(results)::BIGINT AS results FROM surveyed "
        "GROUP BY ALL ORDER BY ALL"
    )
    sizes = dict(sql.rows("SELECT trace_dataset, sum(results) FROM surveyed GROUP BY ALL ORDER BY ALL"))
    return Survey(
        sizes=sizes, cells=cells, rows=rows, cut=cut, horizon=max(cut, gap), names=units.names, **whole
    )


def _place_at(sql: Sql, source: str, rank: int, units: Units) -> float | None:
    firsts = in_parts(sql, f"SELECT place {source} ORDER BY place LIMIT {rank + 1:d}", **units.values)
    place: float | None = sql.value(f"FROM {firsts} ORDER BY place LIMIT 1 OFFSET {rank:d}", **units.values)
    return place


@cached_read
def labelled_batches(sql: Sql, subject: Subject, bounds: Bounds) -> list[Batch]:
    units = Units(sql, subject, bounds)
    counts = f"""
        SELECT trace_dataset, trace_added, count(*) AS units, count(*) FILTER (needed) AS needed,
               count(*) FILTER (needed AND NOT open) AS labelled, count(*) FILTER (needed AND picked) AS picked,
               max(given_at) FILTER (needed) AS given_at
        FROM ({units.with_labels}) GROUP BY ALL
    """
    rows = sql.rows(
        f"""
        SELECT trace_dataset, if(is_begun, trace_added, NULL), sum(units), sum(needed), sum(labelled),
               sum(picked), max(given_at)
        FROM (
            SELECT *, max(labelled) OVER (PARTITION BY trace_dataset, trace_added) > 0 AS is_begun
            FROM {in_parts(sql, counts, **units.values)}
        ) GROUP BY ALL ORDER BY ALL
        """,
        **units.values,
    )
    return [Batch(**dict(zip(Batch.model_fields, row, strict=True))) for row in rows]


@cached_read
def reach(sql: Sql, subject: Subject, bounds: Bounds, size: int) -> Reach:
    """The start that holds this many open units, or all that there are."""
    units = Units(sql, subject, bounds)
    counted = f"FROM ({units.with_labels}) WHERE needed AND place >= {exact(bounds.after)}"
    beyond = _place_at(sql, f"{counted} AND open", size, units)
    through = 1.0 if beyond is None else beyond
    counts = dict(counts_by(sql, "open", f"{counted} AND place < {exact(through)}", **units.values))
    return Reach(through, counts.get(True, 0), sum(counts.values()))


@cached_read
def count_units(
    sql: Sql,
    subject: Subject,
    bounds: Bounds,
    timed_before: UtcTime | None = None,
    before: UtcTime | None = None,
    stored_by: UtcTime | None = None,
) -> int:
    """With any of the three limits, only those that are within one of them."""
    units = Units(sql, subject, bounds)
    limits: dict[str, datetime | None] = {
        "trace_is_timed AND trace_time <": timed_before,
        "trace_time <": before,
        "created_at <=": stored_by,
    }
    tests = " OR ".join(f"({test} {units.values.bind(limit)})" for test, limit in limits.items() if limit)
    return count_of(sql, f"FROM ({units.all}) WHERE {tests or 'true'}", **units.values)


@cached_read
def on_labelled(sql: Sql, subject: Subject, bounds: Bounds) -> tuple[OnLabelled, int]:
    """With how many traces have different gold labels under a pair's two questions."""
    units = Units(sql, subject, bounds.but(draws=[]))
    graded = f"FROM ({units.all}) JOIN ({units.gold}) USING (trace)"
    counts = Counter(dict(counts_by(sql, "choice = gold AS is_right", graded, **units.values)))
    return OnLabelled(labelled=counts[True] + counts[False], right=counts[True]), counts[None]


@cached_read
def period_labels(sql: Sql, subject: Subject, samples: list[StoredSample], floor: float) -> Frame:
    """The labels within these sized samples, in time order: `sample`, `trace`, `time`, `kept`, `wrong`, `hole`."""
    units = Units(sql, subject, Bounds())
    parts = [
        f"""
        SELECT {sample.id:d} AS sample, trace, trace_time AS time,
               coalesce(sureness >= {exact(floor)} - {FLOOR_SLACK}, false) AS kept,
               coalesce(choice <> gold, false) AS wrong, gold IS NULL AS hole
        FROM ({placed("SELECT * EXCLUDE (place) FROM given", sample.bounds)}) r
        WHERE {inside(sample.bounds, subject.version, units.values)}
          AND place >= {exact(sample.bounds.after)} AND place < {exact(sample.through)}
        """
        for sample in samples
    ]
    query = f"WITH given AS MATERIALIZED ({units.labelled}) FROM ({' UNION ALL '.join(parts)})"
    return sql.table(f"FROM {in_parts(sql, query, **units.values)} ORDER BY time, trace", **units.values)


@cached_read
def last_key_at(sql: Sql, moment: UtcTime) -> int:
    key: int = sql.value("SELECT coalesce(max(key), 0) FROM traces WHERE added_at <= $moment", moment=moment)
    return key
