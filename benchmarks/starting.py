"""How soon the command answers, and how soon the server has a page on the screen."""

import time
from collections.abc import Iterator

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

        yield Figure("Start to first page, empty", typical(lambda: first_page(None)), "s", most=4)
        yield Figure(
            "Start to first page, at 1M, with its charts", typical(lambda: first_page("1M")), "s", most=4
        )
