"""Arize Phoenix: a project's spans, and the annotations on them and on their traces."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from closecall.importers.links.tool import MARK, Page, RefusedError, SendResult, SpanSummary, Tool
from closecall.importers.traces import phoenix
from closecall.importers.traces.found import Record
from closecall.importers.traces.messages import filled
from closecall.importers.traces.values import fields_of
from closecall.model.links import Outgoing

_IDS_IN_A_URL = 100


class Phoenix(Tool):
    trace_format = phoenix.FORMAT

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def _url(self, path: str) -> str:
        return f"{self.link.url.removesuffix('/v1/traces').removesuffix('/v1')}/v1/{path}"

    def _list(self, path: str, query: Record) -> Iterator[Record]:
        url = self._url(f"projects/{quote(self.link.project or 'default', safe='')}/{path}")

        def fetch(cursor: Any) -> Page:
            reply = self.call("GET", url, {**query, "limit": 1000, "cursor": cursor})
            return self.listed(reply, "data"), reply.get("next_cursor")

        return self.pages(fetch)

    def spans(self, start: datetime, end: datetime) -> Iterator[Record]:
        return self._list("spans", {"start_time": start.isoformat(), "end_time": end.isoformat()})

    def summarize_span(self, span: Record) -> SpanSummary:
        fields = fields_of(span)
        ids = fields.part("context")
        return SpanSummary(
            ids.id("traceid"), ids.id("spanid"), "parentid" not in fields, fields.time("starttime")
        )

    def scores(self, start: datetime, end: datetime, spans: Mapping[str, list[str]]) -> Iterator[Record]:
        traces = {span: trace for trace, ids in spans.items() for span in ids}
        for target, ids in (("trace", list(spans)), ("span", list(traces))):
            for at in range(0, len(ids), _IDS_IN_A_URL):
                for found in self._annotations(target, ids[at : at + _IDS_IN_A_URL]):
                    if MARK not in fields_of(found).part("metadata"):
                        yield {"trace_id": traces.get(str(found.get("span_id"))), **found}

    def _annotations(self, target: str, ids: list[str]) -> list[Record]:
        try:
            return list(self._list(f"{target}_annotations", {f"{target}_ids": ids}))
        except RefusedError as error:
            if error.status != 404:  # Which it answers once it has deleted all of these.
                raise
            return []

    def send(self, batch: Sequence[Outgoing]) -> SendResult:
        body = {"data": list(map(_annotation, batch))}
        try:
            self.call("POST", self._url("trace_annotations"), {"sync": "true"}, body)
        except RefusedError as error:
            # One deleted trace fails the whole request, and the reply names it.
            rest = [item for item in batch if item.trace_id not in error.body]
            if error.status != 404 or len(rest) == len(batch):
                raise
            return SendResult(self.send(rest).taken if rest else [], "their traces are no longer there")
        return SendResult(batch)


def _annotation(item: Outgoing) -> dict[str, Any]:
    return {
        "trace_id": item.trace_id,
        "name": item.name,
        "identifier": MARK,
        "annotator_kind": "HUMAN" if item.by_person else "LLM",
        "result": filled(label=item.label, score=item.score, explanation=item.comment),
        "metadata": {MARK: item.details},
    }
