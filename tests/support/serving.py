"""A real server and a real browser, for tests and benchmarks."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx

# Seconds. Long, since a loaded machine is slow and a passing wait ends early.
PATIENCE = int(os.environ.get("PATIENCE", "90"))


def wait_for(condition, what="the condition", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, db, *arguments, command="serve", **environment):
        handle, name = tempfile.mkstemp(suffix=".log", dir=Path(db).parent)
        self._log = Path(name)
        defaults = {"--db": str(db), "--port": "0"}
        flags = [f"{flag}={value}" for flag, value in defaults.items() if flag not in arguments]
        flags += ["--no-browser", *arguments]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "closecall", command, *flags],
            env=os.environ | environment,
            stdout=handle,
            stderr=handle,
        )
        os.close(handle)
        self.url = wait_for(self._announced, "the server's address")
        self.http = httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=False)
        self.http.get("/api/health").raise_for_status()

    @property
    def log(self):
        return self._log.read_text()

    def _announced(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"Closecall is at (\S+) ", self.log)
        return found and found[1]

    def stop(self):
        self.http.close()
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(30)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def launch_browser(*more_flags):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        # Not Playwright's routing, which turns off the browser's cache.
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        "--no-proxy-server",
        *more_flags,
    ]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield chromium
        chromium.close()


@contextmanager
def watched_page(browser, theme="light", height=900):
    """A 1366 px page on which requests to anywhere but loopback are blocked, and fail the test."""
    context = browser.new_context(
        viewport={"width": 1366, "height": height},
        color_scheme=theme,
        ignore_https_errors=True,  # The test proxy signs its own certificate.
    )
    context.set_default_timeout(PATIENCE * 1000)
    outside = []

    def watch(request):
        if re.match(r"https?://(?!127\.0\.0\.1[:/]|localhost[:/])", request.url):
            outside.append(request.url)

    context.on("request", watch)
    page = context.new_page()
    try:
        yield page
        assert not outside
        if not page.is_closed():
            assert not page.get_by_test_id("stException").all_inner_texts()
    finally:
        context.close()


def settle(page):
    """Waits until Streamlit has run the page and drawn all of it."""
    page.wait_for_function(
        """() => {
            const idle = document.querySelector('[data-testid=stApp][data-test-script-state=notRunning]')
                && document.querySelector('[data-testid=stMain] h1')
                && !document.querySelector('[data-testid=stSkeleton], [data-testid=stAppSkeleton], [data-stale=true]');
            window.idleSince = idle ? window.idleSince ?? performance.now() : undefined;
            const settled = idle && performance.now() - window.idleSince > 300;
            if (settled) window.idleSince = undefined;
            return settled;
        }""",
        polling=50,
    )


def visit(page, server, path):
    page.goto(server.url + path)
    settle(page)


def click_top_bar(page, title):
    """Click a page's link in the top bar, opening its menu first if it is in one."""
    from closecall.ui.shared.pages import MENUS

    for menu, names in MENUS.items():
        if menu and title.lower() in names:
            page.get_by_test_id("stTopNavSection").filter(has_text=menu).last.click()
    page.locator("[data-testid=stTopNavLink], [data-testid=stTopNavDropdownLink]").filter(
        has_text=title
    ).last.click()


def url_query(page):
    return urlsplit(page.url).query
