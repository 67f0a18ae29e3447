"""Imported labels that the user vouches for as a random draw, and the traces that they were drawn from."""

import re
from collections import defaultdict

import numpy as np

from closecall.model.errors import InputError
from closecall.model.samples import COMPLETE_SHARE, Draw, FrozenScope, Plan
from closecall.stats.intervals import chance_of_such_a_gap
from closecall.store.classifiers.catalog import list_versions
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, cached_read, writes
from closecall.store.loading.journal import take_out
from closecall.store.samples.stored import add_sample, list_samples
from closecall.store.selection import floor_percent_of, sureness_column

_UNLIKE = 0.001
# An export's word for a draw. The sums of places tell the same traces in any database.
_MARK = re.compile(r"(\d{1,12}) of (\d{1,12}) \(([0-9a-f]{1,20}) in ([0-9a-f]{1,20})\)")
_UNVOUCHED = """
    SELECT trace FROM standing_imports WHERE question = $question AND NOT picked
    AND trace NOT IN (SELECT trace FROM draw_traces JOIN samples ON id = sample WHERE drawn
        AND question IN ($question, ''))
"""


def find_pool(sql: Sql, members: str, mentioned: str | None = None, **values: object) -> tuple[int, int]:
    """Makes the table `new_draw`, and counts the drawn and the pool. Both arguments are queries for `trace`.

    The pool is the first of these to hold more than the draw: the file's traces, those stored along with the
    drawn ones, and their datasets.
    """
    sql.run(f"CREATE OR REPLACE TEMP TABLE drawn_traces AS SELECT DISTINCT trace FROM ({members})", **values)
    of_drawn = "FROM traces WHERE key IN (FROM drawn_traces)"
    datasets = f"SELECT key FROM traces WHERE dataset IN (SELECT dataset {of_drawn})"
    along = f"{datasets} AND added_at BETWEEN (SELECT min(added_at) {of_drawn}) AND (SELECT max(added_at) {of_drawn})"
    drawn = pool = 0
    for query in filter(None, (mentioned, along, datasets)):
        drawn, pool = _make_draw(sql, query)
        if drawn < COMPLETE_SHARE * pool or (query == along and drawn < pool):
            break
    return drawn, pool


def _make_draw(sql: Sql, pool: str) -> tuple[int, int]:
    sql.run(
        f"""
        CREATE OR REPLACE TEMP TABLE new_draw AS
        SELECT trace, trace IN (FROM drawn_traces) AS drawn FROM ({pool}) pool(trace)
        """
    )
    drawn, size = sql.rows("SELECT count(*) FILTER (drawn), count(*) FROM new_draw")[0]
    return drawn, size


def labelled_in_pool(sql: Sql, question: str) -> int:
    count: int = sql.value(
        "SELECT count(*) FROM new_draw WHERE trace IN (SELECT trace FROM blind_labels WHERE question = $question)",
        question=question,
    )
    return count


def add_draw(sql: Sql, question: str) -> None:
    """Stores `new_draw`, unless it is all of its pool or was stored before."""
    drawn, pool = sql.rows("SELECT count(*) FILTER (drawn), count(*) FROM new_draw")[0]
    if drawn == pool or is_drawn(sql, question):
        return
    _check_confidences(sql, question)
    earlier = [one for one in list_samples(sql, [question]) if one.shared]
    plan = Plan(kind="draw", question=question, bounds=FrozenScope(), population=0)
    sample = add_sample(sql, plan, []).id
    draws = [Draw(one.id, one.end_rank) for one in earlier] + [Draw(sample, drawn / pool)]
    # Labels in the same pool may have been tested before.
    again = sql.value(
        "SELECT count(*) FROM draw_traces SEMI JOIN new_draw USING (trace) "
        f"WHERE {key_list('sample', [one.id for one in earlier])}"
    )
    fixed = {"size": drawn, "reach": drawn, "end_rank": drawn / pool, "test": "added" if again else "exact"}
    plan = plan.model_copy(update=fixed | {"bounds": FrozenScope(pool=sample, draws=draws), "shared": True})
    sql.run(
        "UPDATE samples SET plan = $plan WHERE id = $id",
        plan=plan.model_dump_json(exclude_defaults=True),
        id=sample,
    )
    sql.run(
        "INSERT INTO draw_traces SELECT $sample, trace, drawn FROM new_draw ORDER BY trace", sample=sample
    )


def is_drawn(sql: Sql, question: str) -> bool:
    """Whether all of `drawn_traces` are in a draw already."""
    return sql.value("SELECT count(*) FROM drawn_traces") in _overlaps(sql, question).values()


