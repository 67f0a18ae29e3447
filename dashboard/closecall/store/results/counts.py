"""The counts behind the Results page's charts and shortcuts. Each selection is of one version."""

from closecall.model.base import Model
from closecall.model.filters import HISTOGRAM_BINS
from closecall.store.classifiers.labels import label_names
from closecall.store.engine.sql import Sql
from closecall.store.selection import Selection, bin_of, probability_at, sureness_column


class ResultCounts(Model):
    results: int
    low_confidence: int
    no_confidence: int
    errors: int
    scored: int
    right: int
    wrong: int
    recorded_floors: list[float]  # The lowest and highest positive floor that results carry, if any do.


def count_by_kind(sql: Sql, selection: Selection) -> ResultCounts:
    unsure = f"{sureness_column(selection.versions[0])} IS NULL AND r.error IS NULL"
    row = sql.records(
        f"""
        SELECT count(*) AS results, coalesce(count_if({selection.low_confidence}), 0) AS low_confidence,
               coalesce(count_if({unsure}), 0) AS no_confidence, count(r.error) AS errors, count(r.score) AS scored,
               list_sort(list_distinct([min(nullif(r.min_confidence, 0)), max(nullif(r.min_confidence, 0))]))
                   AS recorded_floors
        {selection.source()}
        """,
        **selection.values,
    )[0]
    pairs = sql.rows(
        f"SELECT r.choice, g.label, count(*) {selection.source(gold=True)} "
        "AND g.label IS NOT NULL AND r.choice IS NOT NULL GROUP BY ALL",
        **selection.values,
    )
    names = label_names(sql)
    right = sum(count for choice, gold, count in pairs if names[choice] == names[gold])
    return ResultCounts(**row, right=right, wrong=sum(count for *_, count in pairs) - right)


def label_counts(sql: Sql, selection: Selection) -> dict[str, int]:
    """How often each of the version's labels was chosen: commonest first, or in a score's own order."""
    version = selection.versions[0]
    counts = dict.fromkeys(version.labels, 0)
    names = label_names(sql)
    query = f"SELECT r.choice, count(*) {selection.source()} AND r.choice IS NOT NULL GROUP BY ALL"
    for choice, count in sql.rows(query, **selection.values):
        counts[names[choice]] += count
    return counts if version.kind != "choice" else dict(sorted(counts.items(), key=lambda item: -item[1]))


def confidence_histogram(sql: Sql, selection: Selection) -> tuple[list[int], list[int]]:
    """Each bin's count of results that are not low_confidence, and of those that are."""
    sureness = sureness_column(selection.versions[0])
    counts = ([0] * HISTOGRAM_BINS, [0] * HISTOGRAM_BINS)
    for low, index, count in sql.rows(
        f"SELECT {selection.low_confidence}, {bin_of(sureness)}, count(*) {selection.source()} "
        f"AND {sureness} IS NOT NULL GROUP BY ALL",
        **selection.values,
    ):
        counts[low][index] = count
    return counts


def score_histogram(sql: Sql, selection: Selection) -> list[int]:
    query = f"SELECT {bin_of('r.score')}, count(*) {selection.source()} AND r.score IS NOT NULL GROUP BY ALL"
    counts = dict(sql.rows(query, **selection.values))
    return [counts.get(index, 0) for index in range(HISTOGRAM_BINS)]


def probability_histograms(sql: Sql, selection: Selection, labels: list[str]) -> dict[str, list[int]]:
    """Results that did not report a label's probability are not in its histogram."""
    histograms = {label: [0] * HISTOGRAM_BINS for label in labels}
    if not labels:
        return histograms
    places = range(len(labels))
    picked = ", ".join(f"{probability_at(selection.versions[0], labels[at])} AS p{at}" for at in places)
    # Probabilities that add up to 1 fall in few combinations of bins, so one count of those is the quickest.
    for place, index, count in sql.rows(
        f"""
        SELECT place, bin, sum(results) FROM (
            SELECT unnest({list(places)}) AS place, unnest([{", ".join(f"bin{at}" for at in places)}]) AS bin, results
            FROM (
                SELECT {", ".join(f"{bin_of(f'p{at}')} AS bin{at}" for at in places)}, count(*) AS results
                FROM (SELECT {picked} {selection.source()}) GROUP BY ALL
            )
        )
        WHERE bin IS NOT NULL GROUP BY ALL
        """,
        **selection.values,
    ):
        histograms[labels[place]][index] = count
    return histograms
