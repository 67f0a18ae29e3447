"""The counts behind the Results page's charts and shortcuts."""

from closecall.model.base import Model
from closecall.model.filters import HISTOGRAM_BINS, ResultFilter
from closecall.store.labels import label_names
from closecall.store.selection import bin_of, probability_at, select_results, sureness_column
from closecall.store.sql import Sql, reads


class Tally(Model):
    results: int
    low_confidence: int
    no_confidence: int
    errors: int
    right: int
    wrong: int
    recorded_floors: list[float]  # The lowest and highest positive floor that results carry, if any do.


@reads
def tally(sql: Sql, wanted: ResultFilter) -> Tally:
    """`wanted` names a classifier, as it does for all of these."""
    selection = select_results(sql, wanted)
    row = sql.records(
        f"""
        SELECT count(*) AS results, count(*) FILTER ({selection.low_confidence}) AS low_confidence,
               count(*) FILTER ({sureness_column(selection.versions[0])} IS NULL AND r.error IS NULL) AS no_confidence,
               count(r.error) AS errors,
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
    return Tally(**row, right=right, wrong=sum(count for *_, count in pairs) - right)


@reads
def label_counts(sql: Sql, wanted: ResultFilter) -> dict[str, int]:
    """How often each of the version's labels was chosen: commonest first, or in a score's own order."""
    selection = select_results(sql, wanted)
    version = selection.versions[0]
    counts = dict.fromkeys(version.labels, 0)
    names = label_names(sql)
    query = f"SELECT r.choice, count(*) {selection.source()} AND r.choice IS NOT NULL GROUP BY ALL"
    for choice, count in sql.rows(query, **selection.values):
        counts[names[choice]] += count
    return counts if version.kind != "choice" else dict(sorted(counts.items(), key=lambda item: -item[1]))


@reads
def confidence_histogram(sql: Sql, wanted: ResultFilter) -> tuple[list[int], list[int]]:
    """Each bin's count of results that are not low_confidence, and of those that are."""
    selection = select_results(sql, wanted)
    sureness = sureness_column(selection.versions[0])
    counts = ([0] * HISTOGRAM_BINS, [0] * HISTOGRAM_BINS)
    for low, index, count in sql.rows(
        f"SELECT {selection.low_confidence}, {bin_of(sureness)}, count(*) {selection.source()} "
        f"AND {sureness} IS NOT NULL GROUP BY ALL",
        **selection.values,
    ):
        counts[low][index] = count
    return counts


@reads
def probability_histograms(sql: Sql, wanted: ResultFilter, labels: list[str]) -> dict[str, list[int]]:
    """Results that did not report a label's probability are not in its histogram."""
    selection = select_results(sql, wanted)
    if not labels:
        return {}
    probabilities = [probability_at(selection.versions[0], label) for label in labels]
    columns = ", ".join(f"histogram({bin_of(p)}) FILTER ({p} IS NOT NULL)" for p in probabilities)
    row = sql.rows(f"SELECT {columns} {selection.source()}", **selection.values)[0]
    return {
        label: [(counts or {}).get(index, 0) for index in range(HISTOGRAM_BINS)]
        for label, counts in zip(labels, row, strict=True)
    }