def _overlaps(sql: Sql, question: str) -> dict[int, int]:
    """For each vouched draw, how many of its traces are in `drawn_traces`."""
    draws = [sample.id for sample in list_samples(sql, [question]) if sample.bounds.pool == sample.id]
    return dict(
        sql.rows(
            "SELECT sample, count(*) FROM draw_traces SEMI JOIN drawn_traces USING (trace) "
            f"WHERE drawn AND {key_list('sample', draws)} GROUP BY ALL"
        )
    )


def _check_confidences(sql: Sql, question: str) -> None:
    for version in list_versions(sql):
        if version.results and question in ("", version.question) and not version.is_trained:
            counts = np.zeros((2, 102), np.int64)
            for drawn, floor_percent, count in sql.rows(
                f"""
                SELECT drawn::INTEGER, step + 1, count(*) FROM (
                    SELECT trace,
                           coalesce({floor_percent_of(f"arg_min({sureness_column(version)}, trial)")}, -1) AS step
                    FROM results r WHERE version = {version.id:d} GROUP BY trace
                ) JOIN new_draw USING (trace) GROUP BY ALL
                """
            ):
                counts[drawn, min(floor_percent, 101)] += count
            if chance_of_such_a_gap(counts[1], counts[0]) < _UNLIKE:
                raise InputError(
                    "These labels do not look like a random draw: "
                    f"the confidences of {version.ref} on their traces are "
                    "unlike those on the rest. Nothing was stored. Import them as they are, and label a sample; it "
                    "reuses them where it can."
                )


def take_back_draws(sql: Sql, question: str, members: str, /, **values: object) -> None:
    """Removes the vouched draws that these labels were most of."""
    sql.run(f"CREATE OR REPLACE TEMP TABLE drawn_traces AS SELECT DISTINCT trace FROM ({members})", **values)
    sizes = {one.id: one.size or 0 for one in list_samples(sql, [question]) if one.kind == "draw"}
    for sample, shared in _overlaps(sql, question).items():
        if 2 * shared > sizes.get(sample, 2 * shared):
            remove_draw(sql, sample)


@writes
def remove_draw(sql: Sql, sample: int) -> None:
    take_out(sql, "draw_traces", f"sample = {sample:d}")
    take_out(sql, "samples", f"id = {sample:d}")


@cached_read
def count_unvouched(sql: Sql, question: str) -> int:
    count: int = sql.value(f"SELECT count(*) FROM ({_UNVOUCHED})", question=question)
    return count


@writes
def vouch_for_imported(sql: Sql, question: str) -> None:
    """The question's imported labels that are in no draw yet become one."""
    find_pool(sql, _UNVOUCHED, question=question)
    add_draw(sql, question)


def draw_marks(sql: Sql, keys: list[int]) -> dict[tuple[int, str], str]:
    """Return, by trace and question, the mark of the draw that each of these traces was drawn in."""
    members = defaultdict(list)
    for sample, trace in sql.rows(
        f"SELECT sample, trace FROM draw_traces WHERE drawn AND {key_list('trace', keys)}"
    ):
        members[sample].append(trace)
    marks: dict[tuple[int, str], str] = {}
    for sample in list_samples(sql) if members else []:
        if sample.id in members and sample.other is None:
            ((drawn, pool, own, whole),) = sql.rows(
                """
                SELECT count(*) FILTER (drawn), count(*), sum(place) FILTER (drawn), sum(place)
                FROM draw_traces JOIN traces ON key = trace WHERE sample = $id
                """,
                id=sample.id,
            )
            mark = f"{drawn} of {pool} ({own:x} in {whole:x})"
            marks |= {(trace, sample.question): mark for trace in members[sample.id]}
    return marks


def restore_draw(sql: Sql, question: str, mark: str, members: str, /, **values: object) -> bool:
    """Restore a draw that an export marked. Return False unless all its traces and its pool are stored."""
    found = _MARK.fullmatch(mark.strip())
    sql.run(f"CREATE OR REPLACE TEMP TABLE drawn_traces AS SELECT DISTINCT trace FROM ({members})", **values)
    of_drawn = "FROM traces WHERE key IN (FROM drawn_traces)"
    if not found or sql.rows(f"SELECT count(*), sum(place) {of_drawn}") != [
        (int(found[1]), int(found[3], 16))
    ]:
        return False
    if is_drawn(sql, question):
        return True
    datasets = f"FROM traces WHERE dataset IN (SELECT dataset {of_drawn})"
    ends = sql.rows(
        f"""
        SELECT min(key) OVER run, key {datasets}
        WINDOW run AS (ORDER BY key ROWS {max(int(found[2]) - 1, 0)} PRECEDING)
        QUALIFY sum(place) OVER run = {int(found[4], 16)} AND min(key) OVER run <= (SELECT min(trace) FROM drawn_traces)
        """
    )
    for first, last in ends[:1]:
        _make_draw(sql, f"SELECT key {datasets} AND key BETWEEN {first:d} AND {last:d}")
        add_draw(sql, question)
    return bool(ends)
