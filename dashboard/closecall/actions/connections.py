"""Connections to models, and links to tracing tools.

Over HTTP a request gives a key itself. It never names one of the server's variables, whose value would
then be sent to the request's URL.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from closecall.actions.fields import LocalName, Moment, Secret, Yes, revealed
from closecall.actions.registry import Caller, Permission, action
from closecall.model.base import Model
from closecall.model.connections import Connection
from closecall.model.imports import ImportReport
from closecall.model.links import Link, PushReport, SavedLink, ToolName
from closecall.store.links import stored_links
from closecall.store.runs.connections import mark_default
from closecall.workflows.floors.production import confirm_removing_connection
from closecall.workflows.links import saved
from closecall.workflows.runs import connections as stored
from closecall.workflows.runs.trying import try_connection


class Probe(Model):
    """Whether a connection or a link answered."""

    works: bool
    summary: str


@action(Permission.ADMIN, "POST /api/connections")
def connect(
    caller: Caller,
    name: str,
    *,
    url: str | None = None,
    model: str | None = None,
    key: Secret = None,
    key_env: LocalName = None,
    preset: str | None = None,
    engine: Literal["auto", "decisions", "llm"] | None = None,
    default: bool = False,
    requests_per_minute: int | None = None,
    input_price: float | None = None,
    output_price: float | None = None,
    extra: Mapping[str, Any] | str | None = None,
) -> Connection:
    """Add or replace a connection. Prices are US dollars for a million tokens.

    What is left out comes from `preset`, or from the preset of this name, such as openrouter, gemini or ollama.
    """
    options = {field: value for field, value in locals().items() if field in Connection.model_fields}
    return stored.connect(caller.store, preset=preset, key=revealed(key), **options)


@action(Permission.READ, "GET /api/connections")
def connections(caller: Caller) -> list[Connection]:
    """List connections, the default first."""
    return stored.list_connections(caller.store)


@action(Permission.ADMIN, "POST /api/connections/{name}/test", command="connections test")
def test_connection(caller: Caller, name: str) -> Probe:
    """Ask a connection one small question, and remember which route its model answers on."""
    works, summary = try_connection(caller.store, name)
    return Probe(works=works, summary=summary)


@action(Permission.ADMIN, "POST /api/connections/{name}/default", command="connections default")
def set_default_connection(caller: Caller, name: str) -> None:
    """Use this connection unless a classifier names another."""
    mark_default(caller.store, stored.find_connection(caller.store, name).name)


@action(Permission.ADMIN, "DELETE /api/connections/{name}", command="connections remove")
def remove_connection(caller: Caller, name: str, *, yes: Yes = False) -> list[str]:
    """Remove a connection and its stored key. Results stay. Returns a sentence on each classifier that used it."""
    if not yes:
        confirm_removing_connection(caller.store, name)
    users = stored.users_of(caller.store, name)
    stored.remove_connection(caller.store, name)
    return users


@action(Permission.ADMIN, "POST /api/links")
def link(
    caller: Caller,
    name: str,
    *,
    to: ToolName | None = None,
    url: str | None = None,
    project: str | None = None,
    key: Secret = None,
    key_env: LocalName = None,
    dataset: str | None = None,
    every: str | None = None,
    requests_per_minute: int | None = None,
    workspace: str | None = None,
) -> SavedLink:
    """Add a link to a tracing tool, or change the fields given.

    Langfuse's key is PUBLIC:SECRET. `every` is how often the server pulls, such as 1h, or never.
    """
    changes = {field: value for field, value in locals().items() if field in Link.model_fields}
    return saved.save_link(caller.store, name, changes, revealed(key))


@action(Permission.READ, "GET /api/links")
def links(caller: Caller) -> list[SavedLink]:
    """List links, each with its last pull."""
    return stored_links(caller.store)


@action(Permission.ADMIN, "POST /api/links/{name}/test", command="links test")
def test_link(caller: Caller, name: str) -> Probe:
    """See whether a link's tool answers."""
    works, summary = saved.try_link(caller.store, name)
    return Probe(works=works, summary=summary)


@action(Permission.ADMIN, "DELETE /api/links/{name}", command="links remove")
def remove_link(caller: Caller, name: str) -> None:
    """Remove a link and its stored key. What it pulled stays."""
    saved.remove_link(caller.store, name)


@action(Permission.EDIT, "POST /api/links/{name}/pull")
def pull(caller: Caller, name: str, *, since: Moment = None, dataset: str | None = None) -> ImportReport:
    """Import a link's new traces, scores and annotations. It answers once the pull has ended."""
    from closecall.workflows.links import pulling  # It loads pandas, which is slow.

    return pulling.pull(caller.store, name, since, dataset, caller.progress, caller.wording)


@action(Permission.EDIT, "POST /api/links/{name}/push")
def push(
    caller: Caller, name: str, key: Annotated[str | None, Field(alias="classifier")] = None
) -> PushReport:
    """Write a classifier's answers and review labels onto the link's traces. With no classifier, only labels."""
    from closecall.workflows.links import pushing

    return pushing.push(caller.store, name, key, caller.progress)
