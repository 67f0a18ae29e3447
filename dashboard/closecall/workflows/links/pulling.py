"""Pulls a tracing tool's new traces and scores, and stores them as an import."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from closecall.importers.links.tool import SpanSummary, Tool
from closecall.importers.traces.found import ReadItem, Record, Records
from closecall.importers.traces.scores import latest_scores
from closecall.model.base import now
from closecall.model.errors import ClosecallError, InputError, Wording, as_command
from closecall.model.imports import ImportOptions, ImportReport
from closecall.model.links import LinkState, SavedLink
from closecall.model.values import counted, parse_moment
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.data.erasing import erased_among
from closecall.store.engine.sql import Store
from closecall.store.links import (
    Spans,
    newest_spans,
    record_pulled,
    set_state,
    stored_links,
    stored_texts,
    undone_among,
)
from closecall.workflows.data.importing import Progress, import_records
from closecall.workflows.links.saved import find_link, open_tool, save_link

_log = logging.getLogger(__name__)


# A tool lists a span when it ends, under the time that it began, and may take ten minutes more.
OVERLAP = timedelta(days=1)
_LONGEST_TRACE = timedelta(hours=1)
_QUIET = timedelta(minutes=30)  # After which a trace with no root is taken as it is.
_CLOCKS_DIFFER = timedelta(minutes=5)
_BEGINNING = datetime(2020, 1, 1, tzinfo=UTC)
_SPANS_AT_ONCE = 20_000
_RECHECKED_TRACES = 5_000
_REMEMBERED_IMPORTS = 200
_SUMMED = ("traces", "results", "labels", "duplicates", "conflicts", "replaced", "rejected")


def pull(
    store: Store,
    name: str,
    since: str | datetime | None = None,
    dataset: str | None = None,
    progress: Progress | None = None,
    wording: Wording = as_command,
    overlap: timedelta = OVERLAP,
    redo_undone: bool = True,
) -> ImportReport:
    """Import what is new in a link's tool. A long history is stored in parts, each an import of its own."""
    start = None if since is None else parse_moment(since)
    if start and start > now():
        raise InputError("That time has not come yet. Give an earlier one, such as 7d.")
    link = find_link(store, name)
    if dataset is not None and dataset != link.dataset:
        link = save_link(store, name, {"dataset": dataset})
    state = LinkState(**link.model_dump(include=set(LinkState.model_fields)))
    pulling = _Pull(store, link, state, progress or (lambda _done, _total: None), wording)
    try:
        with open_tool(store, link) as tool:
            usual = link.pulled_until - overlap if link.pulled_until else _BEGINNING
            # Only a person's pull brings back what a person undid.
            undone = undone_among(store, list(link.pulled_from)) if redo_undone and not start else []
            report = pulling.run(tool, start or min([usual, *(link.pulled_from[one] for one in undone)]))
            pulling.note(pulled_from={k: v for k, v in pulling.state.pulled_from.items() if k not in undone})
    except ClosecallError as error:
        pulling.note(outcome=error.message, failed=True)
        if pulling.reports:
            error.message += (
                f" Before that: {_merge_reports(pulling.reports).summary} The next pull goes on from there."
            )
        raise
    pulling.note(outcome=report.summary, failed=False)
    return report


