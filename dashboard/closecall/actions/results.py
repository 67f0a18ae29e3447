"""Paging through results and traces."""

from collections.abc import Mapping
from typing import Annotated, Any, Unpack

from pydantic import Field

from closecall.actions.fields import AnyKey, Cursor, PageSize, Scoped, Share, fill
from closecall.actions.registry import Caller, Permission, action
from closecall.model.base import Model
from closecall.model.results import Result, ResultFilter, TraceFilter
from closecall.model.traces import Trace
from closecall.store.data.traces import get_traces, trace_keys
from closecall.store.results import stored

_NEXT_CURSOR = Field(description="Pass it as `cursor` for the next page. Null on the last.")


class ResultOptions(Scoped, total=False):
    trace_id: str | None
    low_confidence: bool
    floor: Share
    outcome: str | list[str] | None
    label: str | list[str] | None
    search: str | None


class ResultPage(Model):
    results: list[Result]
    next_cursor: str | None = _NEXT_CURSOR


class TracePage(Model):
    traces: list[Trace]
    next_cursor: str | None = _NEXT_CURSOR


@action(Permission.READ, "GET /api/results")
def results(
    caller: Caller,
    key: AnyKey = None,
    *,
    limit: PageSize = 100,
    cursor: Annotated[str | None, Field(pattern="^[0-9]{1,15}(\\.[0-9]{1,9}){2}$")] = None,
    **options: Unpack[ResultOptions],
) -> ResultPage:
    """Page through results, in the order that their traces were stored."""
    wanted = result_filter(key, options)
    after = stored.Cursor(*map(int, cursor.split("."))) if cursor else None
    found, last = stored.results_after(caller.store, wanted, after, limit)
    return ResultPage(results=list(found), next_cursor=".".join(map(str, last)) if last else None)


def result_filter(key: str | None, options: Mapping[str, Any]) -> ResultFilter:
    """Build the filter from the options of `results`. An export uses it too, and reads in bulk."""
    outcomes, labels = (
        [one] if isinstance(one, str) else one for one in map(options.get, ["outcome", "label"])
    )
    return fill(ResultFilter, options, classifier=key, outcomes=outcomes, labels=labels)


@action(Permission.READ, "GET /api/traces")
def traces(
    caller: Caller,
    trace_id: str | None = None,
    *,
    search: str | None = None,
    include_empty: bool = False,
    limit: PageSize = 100,
    cursor: Cursor = None,
    **scope: Unpack[Scoped],
) -> TracePage:
    """Page through traces in the order stored. One with no text needs `include_empty`, or its `trace_id`."""
    with_text = not include_empty and trace_id is None
    keys = trace_keys(
        caller.store, fill(TraceFilter, locals(), **scope), int(cursor or 0), limit + 1, with_text
    )
    found = get_traces(caller.store, keys[:limit])
    return TracePage(traces=list(found), next_cursor=str(keys[limit - 1]) if len(keys) > limit else None)
