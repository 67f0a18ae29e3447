"""All that the Results page shows, from one moment of the database and one search of the traces."""

import math

from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.results import ResultFilter, StoredResult, TraceFilter
from closecall.store.engine.parts import count_of
from closecall.store.engine.sql import Sql, cached_read
from closecall.store.results import counts as result_counts
from closecall.store.results.counts import ResultCounts
from closecall.store.results.stored import Order, page_of
from closecall.store.selection import COPIED_CONDITIONS, Selection, select_results, trace_conditions

PAGE_SIZE = 25
LABELS_CHARTED = 8


class Charts(Model):
    """The Results page's charts. Each ignores its own filter, so the chosen bar stays among its neighbours."""

    page: int
    chosen: dict[str, int]  # For every label.
    probabilities: dict[str, list[int]]  # For one page of labels.
    confidence: tuple[list[int], list[int]]


class ResultsPage(Model):
    shortcuts: ResultCounts
    total: int
    charts: Charts | None = None  # None for bare scores, and when nothing matches.
    scores: list[int] = []  # The histogram that bare scores have instead.
    page: int = 1
    rows: list[StoredResult] = []


@cached_read
def browse(
    sql: Sql, version: Version, wanted: ResultFilter, order: Order, page: int, label_page: int | None
) -> ResultsPage:
    """Return one page of results with its counts and charts.

    Pages count from 1, and one past the end gives the last. With no `label_page`, the filtered label is charted.
    """
    wanted, among = _search_once(sql, wanted)

    def select(narrowed: ResultFilter = wanted, **changes: object) -> Selection:
        selection = select_results(sql, narrowed.model_copy(update=changes), [version])
        selection.conditions += among
        return selection

    wider, selection = _without_shortcuts(wanted), select()
    shortcuts = result_counts.count_by_kind(sql, select(wider))
    total = shortcuts.results
    if wider != wanted:
        total = count_of(sql, selection.source(), **selection.values)
    if not total:
        return ResultsPage(shortcuts=shortcuts, total=0)
    charts, scores = None, []
    if version.labels:
        chosen = result_counts.label_counts(sql, select(labels=[]))
        label_page = _within(label_page or _page_with(list(chosen), wanted), len(chosen), LABELS_CHARTED)
        charted = list(chosen)[(label_page - 1) * LABELS_CHARTED :][:LABELS_CHARTED]
        charts = Charts(
            page=label_page,
            chosen=chosen,
            probabilities=result_counts.probability_histograms(sql, select(probability_bin=None), charted),
            confidence=result_counts.confidence_histogram(sql, select(confidence_bin=None)),
        )
    else:
        scores = result_counts.score_histogram(sql, select(score_bin=None))
    page = _within(page, total, PAGE_SIZE)
    rows = page_of(sql, selection, PAGE_SIZE, (page - 1) * PAGE_SIZE, order)
    return ResultsPage(shortcuts=shortcuts, total=total, charts=charts, scores=scores, page=page, rows=rows)


def _search_once(sql: Sql, wanted: ResultFilter) -> tuple[ResultFilter, list[str]]:
    """Search the traces once, and return the rest of the filter with the conditions that replace the search."""
    fields = TraceFilter.model_fields
    rest = wanted.model_copy(
        update={name: fields[name].default for name in fields.keys() - COPIED_CONDITIONS.keys()}
    )
    if rest == wanted:
        return wanted, []
    conditions, values = trace_conditions(sql, wanted)
    matching = f"SELECT key FROM traces t WHERE {' AND '.join(conditions) or 'true'}"
    sql.run(f"CREATE OR REPLACE TEMP TABLE matching_traces AS {matching}", **values)
    return rest, ["r.trace IN (FROM matching_traces)"]


def _without_shortcuts(wanted: ResultFilter) -> ResultFilter:
    """Return the filter without its shortcuts, since each shortcut counts what a click on it would show."""
    off: dict[str, object] = {"low_confidence": False, "no_confidence": False}
    off |= {"gold": None} if wanted.gold == "wrong" else {}
    off |= {"outcomes": []} if wanted.outcomes == ["error"] else {}
    return wanted.model_copy(update=off)


def _page_with(labels: list[str], wanted: ResultFilter) -> int:
    places = (labels.index(label) for label in (wanted.probability_of, *wanted.labels) if label in labels)
    return next(places, 0) // LABELS_CHARTED + 1


def _within(page: int, items: int, size: int) -> int:
    return min(max(page, 1), math.ceil(items / size))
