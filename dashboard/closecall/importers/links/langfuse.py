"""Langfuse: observations v2 and scores v3. The keys say which project."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from closecall.importers.links.tool import MARK, Page, SendResult, SpanSummary, Tool
from closecall.importers.traces import langfuse
from closecall.importers.traces.found import Record
from closecall.importers.traces.values import fields_of
from closecall.model.links import Outgoing


class Langfuse(Tool):
    trace_format = langfuse.FORMAT
    hosted = ("langfuse.com", 30, 60)

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Basic {base64.b64encode(key.encode()).decode()}"}

    def _url(self, path: str) -> str:
        return f"{self.link.url.removesuffix('/api/public')}/api/public/{path}"

    def _list(self, path: str, query: Record) -> Iterator[Record]:
        def fetch(cursor: Any) -> Page:
            reply = self.call("GET", self._url(path), {**query, "cursor": cursor})
            return self.listed(reply, "data"), fields_of(reply).part("meta").get("cursor")

        return self.pages(fetch)

    def spans(self, start: datetime, end: datetime) -> Iterator[Record]:
        query = {"fromStartTime": start.isoformat(), "toStartTime": end.isoformat(), "limit": 1000}
        found = self._list(
            "v2/observations", query | {"fields": "core,basic,io,metadata,model,trace_context"}
        )
        # Each run of one of its evaluators leaves a trace in such an environment.
        return (span for span in found if not str(span.get("environment")).startswith("langfuse-"))

    def summarize_span(self, span: Record) -> SpanSummary:
        fields = fields_of(span)
        return SpanSummary(fields.id("traceid"), None, langfuse.is_root(fields), fields.time("starttime"))

    def scores(self, start: datetime, end: datetime, spans: Mapping[str, list[str]]) -> Iterator[Record]:
        query = {"fromTimestamp": start.isoformat(), "toTimestamp": end.isoformat(), "limit": 100}
        found = self._list("v3/scores", query | {"fields": "details,subject,annotation"})
        return (score for score in found if MARK not in fields_of(score).part("metadata"))

    def send(self, batch: Sequence[Outgoing]) -> SendResult:
        reply = fields_of(self.call("POST", self._url("scores"), body=list(map(_score, batch))))
        if not reply.get("rejected"):
            return SendResult(batch)
        # It does not say which, so all go again with the next push, and overwrite themselves.
        return SendResult(
            [], self.scrubbed(fields_of(next(iter(reply.items_in("errors")), None)).text("message"))
        )


def _score(item: Outgoing) -> dict[str, Any]:
    return {
        "id": item.id,
        "traceId": item.trace_id,
        "name": item.name,
        "value": item.score if item.label is None else item.label,
        "dataType": "NUMERIC" if item.label is None else "CATEGORICAL",
        "timestamp": item.trace_time.isoformat(),  # A score is overwritten only on the same date.
        "metadata": {MARK: item.details},
    } | ({"comment": item.comment} if item.comment else {})
