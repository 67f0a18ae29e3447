"""Fixtures that all tests share. No test can reach the real data folder, a key or a provider."""

import inspect
import io
import json
import os
import shutil
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from support.fake_provider import FakeProvider
from support.serving import launch_browser, watched_page

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(STREAMLIT_BROWSER_GATHER_USAGE_STATS="false")
for name in list(os.environ):
    if (
        name.startswith(
            (
                "CLOSECALL_",
                "TYPESAFE_",
                "OPENROUTER_",
                "OPENAI_",
                "LANGFUSE_",
                "LANGSMITH_",
                "LANGCHAIN_",
                "PHOENIX_",
            )
        )
        and name != "CLOSECALL_MODEL_DIR"
    ):
        del os.environ[name]

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# With no GPU, drawing the loading animations takes a good part of a core.
_WITHOUT_ANIMATION = """{
    const sheet = new CSSStyleSheet()
    sheet.replaceSync("* { animation-duration: 0s !important; transition-duration: 0s !important }")
    document.adoptedStyleSheets = [sheet]
}"""


# A test is slow if it or one of its fixtures uses one of these, or if it is a simulation.
_SLOW = {
    "browser",
    "serve",
    "child",
    "subprocess",
    "Server",
    "provider",
    "tool",
    "fake_webhook",
    "shared_data",
}
_SIMULATIONS = ("_simulation.py", "test_histories.py", "test_never_stale.py", "test_round_trip.py")


def pytest_itemcollected(item):
    """Mark the tests that `make test-fast` leaves out: browsers, servers, child processes and simulations."""
    fixtures = [fixture.func for same in item._fixtureinfo.name2fixturedefs.values() for fixture in same]
    names = {name for function in (item.function, *fixtures) for name in _names(function.__code__)}
    if _SLOW & {*item.fixturenames, *names} or item.path.name.endswith(_SIMULATIONS):
        item.add_marker("slow")


def _names(code):
    return {*code.co_names}.union(*(_names(inner) for inner in code.co_consts if inspect.iscode(inner)))


def _unavailable(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(autouse=True)
def db(tmp_path, monkeypatch):
    """The path of this test's database."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config-home"))
    monkeypatch.setenv("CLOSECALL_DB", str(tmp_path / "test.duckdb"))
    return tmp_path / "test.duckdb"


@pytest.fixture(scope="session")
def blank_database(tmp_path_factory):
    """Copying it is quicker than migrating a new file for each test."""
    from closecall.store.engine.database import opened

    with opened(tmp_path_factory.mktemp("blank") / "blank.duckdb") as database:
        return database.path


@pytest.fixture
def store(db, blank_database):
    """The database, held open for speed. With `serve` or a subprocess, use `project_store`."""
    from closecall.store.engine.database import opened

    if not db.exists():
        shutil.copy(blank_database, db)
    with opened(db) as database:
        yield database


@pytest.fixture
def project_store(db):
    """The store that commands use: the file if it is free, else the server that has it."""
    from closecall.store.engine.project import ProjectStore

    return ProjectStore(db)


@dataclass
class Output:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.raw.splitlines()]


@pytest.fixture
def closecall():
    """Runs a command in this process, and checks its exit code unless `code` is None."""
    from closecall.cli.main import main

    def run(*arguments, code=0):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
        exited = 0
        with pytest.MonkeyPatch.context() as patch:
            for name, stream in {"stdout": out, "stderr": err, "stdin": io.StringIO()}.items():
                patch.setattr(sys, name, stream)
            try:
                main([str(argument) for argument in arguments])
            except SystemExit as stop:
                exited = stop.code or 0
        output = Output(exited, out.buffer.getvalue(), err.buffer.getvalue().decode())
        assert code in (None, exited), f"exit code {exited}\n{output.err}\n{output.raw[:2000]}"
        return output

    return run


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        _unavailable("the public reference data is not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture
def provider():
    from closecall.engines.transport import shared_pacer

    with FakeProvider() as provider:
        yield provider
    shared_pacer.cache_clear()  # A wait that it asked for must not reach the next user of its port.


@pytest.fixture
def serve(db):
    """Starts `closecall serve` on this test's database. Keyword arguments are environment variables."""
    from support.children import ForkedServer

    servers = []

    def start(**environment):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, value)
            servers.append(ForkedServer(db))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def caddy(tmp_path):
    """Puts Caddy, with TLS, in front of a server."""
    from support.proxy import behind_caddy

    if not shutil.which("caddy"):
        _unavailable("caddy is not on the PATH")
    with ExitStack() as stack:
        yield lambda server: stack.enter_context(behind_caddy(server.url, tmp_path / "caddy"))


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright keeps an event loop running, which would trip other tests.
    if not shutil.which("chromium"):
        _unavailable("chromium is not on the PATH")
    # No page lives long enough to repay V8's optimising compilers.
    with launch_browser("--js-flags=--no-opt --no-maglev") as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    """Fails the test if a request leaves loopback or the page shows a traceback."""
    with watched_page(browser) as watched:
        watched.add_init_script(_WITHOUT_ANIMATION)
        yield watched


@pytest.fixture
def child(tmp_path):
    """Starts a function of `children` or `mishaps` in another process, on this test's database."""
    from support.children import Child

    started = []

    def start(work, *arguments):
        started.append(Child(tmp_path, work, *arguments))
        return started[-1]

    yield start
    for process in started:
        process.kill()
