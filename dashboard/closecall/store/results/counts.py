"""The counts behind the Results page's charts and shortcuts. Each selection is of one version."""

from closecall.model.base import Model
from closecall.model.results import HISTOGRAM_BINS
from closecall.store.classifiers.labels import label_names
from closecall.store.engine.parts import counts_by, in_parts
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
    counts = f"""
        SELECT count(*) AS results, count(*) FILTER ({selection.low_confidence}) AS low_confidence,
               count(*) FILTER ({unsure}) AS no_confidence, count(r.error) AS errors, count(r.score) AS scored,
               min(nullif(r.min_confidence, 0)) AS low, max(nullif(r.min_confidence, 0)) AS high
        {selection.source()}
    """
    (row,) = sql.records(
        f"""
        SELECT sum(COLUMNS(* EXCLUDE (low, high))), list_sort(list_distinct([min(low), max(high)])) AS recorded_floors
        FROM {in_parts(sql, counts, **selection.values)}
        """,
        **selection.values,
    )
    graded = f"{selection.source(gold=True)} AND g.label IS NOT NULL AND r.choice IS NOT NULL"
    pairs = counts_by(sql, "r.choice, g.label", graded, **selection.values)
    names = label_names(sql)
    right = sum(count for choice, gold, count in pairs if names[choice] == names[gold])
    return ResultCounts(**row, right=right, wrong=sum(count for *_, count in pairs) - right)


def label_counts(sql: Sql, selection: Selection) -> dict[str, int]:
    """Count how often each of the version's labels was chosen: commonest first, or in a score's own order."""
    version = selection.versions[0]
    counts = dict.fromkeys(version.labels, 0)
    names = label_names(sql)
    chosen = f"{selection.source()} AND r.choice IS NOT NULL"
    for choice, count in counts_by(sql, "r.choice", chosen, **selection.values):
        counts[names[choice]] += count
    return counts if version.kind != "choice" else dict(sorted(counts.items(), key=lambda item: -item[1]))


def confidence_histogram(sql: Sql, selection: Selection) -> tuple[list[int], list[int]]:
    """Return each bin's count of results that are not low_confidence, and of those that are."""
    sureness = sureness_column(selection.versions[0])
    counts = ([0] * HISTOGRAM_BINS, [0] * HISTOGRAM_BINS)
    groups = f"{selection.low_confidence} AS low, {bin_of(sureness)} AS bin"
    for low, index, count in counts_by(
        sql, groups, f"{selection.source()} AND {sureness} IS NOT NULL", **selection.values
    ):
        counts[low][index] = count
    return counts


def score_histogram(sql: Sql, selection: Selection) -> list[int]:
    scored = f"{selection.source()} AND r.score IS NOT NULL"
    counts = dict(counts_by(sql, f"{bin_of('r.score')} AS bin", scored, **selection.values))
    return [counts.get(index, 0) for index in range(HISTOGRAM_BINS)]


def probability_histograms(sql: Sql, selection: Selection, labels: list[str]) -> dict[str, list[int]]:
    """Return a histogram of each label's probability, over the results that reported it."""
    histograms = {label: [0] * HISTOGRAM_BINS for label in labels}
    if not labels:
        return histograms
    labels, places = sorted(labels), range(len(labels))  # The same query, whichever is commonest just now.
    picked = ", ".join(f"{probability_at(selection.versions[0], labels[at])} AS p{at}" for at in places)
    # Probabilities that add up to 1 fall in few combinations of bins, so one count of those is the quickest.
    counts = f"""
        SELECT place, bin, sum(results)::BIGINT AS results FROM (
            SELECT unnest({list(places)}) AS place, unnest([{", ".join(f"bin{at}" for at in places)}]) AS bin, results
            FROM (
                SELECT {", ".join(f"{bin_of(f'p{at}')} AS bin{at}" for at in places)}, count(*) AS results
                FROM (SELECT {picked} {selection.source()}) GROUP BY ALL
            )
        )
        WHERE bin IS NOT NULL GROUP BY ALL
    """
    for place, index, count in sql.rows(
        f"SELECT place, bin, sum(results) FROM {in_parts(sql, counts, **selection.values)} GROUP BY ALL",
        **selection.values,
    ):
        histograms[labels[place]][index] = count
    return histograms
