"""The key of a connection or a link: in a variable, or in the secrets file and bound to its URL."""

import os
from typing import TypeVar

from closecall.model.connections import AccessError, Endpoint, looks_like_credential
from closecall.model.errors import InputError
from closecall.model.links import Link
from closecall.store.engine.secrets import drop_secret, read_secret, save_secret
from closecall.store.engine.sql import Store

E = TypeVar("E", bound=Endpoint)


def refuse_pasted_keys(endpoint: Endpoint, *fields: str) -> None:
    for field in fields:
        if looks_like_credential(getattr(endpoint, field) or ""):
            raise InputError(
                f"{field}: this looks like a key. Put the key in an environment variable instead."
            )


def keep_key(store: Store, endpoint: E, key: str | None) -> E:
    """Store an endpoint's key in place of its variable. With no new key, a stored one stays only with its URL."""
    if key:
        save_secret(store, _secret_name(endpoint), _usable(key, "The key"), endpoint.url)
        return endpoint.model_copy(update={"key_env": None})
    if endpoint.key_env or not has_stored_key(store, endpoint):
        drop_key(store, endpoint)
    return endpoint


def drop_key(store: Store, endpoint: Endpoint) -> None:
    drop_secret(store, _secret_name(endpoint))


def has_stored_key(store: Store, endpoint: Endpoint) -> bool:
    return read_secret(store, _secret_name(endpoint), endpoint.url) is not None


def describe_key(store: Store, endpoint: Endpoint) -> str:
    """Say where an endpoint's key comes from, without showing the key."""
    if endpoint.key_env:
        return endpoint.key_env + ("" if os.environ.get(endpoint.key_env, "").strip() else " (not set)")
    return "stored" if has_stored_key(store, endpoint) else "none"


def key_of(store: Store, endpoint: Endpoint) -> str | None:
    if endpoint.key_env is None:
        return read_secret(store, _secret_name(endpoint), endpoint.url)
    key = _usable(os.environ.get(endpoint.key_env, ""), endpoint.key_env)
    if not key:
        raise AccessError(
            f"{_kind(endpoint).capitalize()} {endpoint.name} reads its key from {endpoint.key_env}, which is not "
            "set here. Set it, or enter the key in Settings."
        )
    return key


def _kind(endpoint: Endpoint) -> str:
    return "link" if isinstance(endpoint, Link) else "connection"


def _secret_name(endpoint: Endpoint) -> str:
    return f"{_kind(endpoint)}:{endpoint.name}"


def _usable(key: str, source: str) -> str:
    key = key.strip().removeprefix("Bearer ")
    if " " in key or not key.isascii() or not key.isprintable():
        raise InputError(
            f"{source} holds a space, a line break or a character that no key has. Copy it again."
        )
    return key
