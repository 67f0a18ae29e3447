"""Everything that a comparison needs, counted in SQL. No count grows with the number of traces."""

from typing import get_args

from closecall.model.catalog import Version
from closecall.model.definitions import NO_MATCH
from closecall.model.pairs import Answers, AtFloor, Cell, Graded, LabelSource, PairCounts, Repeats
from closecall.store.compare.pairs import IS_ANSWER, SKIPPED, Pairing, SideName
from closecall.store.data.traces import key_list
from closecall.store.engine.sql import Sql, reads

_SOURCES: tuple[LabelSource, ...] = get_args(LabelSource)
_NONE, _REPRESENTATIVE, _SAMPLE, _TARGETED, _CONFLICT = range(len(_SOURCES))

# A gold label is ranked by its source and then its code, as one number, so that one pass finds the best.
_RANK = 2**24


@reads
def count_pairs(
    sql: Sql, a: Version, b: Version, dataset: str | None, mapping: dict[str, str] | None, samples: list[int]
) -> PairCounts:
    """`samples` are the ids of the samples of disagreements whose blind labels count."""
    pairing = Pairing(sql, a, b, dataset, mapping)
    names = pairing.names
    cells, graded = [], []
    floors: dict[str, list[AtFloor]] = {"a": [], "b": []}
    for part, first, second, source, agreed, a_right, b_right, traces, net_fixes in _grouped(
        sql, pairing, samples
    ):
        if part == "cells":
            cells.append(Cell(names[first], names[second], traces))
        elif part == "graded":
            graded.append(Graded(_SOURCES[source], agreed, a_right, b_right, names[first], traces))
        else:
            floors[part].append(AtFloor(first, _SOURCES[source], traces, net_fixes))
    return PairCounts(
        a=_answers(sql, pairing, "a"),
        b=_answers(sql, pairing, "b"),
        mapping=pairing.mapping,
        trained_on=_trained_on(sql, pairing),
        cells=cells,
        graded=graded,
        a_floors=floors["a"],
        b_floors=floors["b"],
    )


def _grouped(
    sql: Sql, pairing: Pairing, samples: list[int]
) -> list[tuple[str, int, int, int, bool, bool, bool, int, int]]:
    # To skip a trace is right when its gold label says that nothing fits.
    no_match = pairing.codes.get(pairing.mapping.get(NO_MATCH, NO_MATCH), -1)

    def right(label: str) -> str:
        return f"coalesce(if({label} = {SKIPPED}, {no_match}, {label}) = gold, false)"

    return sql.rows(
        f"""
        WITH graded AS MATERIALIZED (
            SELECT a_label, b_label, {_floor_met("a_sure")} AS a_floor, {_floor_met("b_sure")} AS b_floor,
                   coalesce(source, {_NONE}) AS source, a_label = b_label AS agreed,
                   {right("a_label")} AS a_right, {right("b_label")} AS b_right,
                   if(a_right != b_right, gold, 0) AS decisive
            FROM ({pairing.pairs}) LEFT JOIN ({_best_labels(pairing, samples)}) USING (trace)
        )
        SELECT 'cells', a_label, b_label, NULL, NULL, NULL, NULL, count(*), NULL
        FROM graded GROUP BY a_label, b_label
        UNION ALL
        SELECT 'graded', decisive, NULL, source, agreed, a_right, b_right, count(*), NULL
        FROM graded GROUP BY decisive, source, agreed, a_right, b_right
        UNION ALL
        SELECT 'a', a_floor, NULL, source, NULL, NULL, NULL, count(*), sum(b_right::INTEGER - a_right::INTEGER)
        FROM graded GROUP BY a_floor, source
        UNION ALL
        SELECT 'b', b_floor, NULL, source, NULL, NULL, NULL, count(*), sum(a_right::INTEGER - b_right::INTEGER)
        FROM graded GROUP BY b_floor, source
        """,
        **pairing.values,
    )


