"""The dashboard in Chromium, which shares the machine with the server."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import cycle
from statistics import median

from playwright.sync_api import Page

from benchmarks import ingesting, rate_limit
from benchmarks.figures import Figure, peak_mb, typical
from benchmarks.painting import go_to, open_page, seconds_to_paint
from benchmarks.workspace import MILLION, Workspace
from support.serving import Server, launch_browser, watched_page

_CHARTED = ["Results", "Compare", "Calibrate", "Overview"]
_PAGES = ["Traces", "Review", "Improve", "Classifiers", "Data", "Settings", *_CHARTED]
_LARGEST = "10M each"
_ROUNDS = 5
_PRESSES = 40


def measure_idle(workspace: Workspace) -> Iterator[Figure]:
    small: dict[str, float] = {}
    for project in ("1,000", "1M", _LARGEST, "255 labels"):
        with (
            launch_browser() as browser,
            Server(workspace.imported_copy(project)) as server,
            watched_page(browser) as page,
        ):
            if project == _LARGEST:
                yield Figure(
                    f"Reading ahead at {project}", ingesting.wait_for_reading_ahead(server, workspace), "s"
                )
            open_page(page, server.url)
            first = {title: go_to(page, title) for title in _PAGES}
            again = _clicks(page, _PAGES)
            small = small or again
            for title in _PAGES:
                yield Figure(f"Click at {project}: {title}", again[title], "s")
                if project == _LARGEST and title in _CHARTED:
                    yield Figure("  against 1,000", again[title] / small[title], "x", most=1.5)
            yield Figure(
                f"  slowest first visit: {max(first, key=first.get)}", max(first.values()), "s", most=3
            )
            yield Figure("  a filter on Results", _filter(page), "s")
            yield Figure("  floor slider: its figures and charts", _slide(page), "ms", most=50)
            advances, saves = _review(page)
            yield Figure("  review: key to next trace", median(advances), "ms", most=50)
            yield Figure("  review: save", median(saves), "ms", most=50)
            if project == _LARGEST:
                with ingesting.batch_each_second(server):
                    for title in _CHARTED:  # The reviews above lie all over the data.
                        go_to(page, title)
                    for title, took in _clicks(page, _CHARTED).items():
                        yield Figure(f"  with a batch each second: {title}", took, "s")
                        yield Figure("    against 1,000", took / small[title], "x", most=2.5)
            yield Figure("  server's peak memory", peak_mb(server.process.pid), "MB", most=1_100)


def _clicks(page: Page, titles: list[str]) -> dict[str, float]:
    rounds = [{title: go_to(page, title) for title in titles} for _ in range(_ROUNDS)]
    return {title: median(times[title] for times in rounds) for title in titles}


def measure_busy(workspace: Workspace) -> Iterator[Figure]:
    """Commands that send their writes to the server, while someone goes from page to page and reviews."""
    file = workspace.results_file(workspace.scaled(MILLION), "jsonl")
    project = workspace.copy("1M")
    rate_limit.define_classifiers(project)
    traces = max(round(60 * rate_limit.REQUESTS_PER_SECOND * workspace.scale), 20)
    commands = {
        "an import of 1M": ["import", str(file), "--classifier", "late"],
        "a run": ["run", *rate_limit.KEYS, "--limit", str(traces), "--yes"],
    }
    with (
        rate_limit.provider() as fake,
        launch_browser() as browser,
        Server(project) as server,
        watched_page(browser) as page,
    ):
        open_page(page, server.url)
        for title in _PAGES:
            go_to(page, title)
        for work, command in commands.items():
            times = _use_during(page, [*command, "--db", str(project)], fake.env)
            yield Figure(f"Click at 1M during {work}", median(times["clicks"]), "s")
            yield Figure("  slowest", max(times["clicks"]), "s")
            yield Figure("  review: key to next trace", median(times["advances"]), "ms")
            yield Figure("  review: slowest save", max(times["saves"]), "ms")
        yield Figure("Server's peak memory", peak_mb(server.process.pid), "MB", most=2_000)


def _use_during(page: Page, command: list[str], env: Mapping[str, str]) -> dict[str, list[float]]:
    times = defaultdict(list)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        [sys.executable, "-m", "closecall", *command], env={**os.environ, **env}, **quiet
    ) as job:
        while not times or job.poll() is None:
            times["clicks"] += [go_to(page, title) for title in _CHARTED]
            advances, saves = _review(page, presses=5)
            times["advances"] += advances
            times["saves"] += saves
    assert job.returncode == 0, command
    return times


def _filter(page: Page) -> float:
    """Turning the low-confidence filter on, and off again, whichever is slower."""
    go_to(page, "Results")
    click = page.get_by_role("button", name="Low confidence").click
    return typical(lambda: max(seconds_to_paint(page, "Results", click) for _ in range(2)))


def _slide(page: Page) -> float:
    """Milliseconds from pressing the track until its figures and charts are painted."""
    go_to(page, "Calibrate")
    page.evaluate("watchChanges('.tile .value')")  # The charts' marks move in the same frame.
    box = page.get_by_role("slider").bounding_box()
    places = cycle((0.5, 0.6, 0.8, 0.55, 0.7))

    def move() -> None:
        page.mouse.click(box["x"] + box["width"] * next(places), box["y"] + box["height"] / 2)

    typical(lambda: seconds_to_paint(page, "Calibrate", move), 9)
    return median(page.evaluate("delays"))


def _review(page: Page, presses: int = _PRESSES) -> tuple[list[float], list[float]]:
    """Accepts five traces a second. Milliseconds until each next one is painted, and until each is stored."""
    go_to(page, "Review")
    page.evaluate("performance.clearResourceTimings(); watchChanges('#trace-id')")
    for _ in range(presses):
        page.keyboard.press("Enter")
        page.wait_for_timeout(200)
    page.locator("#save-state").filter(has_text="saved").wait_for()
    saves = "performance.getEntriesByType('resource').filter(entry => entry.name.endsWith('/api/reviews'))"
    return page.evaluate(f"[delays, {saves}.map(entry => entry.duration)]")
