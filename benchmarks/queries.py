"""The time that the real pages spend in the store, and that the estimates take, with nothing remembered."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import seeded
from benchmarks.bare import SEARCH, bare_seconds
from benchmarks.figures import Figure, seconds, typical
from benchmarks.workspace import Workspace
from closecall import actions
from closecall.actions.registry import Caller
from closecall.model.review import Queue, QueueRequest
from closecall.model.samples import SampleRequest
from closecall.store.engine.cache import QueryCache
from closecall.store.engine.database import Database, opened
from closecall.store.engine.sql import Operation
from closecall.workflows.compare.comparing import compare
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.calibration_data import FloorCurves, load_calibration_data
from closecall.workflows.floors.slices import weak_slices
from closecall.workflows.rates.estimating import rates
from closecall.workflows.review.dealing import Claims, next_batch
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import all_samples, start_sample

_SAMPLES = 100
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
    for project in ("1M", "10M each", "255 labels"):
        path, names = workspace.project(project), [*_PAGES, *[_SEARCHING] * (project == "1M")]
        own, bare = _page_seconds(path, names), bare_seconds(path, names)
        for name in names:
            yield Figure(
                f"First visit's data at {project}: {name}", own[name] * 1e3, "ms", bare=bare[name] * 1e3
            )


def measure_analysis(workspace: Workspace) -> Iterator[Figure]:
    for project in ("1M", "1M all gold", "10M each"):
        path = workspace.copy(project)
        with opened(path) as store:
            works: dict[str, Callable[[], object]] = {
                "compare": partial(compare, store, "topic", "rival"),
                "calibrate": partial(calibrate, store, "topic", max_error=0.05),
                "rates": partial(rates, store, "topic"),
                "the worst slices": partial(_worst_slices, store),
            }
            own = {name: typical(partial(_afresh, store, work)) for name, work in works.items()}
            if project != "1M all gold":  # It has nothing to sample.
                own |= _sample_seconds(store)
        bare = bare_seconds(path, ["compare", "calibrate"])
        for name, took in own.items():
            yield Figure(f"{name} at {project}", took, "s", bare=bare.get(name))
            if name == "calibrate" and project != "1M all gold":
                yield Figure("  against DuckDB", took / bare[name], "x", most=4)
            if name not in bare:
                yield Figure("  against calibrate", took / own["calibrate"], "x", most=2)


def measure_samples(workspace: Workspace) -> Iterator[Figure]:
    """List 100 samples of different periods, each time after one more label."""
    with opened(workspace.copy("1M")) as store:
        store.is_served = True
        found = load_calibration_data(store, "topic").chooser.whole.survey
        step = (found.until - found.since) / _SAMPLES
        for number in range(_SAMPLES):
            since = found.since + number * step
            last = actions.samples.sample(Caller(store), "topic", size=50, since=since, until=since + step)

        def after_a_label(most: int) -> float:
            (row,) = actions.samples.next_to_label(Caller(store), last.id, size=1)
            said = {
                "trace_id": row.trace_id,
                "dataset": row.dataset,
                "question": last.question,
                "reviewer": "bench",
            }
            actions.review.review(Caller(store), **said, label=seeded.label_names(8)[0], sample=last.id)
            return seconds(lambda: all_samples(store, most=most))

        one, many = (typical(partial(after_a_label, most)) for most in (1, _SAMPLES))
    yield Figure("Listing one sample after a label, at 1M", one, "s")
    yield Figure(f"Listing {_SAMPLES} samples after a label", many, "s")
    yield Figure("  against one", many / one, "x", most=3)


def _afresh(database: Database, work: Callable[[], object]) -> float:
    # Opening it again would also empty DuckDB's buffers, which the bare SQL keeps.
    database._cache = QueryCache()
    return seconds(work)


def _worst_slices(store: Database) -> None:
    evidence = load_calibration_data(store, "topic")
    weak_slices(FloorCurves(evidence, evidence.for_accuracy.usable[0]))


def _sample_seconds(store: Database) -> dict[str, float]:
    request, started = SampleRequest(classifier="topic", max_error=0.02), []
    starting = _afresh(store, lambda: started.append(start_sample(store, request)))
    listing = typical(partial(_afresh, store, partial(next_to_label, store, started[0].id, 50)))
    return {"starting a sample": starting, "the next traces to label": listing}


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
        _afresh(database, app.run)
        assert not app.exception, app.exception
        assert not app.error, app.error
        if name == "Review":  # The page's component asks for its traces itself.
            queue = Queue(kind="low_confidence", classifier="topic")
            assert next_batch(store, QueueRequest(queue=queue, reviewer="bench"), Claims()).cards
        return store.seconds

    with opened(project) as database:
        database.is_served = True
        return {name: typical(partial(run, name)) for name in names}


def _script(name):
    """Streamlit runs this function's source alone."""
    import importlib

    import streamlit as st

    from closecall.ui.shared.drawing import component
    from closecall.ui.shared.pages import PAGE_NAMES, page

    component.cache_clear()  # Each test app has a registry of its own.
    st.navigation([page(each) for each in PAGE_NAMES])
    importlib.import_module(f"closecall.ui.{name}.page").show()
