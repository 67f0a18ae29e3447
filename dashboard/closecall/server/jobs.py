"""Work that the server repeats in the background."""

import importlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from closecall.model.errors import ClosecallError
from closecall.store.engine.sql import Store

_log = logging.getLogger(__name__)

# Module, function and seconds between calls. Imported in their threads, so that they do not delay start-up.
_JOBS = [
    ("closecall.workflows.runs.live", "classify_new_traces", 2),
    ("closecall.workflows.monitoring.alerts", "check_alerts", 10),
    ("closecall.workflows.links.repeating", "pull_due_links", 10),
    ("closecall.workflows.samples.watch", "start_due_periods", 30),
]


@contextmanager
def running_jobs(store: Store) -> Iterator[None]:
    stopping = threading.Event()
    for job in _JOBS:
        threading.Thread(target=_repeat, args=(store, stopping, *job), name=job[1], daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _repeat(store: Store, stopping: threading.Event, module: str, function: str, seconds: float) -> None:
    last_failure = None
    while not stopping.wait(seconds):
        try:
            getattr(importlib.import_module(module), function)(store)
            last_failure = None
        except Exception as error:
            if not stopping.is_set() and str(error) != last_failure:
                _log.warning("%s failed: %s", function, error, exc_info=not isinstance(error, ClosecallError))
            last_failure = str(error)