@dataclass
class _Pull:
    store: Store
    link: SavedLink
    state: LinkState
    progress: Progress
    wording: Wording

    def __post_init__(self) -> None:
        self.reports: list[ImportReport] = []
        self._read = self._unfinished = 0
        self._began = now()

    def note(self, **changes: Any) -> None:
        self.state = self.state.but(**changes | {"tried_at": self._began})
        set_state(self.store, self.link, self.state)

    def run(self, tool: Tool, start: datetime) -> ImportReport:
        last, longest = self._began + _CLOCKS_DIFFER, timedelta(days=tool.longest_days)
        leaves_a_gap = self.state.pulled_until is not None and start > self.state.pulled_until
        width = longest
        self.note(outcome=None, failed=False)
        while start < last:
            end = min(start + width, last)
            spans = self._counted(tool.spans(start, min(end + _LONGEST_TRACE, last)))
            first = list(islice(spans, _SPANS_AT_ONCE))
            if len(first) == _SPANS_AT_ONCE and end - start > 2 * _LONGEST_TRACE:
                times = [summary.start or start for summary in map(tool.summarize_span, first)]
                width = max(min(max(times) - min(times), end - start) / 2, _LONGEST_TRACE)
                continue
            self._store(tool, [*first, *spans], start, end, is_last=end == last)
            if not leaves_a_gap:
                self.note(pulled_until=max(min(end, self._began), self.state.pulled_until or _BEGINNING))
            start, width = end, min(width * (4 if len(first) < _SPANS_AT_ONCE / 8 else 1), longest)
        report = _merge_reports(self.reports)
        waiting = f"Left {counted(self._unfinished, 'unfinished trace')} for a later pull."
        return report.but(notes=report.notes + [waiting] * bool(self._unfinished))

    def _counted(self, records: Iterable[Record]) -> Iterator[Record]:
        for record in records:
            self._read += 1
            if self._read % 100 == 1:
                self.progress(self._read, None)
            yield record

    def _store(self, tool: Tool, spans: list[Record], start: datetime, end: datetime, is_last: bool) -> None:
        store, link = self.store, self.link
        traces: defaultdict[str, list[tuple[SpanSummary, Record]]] = defaultdict(list)
        for span in spans:
            with suppress(InputError):
                summary = tool.summarize_span(span)
                traces[summary.trace_id or ""].append((summary, span))
        for erased in erased_among(store, list(traces)):
            del traces[erased]
        stored = stored_texts(store, link.dataset, list(traces)) if traces else {}
        whole: Spans = {}
        records: list[Record] = []
        for trace_id, parts in traces.items():
            summaries = [summary for summary, _ in parts]
            if self._is_complete(summaries, start, end, trace_id in stored):
                whole[trace_id] = [summary.span_id for summary in summaries if summary.span_id]
                # Late spans may complete a trace, but its text never changes under an answer or a label.
                records += [] if stored.get(trace_id) else [span for _, span in parts]
        earlier = newest_spans(store, link.name, link.dataset, _RECHECKED_TRACES) if is_last else {}
        records += self._counted(tool.scores(start, end, earlier | whole))
        if records:
            kinds: dict[str, str] = {one.key: one.kind for one in list_classifiers(store)}

            def read(rows: Records, dataset: str) -> Iterator[ReadItem]:
                items = list(latest_scores(tool.trace_format.reader(rows, dataset), kinds))
                erased = set(erased_among(store, list({item.trace_id for item in items})))
                return (item for item in items if item.trace_id not in erased)

            form = replace(tool.trace_format, reader=read)
            options = ImportOptions(dataset=link.dataset, replace=True, skip_bad=True)
            report = import_records(store, records, options, self.wording, f"Pull from {link.name}", form)
            self.reports.append(report)
            starts = self.state.pulled_from | ({report.import_id: start} if report.import_id else {})
            self.note(
                classifiers=sorted({*self.state.classifiers, *report.classifiers}),
                pulled_from=dict(list(starts.items())[-_REMEMBERED_IMPORTS:]),
            )
        if whole:
            record_pulled(store, link.name, link.dataset, whole)

    def _is_complete(
        self, summaries: list[SpanSummary], start: datetime, end: datetime, is_stored: bool
    ) -> bool:
        """Whether a trace began in this period and has finished: its root has arrived, or it has gone quiet."""
        times = [summary.start or start for summary in summaries]
        if min(times) >= end:
            return False
        if any(summary.is_root for summary in summaries):
            return True
        if is_stored or min(times) < start + _CLOCKS_DIFFER:  # The end of one that began earlier.
            return False
        self._unfinished += max(times) > self._began - _QUIET
        return max(times) <= self._began - _QUIET


def _merge_reports(reports: list[ImportReport]) -> ImportReport:
    ids = [report.import_id for report in reports if report.import_id]
    parts = (
        [f"The pull was stored in parts, as the imports {', '.join(map(str, ids))}."] if len(ids) > 1 else []
    )
    return ImportReport(
        **{field: sum(getattr(report, field) for report in reports) for field in _SUMMED},
        stored=True,
        import_id=ids[-1] if ids else None,
        classifiers=list(dict.fromkeys(key for report in reports for key in report.classifiers)),
        files=reports[0].files if reports else [],
        notes=[*dict.fromkeys(note for report in reports for note in report.notes), *parts],
        problems=[problem for report in reports for problem in report.problems][:100],
    )


_SHORT_OVERLAP = timedelta(hours=1)


def pull_due_links(store: Store) -> None:
    """Pull each link that is due. A failure is recorded on its link, and retried at the next turn."""
    for link in stored_links(store):
        if link.every and (link.tried_at is None or link.tried_at + link.every <= now()):
            # Only the day's first reads a whole day again.
            is_same_day = link.pulled_until and link.pulled_until.date() == now().date()
            overlap = _SHORT_OVERLAP if is_same_day else OVERLAP
            try:
                report = pull(store, link.name, overlap=overlap, redo_undone=False)
            except ClosecallError:
                _log.warning("The pull from %s failed. `closecall links` says why.", link.name)
            else:
                if report.import_id:
                    _log.info("Pulled %s from %s.", counted(report.traces, "trace"), link.name)
