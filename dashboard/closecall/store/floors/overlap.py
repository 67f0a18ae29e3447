"""Answers whose probability is split between two labels."""

from closecall.model.catalog import Version
from closecall.model.grading import SPLIT_RUNNER_UP, SPLIT_TOGETHER, SplitAnswer
from closecall.model.scopes import Bounds
from closecall.store.classifiers.labels import label_names
from closecall.store.data.traces import PREVIEW, keyed_rows
from closecall.store.engine.parts import counts_by, first_rows
from closecall.store.engine.sql import Sql, remembered
from closecall.store.samples.order import Values, answers
from closecall.store.selection import probability_at, split_between


@remembered
def count_splits(sql: Sql, version: Version, model: str | None, bounds: Bounds) -> list[tuple[str, str, int]]:
    """The chosen label, another, and how many answers they split. It may pair a label with itself."""
    values = Values()
    return splits_among(sql, version, answers(sql, version, model, bounds, values), values)


def splits_among(sql: Sql, version: Version, results: str, values: Values) -> list[tuple[str, str, int]]:
    splits = f"""
        FROM (
            SELECT choice, top_probability, unnest(probabilities) AS probability,
                   unnest({list(range(1, len(version.labels) + 1))}) AS place
            FROM ({results}) r
            -- The upper end is only a shortcut, with room for sums a little over 1.
            WHERE top_probability BETWEEN {SPLIT_RUNNER_UP} AND {1.05 - SPLIT_RUNNER_UP}
        )
        WHERE probability >= {SPLIT_RUNNER_UP} AND top_probability + probability >= {SPLIT_TOGETHER}
    """
    rows = counts_by(sql, "choice, place", splits, **values)
    names = label_names(sql)
    return [(names[choice], version.labels[place - 1], count) for choice, place, count in rows]


@remembered
def list_splits(
    sql: Sql, version: Version, model: str | None, bounds: Bounds, pair: tuple[str, str], limit: int
) -> list[SplitAnswer]:
    """The most evenly split first."""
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
