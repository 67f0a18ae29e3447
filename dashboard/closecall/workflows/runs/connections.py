"""Saving connections and their keys, and choosing the one that a classifier runs on."""

import os
from collections.abc import Mapping
from typing import Any

from closecall.model.connections import (
    PRESETS,
    TYPESAFE_KEY_ENV,
    TYPESAFE_MODEL,
    TYPESAFE_URL,
    Connection,
    RemoteEngine,
    Route,
    azure_fields,
    is_decision_model,
)
from closecall.model.definitions import ISSUE_CLASS_KEY, Definition, listed
from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.store.classifiers.catalog import list_classifiers, list_versions
from closecall.store.engine.sql import Store
from closecall.store.runs.connections import (
    delete_connection,
    put_connection,
    stored_connections,
)
from closecall.store.runs.deployments import list_deployments
from closecall.workflows.keys import drop_key, keep_key, refuse_pasted_keys

# The connection that TYPESAFE_API_KEY alone provides.
ENVIRONMENT = "typesafe-env"
ADD_CONNECTION = Remedy("To add a connection", "connect", "NAME")


class NoConnectionError(InputError):
    """No connection can answer the classifier."""


def list_connections(store: Store) -> list[Connection]:
    """List the connections, with the default first: the marked one, the environment's or the oldest."""
    connections = [*filter(None, [_from_environment()]), *stored_connections(store)]
    connections.sort(key=lambda connection: not connection.default)
    return [found.but(default=position == 0) for position, found in enumerate(connections)]


def find_connection(store: Store, name: str) -> Connection:
    connections = {connection.name: connection for connection in list_connections(store)}
    if name not in connections:
        known = f" The connections are {listed(connections)}." if connections else ""
        raise NotFoundError(f"There is no connection called {name}.{known}", ADD_CONNECTION)
    return connections[name]


def connect(
    store: Store, name: str, preset: str | None = None, key: str | None = None, **options: Any
) -> Connection:
    """Add or replace a connection. Options that are None come from `preset`, or the preset of that name."""
    if preset is not None and preset not in PRESETS:
        raise InputError(
            f"There is no preset called {preset}. The presets are {listed(PRESETS, len(PRESETS))}."
        )
    usual = PRESETS.get(preset or name.lower(), PRESETS["custom"])
    given = {option: value for option, value in options.items() if value is not None}
    if usual.model and given.get("model", usual.model) == usual.model:  # Also behind a proxy's URL.
        given = {"model": usual.model, "engine": usual.engine} | given
    return save_connection(store, changed_connection(usual.draft(name), given), key)


def changed_connection(start: Connection, changes: Mapping[str, Any]) -> Connection:
    """Apply changes to a connection. A new URL keeps only the name, so no key follows it there."""
    changes = {**changes, **azure_fields(str(changes.get("url", "")))}
    moved = str(changes.get("url", start.url)).strip().rstrip("/") != start.url
    fields = start.model_dump(include={"name"} if moved else None) | dict(changes)
    for option, example in (("url", "BASE"), ("model", "ID")):
        if not fields.get(option):
            raise InputError(
                f"The connection has no {option}.", Remedy("To give one", option=option, value=example)
            )
    return Connection.parse(fields)


def save_connection(store: Store, connection: Connection, key: str | None = None) -> Connection:
    """Add or replace a connection. The first is the default, and a new URL drops the stored key."""
    if connection.name == ENVIRONMENT:
        raise InputError(f"{ENVIRONMENT} comes from {TYPESAFE_KEY_ENV}. Choose another name.")
    refuse_pasted_keys(connection, "name", "url", "model", "key_env")
    others = list_connections(store)
    default = connection.default or not others or others[0].name == connection.name
    same = (connection.name, connection.url, connection.model, connection.engine)
    api = next((one.api for one in others if (one.name, one.url, one.model, one.engine) == same), None)
    connection = keep_key(store, connection.but(default=default, api=api), key)
    put_connection(store, connection)
    return connection


