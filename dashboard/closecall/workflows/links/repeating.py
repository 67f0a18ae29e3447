"""The server's job: pulls each link whose time has come."""

from contextlib import suppress
from datetime import timedelta

from closecall.model.base import now
from closecall.model.errors import ClosecallError
from closecall.store.engine.sql import Store
from closecall.store.links import stored_links

_SHORT_OVERLAP = timedelta(hours=1)


def pull_due_links(store: Store) -> None:
    """A failure is kept on its link, and tried again at the next turn."""
    for link in stored_links(store):
        if link.every and (link.tried_at is None or link.tried_at + link.every <= now()):
            from closecall.workflows.links.pulling import OVERLAP, pull  # Slow to load, and seldom needed.

            # Only the day's first reads a whole day again.
            is_same_day = link.pulled_until and link.pulled_until.date() == now().date()
            with suppress(ClosecallError):
                pull(store, link.name, overlap=_SHORT_OVERLAP if is_same_day else OVERLAP)
