"""Answers whose probability is split between two labels."""

from closecall.model.grading import SPLIT_RUNNER_UP, SPLIT_TOGETHER, Grading, SplitAnswer
from closecall.store.calibration import answers
from closecall.store.selection import probability_at, split_between
from closecall.store.sql import Sql, reads
from closecall.store.traces import key_list


@reads
def count_splits(sql: Sql, grading: Grading) -> list[tuple[str, str, int]]:
    """The likeliest label, the runner-up, and how many answers they split."""
    rows = sql.rows(
        f"""
        SELECT places[1], places[2], count(*) FROM (
            SELECT probabilities, list_grade_up(probabilities, 'DESC', 'NULLS LAST') AS places
            FROM {answers(sql, grading)}
            -- Only a shortcut, with room for sums a little over 1: sorting is the slow part.
            WHERE top_probability <= {1.05 - SPLIT_RUNNER_UP}
        )
        WHERE probabilities[places[2]] >= {SPLIT_RUNNER_UP}
          AND probabilities[places[1]] + probabilities[places[2]] >= {SPLIT_TOGETHER}
        GROUP BY ALL
        """,
        **grading.values,
    )
    labels = grading.version.labels
    return [(labels[winner - 1], labels[runner_up - 1], count) for winner, runner_up, count in rows]


@reads
def list_splits(sql: Sql, grading: Grading, pair: tuple[str, str], limit: int) -> list[SplitAnswer]:
    """The most evenly split first."""
    first, second = (probability_at(grading.version, label) for label in pair)
    rows = sql.rows(
        f"""
        SELECT trace, {first} AS first, {second} AS second FROM {answers(sql, grading)}
        WHERE {split_between(grading.version, pair)} ORDER BY least(first, second) DESC, trace LIMIT {limit:d}
        """,
        **grading.values,
    )
    traces = {
        row.pop("key"): row
        for row in sql.records(
            f"""
            SELECT key, id AS trace_id, dataset, left(coalesce(input, output), 240) AS preview
            FROM traces WHERE {key_list("key", [row[0] for row in rows])}
            """
        )
    }
    return [SplitAnswer(**traces[key], probabilities=(first, second)) for key, first, second in rows]