def users_of(store: Store, name: str) -> list[str]:
    """Describe what would stop, or go elsewhere, without this connection."""
    with store.hold():
        live = [one.classifier for one in list_deployments(store) if one.connection == name]
        users = [f"{key} is live on it, and waits without it" for key in live]
        for classifier in list_classifiers(store):
            saved = classifier.definition
            if saved is None or classifier.key in live:
                continue
            answerers = [one.answerer for one in list_versions(store, classifier.key) if one.answerer]
            if saved.connection == name:
                users.append(f"{classifier.key} names it, and cannot run without it")
            elif not saved.connection and answerers and answerers[-1].connection == name:
                users.append(f"{classifier.key} last ran on it, and gets a new version on another")
    return users


def remove_connection(store: Store, name: str) -> None:
    if (connection := find_connection(store, name)).name == ENVIRONMENT:
        raise InputError(f"{ENVIRONMENT} comes from the environment. Unset {TYPESAFE_KEY_ENV} to remove it.")
    delete_connection(store, name)
    drop_key(store, connection)


def chat_connection(store: Store) -> Connection | None:
    """Return the default connection if it serves a chat model, or else the oldest that does."""
    return next((found for found in list_connections(store) if found.engine_for() == "llm"), None)


def route_for(store: Store, definition: Definition, connection: str | None = None) -> Route:
    """Choose a classifier's connection: `connection`, else its own, else the first that suits it."""
    name = connection or definition.connection
    candidates = [find_connection(store, name)] if name else list_connections(store)
    chosen = _best_suited(definition, candidates)
    if chosen is None:
        raise NoConnectionError(_what_is_needed(definition, name), ADD_CONNECTION)
    model = definition.model or chosen.model
    return Route(chosen, chosen.api_for(_fixed_engine(definition) or chosen.engine_for(model), model), model)


def _needs_chat(definition: Definition) -> bool:
    return definition.reason or definition.key == ISSUE_CLASS_KEY


def _fixed_engine(definition: Definition) -> RemoteEngine | None:
    if _needs_chat(definition) or definition.engine == "llm":
        return "llm"
    return "decisions" if definition.engine == "decisions" else None


def _best_suited(definition: Definition, candidates: list[Connection]) -> Connection | None:
    wanted = _fixed_engine(definition)
    if wanted is None and definition.model:
        wanted = "decisions" if is_decision_model(definition.model) else "llm"
    if _needs_chat(definition):
        candidates = [found for found in candidates if found.engine_for(definition.model) == "llm"]
    # Of equals, the first is the default. A gateway may serve both formats, so it is the last resort.
    return min(
        candidates,
        key=lambda found: wanted not in (None, found.engine_for()) and found.model != definition.model,
        default=None,
    )


def _what_is_needed(definition: Definition, named: str | None) -> str:
    if not _needs_chat(definition):
        advice = f"There is no connection to run {definition.key} on, and {TYPESAFE_KEY_ENV} is not set."
        if definition.kind == "choice" and not definition.taxonomy:
            advice += " If its labels are topics, the built-in engine (`engine: local`) needs none."
        return advice
    why = (
        "writes reasons"
        if definition.reason
        else "judges failure modes, which the built-in engine can only guess"
    )
    lack = f"{named} serves a decision model" if named else "there is none"
    return f"{definition.key} {why}. It needs a connection to a chat model, and {lack}."


def _from_environment() -> Connection | None:
    if not os.environ.get(TYPESAFE_KEY_ENV, "").strip():
        return None
    fields = {
        "name": ENVIRONMENT,
        "url": os.environ.get("TYPESAFE_BASE_URL", "").strip() or TYPESAFE_URL,
        "model": os.environ.get("TYPESAFE_DEFAULT_MODEL", "").strip() or TYPESAFE_MODEL,
    }
    try:
        return Connection.parse(fields | {"key_env": TYPESAFE_KEY_ENV, "engine": "decisions"})
    except InputError as error:
        raise error.at("Check TYPESAFE_BASE_URL and TYPESAFE_DEFAULT_MODEL") from None
