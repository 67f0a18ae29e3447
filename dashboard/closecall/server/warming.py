"""Reads what the slow pages open with when the server starts, so that a first visit finds it cached."""

import logging
import time
from contextlib import suppress
from functools import partial

from closecall import actions
from closecall.actions.registry import Caller
from closecall.model.errors import ClosecallError
from closecall.model.results import ResultFilter
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.store.engine.sql import Store
from closecall.store.results.browsing import browse
from closecall.workflows.compare.leaderboard import contenders

_log = logging.getLogger(__name__)

# A smaller project's pages are quick anyway, and reading ahead would only delay the first of them.
_FEWEST_RESULTS = 3_000_000


def warm_cache(store: Store) -> None:
    """Read for the classifier that the pages open on. Overview is last, since a browser is most likely loading it."""
    versions = [version for version in list_versions(store) if version.results]
    if sum(version.results for version in versions) < _FEWEST_RESULTS:
        return
    start = time.monotonic()
    caller, first = Caller(store), default_versions(versions)[0]
    refs = [version.ref for version in contenders(store, first)]
    for read in (
        partial(actions.compare.compare, caller, *refs)
        if len(refs) == 2
        else partial(actions.compare.leaderboard, caller, refs),
        partial(actions.floors.calibrate, caller, first.ref),
        partial(actions.floors.report, caller, first.ref),
        partial(browse, store, first, ResultFilter(classifier=first.ref), "newest", 1, None),
        partial(actions.monitoring.rates, caller, first.ref),
    ):
        with suppress(ClosecallError):  # The page will say why, as it does when there is nothing to compare.
            read()
    _log.info(
        "The pages of %s are ready, after %.0f s of reading ahead.", first.key, time.monotonic() - start
    )
