"""Builds a route from each action's signature, and gathers those that are written by hand."""

import inspect
import re
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import ConfigDict, Field, create_model

from closecall import actions
from closecall.actions.registry import Action, Caller, Permission, all_actions
from closecall.api import batches, judges, metrics, otlp, storage
from closecall.api.errors import DOCUMENTED, handle_errors
from closecall.api.requests import CurrentCaller, JsonRoute, SizeLimit, needs, refuse_ignored_fields
from closecall.model.base import Model
from closecall.model.review import QueueBatch, QueueRequest
from closecall.workflows.review.dealing import Claims, next_batch
from closecall.workflows.runs.trying import Tried


class _Fields(Model):
    """A field that has an alias goes only by that."""

    model_config = ConfigDict(validate_by_name=False)


def _as_file(html: str) -> HTMLResponse:
    return HTMLResponse(html, headers={"Content-Disposition": 'attachment; filename="weekly.html"'})


def _as_rows(tried: list[Tried]) -> list[dict[str, Any]]:
    return [one.row for one in tried]


# These reply with something other than the action's own result.
_REPLIES: dict[Action[Any, Any], Callable[[Any], Any]] = {
    actions.monitoring.weekly: _as_file,
    actions.classifiers.try_classifier: _as_rows,
}


def create_api() -> FastAPI:
    """Build the application. The caller sets `state.store` before the first request."""
    # FastAPI causes this warning and hides it, but not for models like ours that are built on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute with value")
    api = FastAPI(
        title="Closecall",
        version=version("closecall"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Both viewers load from a CDN.
        redoc_url=None,
        responses=DOCUMENTED,
    )
    api.state.kept_open, api.state.metrics = {}, metrics.Metrics()
    handle_errors(api)
    api.add_middleware(SizeLimit)
    router, claims = APIRouter(route_class=JsonRoute), Claims()

    @api.post("/mcp", include_in_schema=False)
    def agent(request: Request, caller: CurrentCaller) -> Response:
        from closecall.mcp.serving import HttpReply  # Slow to load, and most servers never need it.

        return HttpReply(caller, may_write="authorization" in request.headers)

    @router.post("/api/reviews/queue", include_in_schema=False)
    def deal_traces(request: QueueRequest, caller: CurrentCaller) -> QueueBatch:
        """The Review page's own route."""
        caller.require(Permission.READ if request.queue.sample is None else Permission.LABEL)
        own = request.but(reviewer=caller.person or request.reviewer)
        return next_batch(caller.store, own, claims, only_own=bool(caller.labeller))

    for declared in all_actions():
        if declared.route:
            _add_route(router, declared, declared.route)
    api.include_router(router, dependencies=[Depends(refuse_ignored_fields)])
    api.include_router(
        batches.router, dependencies=[Depends(needs(Permission.SEND)), Depends(refuse_ignored_fields)]
    )
    api.include_router(judges.router, dependencies=[Depends(needs(Permission.EDIT))])
    for routes in (otlp.router, metrics.router, storage.router):
        api.include_router(routes)
    return api


def _add_route(router: APIRouter, declared: Action[Any, Any], route: str) -> None:
    method, _, address = route.partition(" ")
    path, _, in_query = address.partition("?")
    in_path = re.findall(r"{(\w+)", path)
    parts: dict[str, Any] = {"caller": CurrentCaller}
    names: dict[str, str] = {}  # The action's name for each part of the request that is one field.
    query: dict[str, Any] = {}
    body: dict[str, Any] = {}
    for name, field in declared.request.model_fields.items():
        parameter, public = declared.parameters[name], field.alias or name
        default = ... if field.is_required() else parameter.default
        if name in declared.local:
            continue
        if public in in_path and public not in parts:
            parts[public], names[public] = field.annotation, name
        elif method in ("POST", "PUT") and public not in in_query.split("&"):
            body[name] = (parameter.annotation, default)
        elif list[str] in get_args(field.annotation):  # A query can hold a list, and no other collection.
            query[name] = (list[str], Field(default=[], description=field.description))
        else:
            query[name] = (parameter.annotation, default)

    title = declared.name.title().replace("_", "")
    if query:
        parts["query"] = Annotated[create_model(f"{title}Query", __base__=_Fields, **query), Query()]
    if len(body) == 1 and hasattr(
        declared.request.model_fields[only := next(iter(body))].annotation, "model_fields"
    ):
        parts["body"], names["body"] = body[only][0], only
    elif body:
        parts["body"] = create_model(f"{title}Body", __base__=_Fields, **body)
    may_be_empty = all(default is not ... for _, default in body.values())
    reply = _REPLIES.get(declared)

    def endpoint(caller: Caller, **given: Any) -> Any:
        fields: dict[str, Any] = {}
        for part, value in given.items():
            fields |= {names[part]: value} if part in names else vars(value) if value else {}
        result = declared(caller, **fields)
        return reply(result) if reply else result

    returns = inspect.signature(reply or declared.body).return_annotation
    endpoint.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(
                part,
                inspect.Parameter.KEYWORD_ONLY,
                annotation=annotation,
                default=None if part == "body" and may_be_empty else inspect.Parameter.empty,
            )
            for part, annotation in parts.items()
        ],
        return_annotation=returns,
    )
    router.add_api_route(
        path,
        endpoint,
        methods=[method],
        name=declared.name,
        operation_id=declared.name,
        description=declared.__doc__,
        tags=[declared.body.__module__.rpartition(".")[2]],
        dependencies=[Depends(needs(declared.permission))],
        status_code=declared.status or (204 if returns is None else 200),
        **({"response_class": HTMLResponse} if returns is HTMLResponse else dict[str, Any]()),
    )
