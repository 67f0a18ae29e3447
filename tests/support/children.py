"""Processes to kill, starve and interrupt. Each is forked from one that has Closecall loaded, so it is cheap.

A child's work is a function at the top level of a module in this folder, since it is sent by name.
"""

import itertools
import multiprocessing
import os
import re
import resource
import signal
import sys
import tempfile
from pathlib import Path

import httpx

from support.serving import PATIENCE, wait_for

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "pytest",
        "pandas",
        "pyarrow.dataset",
        "plotly.graph_objects",
        "scipy.special",
        "anyio._backends._asyncio",
        "uvicorn.protocols.http.auto",
        "uvicorn.protocols.websockets.auto",
        "closecall.cli.main",
        "closecall.server.launch",
        "closecall.workflows.data.importing",
        "closecall.workflows.runs.backfills",
    ]
)
_numbers = itertools.count()


class Child:
    """Its output goes to `log`, and its temporary files to `folder/tmp`."""

    def __init__(self, folder, work, *arguments):
        self._log = folder / f"child-{next(_numbers)}.log"
        self._log.touch()
        (folder / "tmp").mkdir(exist_ok=True)
        environment = os.environ | {"TMPDIR": str(folder / "tmp")}
        self._process = _forks.Process(target=_main, args=(self._log, environment, work, arguments))
        self._process.start()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def is_alive(self):
        return self._process.is_alive()

    def wait_to_say(self, pattern):
        def said():
            was_alive = self.is_alive
            found = re.search(pattern, self.log)
            assert found or was_alive, self.log
            return found

        return wait_for(said, pattern)

    def client(self):
        """For a child that serves."""
        url = self.wait_to_say(r"Closecall is at (\S+) ")[1]
        return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False)

    def limit_files(self, size):
        """No file may grow past this size, which is how a full disk looks to a writer. None lifts it."""
        unlimited = resource.RLIM_INFINITY
        resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, (size or unlimited, unlimited))

    def ctrl_c(self):
        return self.signal(signal.SIGINT)

    def signal(self, number):
        os.kill(self._process.pid, number)
        return self.wait()

    def wait(self):
        """The exit code, or minus the signal that ended it."""
        self._process.join(PATIENCE)
        assert not self.is_alive, self.log
        return self._process.exitcode

    def kill(self):
        self._process.kill()
        self._process.join()


class ForkedServer(Child):
    """Like `serving.Server`, and several seconds quicker to start."""

    def __init__(self, db):
        super().__init__(db.parent, serve, "--db", db)
        self.http = self.client()
        self.url = str(self.http.base_url)
        self.http.get("/api/health").raise_for_status()

    def stop(self):
        self.http.close()
        try:
            return self.ctrl_c() if self.is_alive else self.wait()
        finally:
            self.kill()


def _main(log, environment, work, arguments):
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with Path(log).open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
            stream.reconfigure(line_buffering=True)
    work(*arguments)


def command(*arguments):
    from closecall.cli.main import main

    main([str(argument) for argument in arguments])


def serve(*flags):
    from streamlit.components.v2.component_manager import BidiComponentManager

    # Streamlit reads every installed package's metadata to find components, which is slow.
    BidiComponentManager.discover_and_register_components = lambda *_, **__: None
    command("serve", "--port", 0, "--no-browser", *flags)


def limited(limits, work, *arguments):
    """A cap on memory is on top of what is reserved already, which varies with the libraries and the cores."""
    reserved = 1024 * int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    for kind, size in limits.items():
        cap = size + reserved if kind == resource.RLIMIT_DATA else size
        resource.setrlimit(kind, (cap, resource.RLIM_INFINITY))
    work(*arguments)
