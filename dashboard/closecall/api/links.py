"""Links to tracing tools. A request gives a key itself, and never names one of the server's variables."""

from fastapi import APIRouter, Request
from pydantic import Field, SecretStr

from closecall.api.bodies import JsonRoute
from closecall.api.dependencies import CurrentStore
from closecall.api.errors import over_http
from closecall.model.base import Model
from closecall.model.imports import ImportReport
from closecall.model.links import PushReport, SavedLink, ToolName

router = APIRouter(route_class=JsonRoute, tags=["links"])


class LinkRequest(Model):
    name: str
    to: ToolName | None = None
    url: str | None = None
    project: str | None = None
    key: SecretStr | None = Field(
        default=None, description="Kept outside the database. Langfuse: PUBLIC:SECRET."
    )
    dataset: str | None = None
    every: str | None = Field(default=None, description="Such as 1h, or never.")
    requests_per_minute: int | None = None


class PullRequest(Model):
    since: str | None = None
    dataset: str | None = None


class PushRequest(Model):
    classifier: str


@router.get("/api/links")
def get_links(store: CurrentStore) -> list[SavedLink]:
    from closecall.workflows.links import saved  # The importers are slow to load, and may never be needed.

    return saved.list_links(store)


@router.post("/api/links")
def post_link(link: LinkRequest, store: CurrentStore) -> SavedLink:
    """Add a link, or change the fields given."""
    from closecall.workflows.links import saved

    key = link.key.get_secret_value() if link.key else None
    return saved.save_link(store, link.name, link.model_dump(exclude={"name", "key"}), key)


@router.delete("/api/links/{name}", status_code=204)
def delete_link(name: str, store: CurrentStore) -> None:
    """What it pulled stays."""
    from closecall.workflows.links import saved

    saved.remove_link(store, name)


@router.post("/api/links/{name}/pull")
def pull(name: str, store: CurrentStore, request: Request, wanted: PullRequest | None = None) -> ImportReport:
    """Answers once the pull has ended."""
    from closecall.workflows.links import pulling

    wanted = wanted or PullRequest()
    return pulling.pull(
        store, name, wanted.since, wanted.dataset, wording=lambda one: over_http(one, request)
    )


@router.post("/api/links/{name}/push")
def push(name: str, wanted: PushRequest, store: CurrentStore) -> PushReport:
    """Write a classifier's answers and review labels onto the traces that the link brought."""
    from closecall.workflows.links import pushing

    return pushing.push(store, name, wanted.classifier)
