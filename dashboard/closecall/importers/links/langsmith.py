"""LangSmith: runs v2, and feedback."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, ClassVar

from closecall.importers.links.tool import MARK, Page, RefusedError, SendResult, SpanSummary, Tool
from closecall.importers.traces import langsmith
from closecall.importers.traces.found import Record
from closecall.importers.traces.values import fields_of
from closecall.model.links import LinkError, Outgoing

_SELECTS = (
    "ID TRACE_ID PARENT_RUN_IDS NAME RUN_TYPE START_TIME END_TIME INPUTS OUTPUTS ERROR EXTRA METADATA TAGS"
)
_FEEDBACK_PAGE = 100


class LangSmith(Tool):
    trace_format = langsmith.FORMAT
    batch = 1
    longest_days = 400
    hosted = ("langchain.com", 10, 10)  # For queries of runs.
    advice: ClassVar[Mapping[int, str]] = {
        403: "A key for a whole organisation also needs the link's workspace id.",
        404: "A self-hosted LangSmith must be 0.16 or later.",
    }

    def headers(self, key: str) -> dict[str, str]:
        return {"X-API-Key": key} | ({"X-Tenant-Id": self.link.workspace} if self.link.workspace else {})

    def _list(self, path: str, query: Record) -> list[Any]:
        reply = self.call("GET", f"{self.link.url}/{path}", query, paced=bool(self.link.requests_per_minute))
        if not isinstance(reply, list):
            raise self.not_the_api()
        return reply

    @cached_property
    def _project_id(self) -> str:
        name = self.link.project or "default"
        for project in self._list("sessions", {"name": name, "limit": 1}):
            return fields_of(project).text("id")
        raise LinkError(
            f"LangSmith has no project called {name!r}. Check its spelling and the key's workspace."
        )

    def spans(self, start: datetime, end: datetime) -> Iterator[Record]:
        url = f"{self.link.url.removesuffix('/api/v1').removesuffix('/api')}/api/v2/runs/query"
        body = {"project_ids": [self._project_id], "selects": _SELECTS.split(), "page_size": 1000}
        body |= {"min_start_time": start.isoformat(), "max_start_time": end.isoformat()}

        # A query of over 7 days may be allowed only 3 times in 10 seconds.
        weight = 4 if end - start > timedelta(days=7) and not self.link.requests_per_minute else 1

        def fetch(cursor: Any) -> Page:
            reply = self.call("POST", url, body=body | ({"cursor": cursor} if cursor else {}), paced=weight)
            return self.listed(reply, "items"), reply.get("next_cursor")

        return self.pages(fetch)

    def summarize_span(self, span: Record) -> SpanSummary:
        fields = fields_of(span)
        is_root = not fields.items_in("parentrunids") and "endtime" in fields  # It is listed once it starts.
        return SpanSummary(fields.id("traceid"), None, is_root, fields.time("starttime"))

    def scores(self, start: datetime, end: datetime, spans: Mapping[str, list[str]]) -> Iterator[Record]:
        query = {"session": self._project_id, "limit": _FEEDBACK_PAGE, "include_user_names": "true"}
        query |= {"min_created_at": start.isoformat(), "max_created_at": end.isoformat()}

        def fetch(offset: Any) -> Page:
            page = self._list("feedback", query | {"offset": offset or 0})
            return page, (offset or 0) + len(page) if len(page) >= _FEEDBACK_PAGE else None

        found = self.pages(fetch)
        return (one for one in found if MARK not in fields_of(one).part("feedbacksource").part("metadata"))

    def send(self, batch: Sequence[Outgoing]) -> SendResult:
        (item,), paced = batch, bool(self.link.requests_per_minute)
        said = {"value": item.label, "score": item.score and round(item.score, 4), "comment": item.comment}
        body = said | {
            "id": item.id,
            "key": item.name,
            "run_id": item.trace_id,
            "trace_id": item.trace_id,
            "session_id": self._project_id,
            "feedback_source": {
                "type": "api" if item.by_person else "model",
                "metadata": {MARK: item.details},
            },
            "extend_trace_retention": False,  # Longer retention costs the user money.
        }
        try:
            self.call("POST", f"{self.link.url}/feedback", body=body, paced=paced)
        except RefusedError as error:
            if error.status == 404:
                return SendResult([], "their traces are no longer there")
            if error.status != 409:
                raise
            item = item.but(is_update=True)
        if item.is_update:  # Posting an id again may be ignored.
            self.call("PATCH", f"{self.link.url}/feedback/{item.id}", body=said, paced=paced)
        return SendResult(batch)