def _best_labels(pairing: Pairing, samples: list[int]) -> str:
    """A query for (trace, gold, source): each trace's most trustworthy label under either question."""
    members = f"SELECT trace FROM sample_members WHERE {key_list('sample', samples)}"
    # Any other trace has the same label in `gold` as in `representative_gold`.
    targeted = (
        "SELECT trace FROM reviews UNION ALL SELECT trace FROM imported_labels WHERE NOT representative"
    )
    return f"""
        SELECT trace, if(lowest = highest, lowest, NULL) AS gold,
               CASE WHEN lowest = highest THEN source WHEN source != {_TARGETED} THEN {_CONFLICT} END AS source
        FROM (
            SELECT trace, min(source) AS source,
                   arg_min(code, source * {_RANK} + code) AS lowest, arg_min(code, source * {_RANK} - code) AS highest
            FROM (
                SELECT *, {_REPRESENTATIVE} AS source FROM representative_gold
                UNION ALL SELECT *, {_SAMPLE} FROM blind_gold SEMI JOIN ({members}) USING (trace)
                UNION ALL SELECT *, {_TARGETED} FROM gold SEMI JOIN ({targeted}) USING (trace)
            ) JOIN {pairing.codes_table} ON id = label
            WHERE question IN ($a_question, $b_question)
            GROUP BY trace
        )
    """


def _floor_met(sure: str) -> str:
    """The highest floor, in hundredths, that an answer meets. With no confidence it meets only 0."""
    nearest = f"({sure} * 100)::INTEGER"
    return f"coalesce({nearest} - ({nearest}::DOUBLE / 100 > {sure})::INTEGER, 0)"


def _answers(sql: Sql, pairing: Pairing, side: SideName) -> Answers:
    results = pairing.results(side)
    traces = f"SELECT {IS_ANSWER} AS answered, outcome = 'error' AS failed {results}"
    if pairing.has_trials(side):
        traces = f"""
            SELECT bool_or({IS_ANSWER}) AS answered, bool_and(outcome = 'error') AS failed {results} GROUP BY trace
        """
    (counts,) = sql.records(
        f"""
        SELECT count(*) FILTER (answered) AS answered, count(*) FILTER (failed) AS errors,
               count(*) FILTER (NOT answered AND NOT failed) AS scores_only
        FROM ({traces})
        """,
        **pairing.values,
    )
    (usage,) = sql.records(
        f"""
        SELECT coalesce(list_sort(list(DISTINCT model) FILTER (model IS NOT NULL)), []) AS models,
               sum(cost) / sum(costed) AS mean_cost, sum(duration) / sum(timed) AS mean_duration_ms
        FROM (
            SELECT model, fsum(cost) AS cost, count(cost) AS costed,
                   fsum(duration_ms) AS duration, count(duration_ms) AS timed
            {results} AND {IS_ANSWER} GROUP BY model
        )
        """,
        **pairing.values,
    )
    return Answers(**counts, **usage, repeats=_repeats(sql, pairing, side))


def _repeats(sql: Sql, pairing: Pairing, side: SideName) -> Repeats | None:
    if not pairing.has_trials(side):
        return None
    ((trials, changed),) = sql.rows(
        f"""
        SELECT count(*), count(*) FILTER (later.label != earliest.label)
        FROM ({pairing.trials(side)}) later JOIN ({pairing.answers(side)}) earliest USING (trace)
        WHERE later.trial != earliest.trial
        """,
        **pairing.values,
    )
    return Repeats(trials=trials, changed=changed) if trials else None


def _trained_on(sql: Sql, pairing: Pairing) -> int:
    if not sql.rows(f"{pairing.training} LIMIT 1"):
        return 0
    count: int = sql.value(
        f"""
        SELECT count(*) FROM ({pairing.answers("a")}) JOIN ({pairing.answers("b")}) USING (trace)
        SEMI JOIN ({pairing.training}) USING (trace)
        """,
        **pairing.values,
    )
    return count
