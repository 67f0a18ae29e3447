"""How soon the command answers, and how soon the server has a page on the screen."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks.figures import Figure, closecall, typical
from benchmarks.painting import open_page
from benchmarks.workspace import Workspace
from support.serving import Server, launch_browser, watched_page


def measure(workspace: Workspace) -> Iterator[Figure]:
    yield Figure("closecall --help", typical(lambda: closecall("--help").seconds), "s", most=0.4)
    with launch_browser() as browser:

        def first_page(project: str | None) -> float:
            path = workspace.project(project) if project else workspace.empty()
            with watched_page(browser) as page:  # A new profile, with nothing cached.
                start = time.time()
                with Server(path) as server:
                    return open_page(page, server.url) - start

        empty, small, large = (typical(partial(first_page, project)) for project in (None, "1,000", "1M"))
    yield Figure("Start to first page, empty", empty, "s")
    yield Figure("Start to first page, at 1,000, with its charts", small, "s")
    yield Figure("Start to first page, at 1M, with its charts", large, "s")
    yield Figure("  against empty", large / empty, "x", most=1.2)
