"""Saving links and their keys, and opening one."""

import os
from collections.abc import Mapping
from datetime import timedelta
from itertools import islice
from typing import Any

from closecall.importers.links import TOOLS as CLIENTS
from closecall.importers.links.tool import Tool
from closecall.model.base import now
from closecall.model.definitions import listed
from closecall.model.errors import ClosecallError, InputError, NotFoundError, Remedy
from closecall.model.links import TOOLS, Link, LinkError, SavedLink
from closecall.store.engine.sql import Store
from closecall.store.links import delete_link, put_link, stored_links
from closecall.workflows import keys

_PUBLIC_KEY_ENV = "LANGFUSE_PUBLIC_KEY"


def find_link(store: Store, name: str) -> SavedLink:
    links = {link.name: link for link in stored_links(store)}
    if name not in links:
        known = f" The links are {listed(links)}." if links else ""
        raise NotFoundError(f"There is no link called {name}.{known}", Remedy("To add one", "link", "NAME"))
    return links[name]


def save_link(store: Store, name: str, changes: Mapping[str, Any], key: str | None = None) -> SavedLink:
    """Add a link, or change the fields given. A new URL inherits no variable and no stored key."""
    given = {field: value for field, value in changes.items() if value is not None}
    before = next((link for link in stored_links(store) if link.name == name.strip()), None)
    if before and given.get("to", before.to) == before.to:
        start = before.model_dump(include=set(Link.model_fields))
    elif usual := TOOLS.get(given.get("to", "")):
        start = {"name": name, "url": usual.url, "key_env": usual.key_env}
    else:
        raise InputError("Say which tool it leads to.", Remedy("To do so", option="to", value="phoenix"))
    if str(given.get("url", start["url"])).strip().rstrip("/") != start["url"]:
        start["key_env"] = None
    blank = {field: None for field, value in given.items() if value in ("", "never")}
    link = Link.parse(start | given | blank)
    keys.refuse_pasted_keys(link, "name", "url", "project", "key_env")
    put_link(store, keys.keep_key(store, link, key))
    return find_link(store, link.name)


def remove_link(store: Store, name: str) -> None:
    """Remove a link and its key. The traces that it pulled stay."""
    keys.drop_key(store, find_link(store, name))
    delete_link(store, name)


def open_tool(store: Store, link: Link) -> Tool:
    key = keys.key_of(store, link)
    if key and link.to == "langfuse" and ":" not in key:
        if link.url != TOOLS[link.to].url:  # No variable follows a link to a URL of its own unasked.
            raise LinkError("Langfuse needs two keys. At a URL of your own, give both as PUBLIC:SECRET.")
        if not (public := os.environ.get(_PUBLIC_KEY_ENV, "").strip()):
            raise LinkError(
                f"Langfuse needs two keys. Set {_PUBLIC_KEY_ENV} too, or give both as PUBLIC:SECRET."
            )
        key = f"{public}:{key}"
    return CLIENTS[link.to](link, key)


def try_link(store: Store, name: str) -> tuple[bool, str]:
    """Test a link. Return whether the tool answered, and a sentence for the user."""
    link = find_link(store, name)
    try:
        with open_tool(store, link) as tool:
            found = any(islice(tool.spans(now() - timedelta(days=7), now()), 1))
    except ClosecallError as error:
        return False, error.message
    return True, f"{link.title} answered, and has {'' if found else 'no '}traces from the last 7 days."
