"""Langfuse: observations v2 and scores v3. The keys say which project."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar

from closecall.importers.links.tool import MARK, Page, RefusedError, SendResult, SpanSummary, Tool
from closecall.importers.traces import langfuse
from closecall.importers.traces.found import Record
from closecall.importers.traces.messages import filled
from closecall.importers.traces.values import as_number, fields_of
from closecall.model.links import Outgoing

_TOO_LARGE = re.compile(r"too large|size limit|exceeds.{0,40}\b(size|\d+ ?MB)", re.IGNORECASE)


class Langfuse(Tool):
    trace_format = langfuse.FORMAT
    hosted = ("langfuse.com", 30, 60)
    advice: ClassVar[Mapping[int, str]] = {
        401: "Keys belong to one region: besides cloud.langfuse.com there are the us., jp. and hipaa. hosts under it.",
        404: "Pulling needs Langfuse 4, and scores may need 4.59 or later.",
    }

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Basic {base64.b64encode(key.encode()).decode()}"}

    def _url(self, path: str) -> str:
        return f"{self.link.url.removesuffix('/api/public')}/api/public/{path}"

    def _list(self, path: str, query: Record) -> Iterator[Record]:
        limit = query["limit"]

        def fetch(cursor: Any) -> Page:
            nonlocal limit
            try:
                reply = self.call("GET", self._url(path), {**query, "limit": limit, "cursor": cursor})
            except RefusedError as error:
                if limit == 1 or not (error.status == 413 or _TOO_LARGE.search(error.body)):
                    raise
                limit = max(limit // 4, 1)  # The cloud limits a reply to 5 MB.
                return fetch(cursor)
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
        # It does not say which were refused, and asks that such a batch is not sent again.
        cause = self.scrubbed(fields_of(next(iter(reply.items_in("errors")), None)).text("message"))
        accepted = min(int(as_number(reply.get("accepted")) or 0), len(batch))
        return SendResult(batch, cause, len(batch) - accepted) if accepted > 0 else SendResult([], cause)


def _score(item: Outgoing) -> dict[str, Any]:
    return {
        "id": item.id,
        "traceId": item.trace_id,
        "name": item.name,
        "value": item.score if item.label is None else item.label,
        "dataType": "NUMERIC" if item.label is None else "CATEGORICAL",
        "timestamp": item.trace_time.isoformat(),  # A score is overwritten only on the same date.
        "metadata": {MARK: item.details},
    } | filled(comment=item.comment, environment=item.environment)
