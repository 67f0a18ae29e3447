"""The time that the real pages spend in the store, and that `compare` and `calibrate` take."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bare import SEARCH, bare_seconds
from benchmarks.figures import Figure, seconds, typical
from benchmarks.workspace import Workspace
from closecall.model.review import Queue, QueueRequest
from closecall.store.engine.database import Database, opened
from closecall.store.engine.sql import Operation
from closecall.workflows.compare.comparing import compare
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.review.claims import Claims
from closecall.workflows.review.dealing import next_batch

_SEARCHING = "Results, searching the text"
_PAGES = ["Overview", "Results", "Review", "Compare", "Calibrate", "Data"]


class _TimedStore:
    def __init__(self, database: Database) -> None:
        self.path = database.path
        self.seconds = 0.0
        self._database = database

    def execute(self, operation: Operation[Any, Any], arguments: Mapping[str, Any]) -> Any:
        start = time.perf_counter()
        result = self._database.execute(operation, arguments)
        self.seconds += time.perf_counter() - start
        return result

    def hold(self) -> AbstractContextManager[object]:
        return self._database.hold()


def measure_pages(workspace: Workspace) -> Iterator[Figure]:
    names = [*_PAGES, _SEARCHING]
    usual, bare = _page_seconds(workspace.project("1M"), names), bare_seconds(workspace.project("1M"), names)
    for name in names:
        yield Figure(
            f"Data at 1M: {name}", usual[name] * 1e3, "ms", most=300, bare=bare[name] * 1e3, within=3
        )
    for project in ("10M", "10M each", "255 labels"):
        path = workspace.project(project)
        own, bare = _page_seconds(path, _PAGES), bare_seconds(path, _PAGES)
        for name in _PAGES:
            yield Figure(f"Data at {project}: {name}", own[name] * 1e3, "ms", bare=bare[name] * 1e3)
            if project == "10M each":
                yield Figure("  against 1M", own[name] / usual[name], "x", most=12)


def measure_analysis(workspace: Workspace) -> Iterator[Figure]:
    usual = {}
    for project in ("1M", "1M all gold", "10M each"):
        path = workspace.project(project)
        with opened(path) as store:
            works = {
                "compare": partial(compare, store, "topic", "rival"),
                "calibrate": partial(calibrate, store, "topic", max_error=0.05),
            }
            own = {name: typical(partial(seconds, work)) for name, work in works.items()}
        usual = usual or own
        for name, bare in bare_seconds(path, list(works)).items():
            tenfold = project == "10M each"
            yield Figure(f"{name} at {project}", own[name], "s", most=None if tenfold else 1, bare=bare)
            if tenfold:
                yield Figure("  against 1M", own[name] / usual[name], "x", most=12)


def _page_seconds(project: Path, names: list[str]) -> dict[str, float]:
    from streamlit.testing.v1 import AppTest

    from closecall.ui.shared import session

    logging.getLogger("streamlit.runtime.scriptrunner_utils.script_run_context").disabled = True

    def run(name: str) -> float:
        store = _TimedStore(database)
        session.attach(store)
        app = AppTest.from_function(_script, args=(name.partition(",")[0].lower(),), default_timeout=600)
        if name == _SEARCHING:
            app.query_params["search"] = SEARCH
        app.run()
        assert not app.exception, app.exception
        assert not app.error, app.error
        if name == "Review":  # The page's component asks for its traces itself.
            queue = Queue(kind="low_confidence", classifier="topic")
            assert next_batch(store, QueueRequest(queue=queue, reviewer="bench"), Claims()).cards
        return store.seconds

    with opened(project) as database:
        return {name: typical(partial(run, name)) for name in names}


def _script(name):
    """Streamlit runs this function's source alone."""
    import importlib

    import streamlit as st

    from closecall.ui.shared.components import component
    from closecall.ui.shared.pages import PAGE_NAMES, page

    component.cache_clear()  # Each test app has a registry of its own.
    st.navigation([page(each) for each in PAGE_NAMES])
    importlib.import_module(f"closecall.ui.{name}.page").show()
