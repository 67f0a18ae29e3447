"""Getting an answer from a task: a recording, a Python function or a command."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from closecall.engines.user_code import called, described, imported, scrubbed
from closecall.importers.definitions.suites import NamedFunction
from closecall.model.errors import InputError
from closecall.model.suites import Case, Task
from closecall.model.values import duration

MAX_ANSWER_BYTES = 10 * 2**20
_STDERR_SHOWN = 4096


class TaskError(Exception):
    """The task gave no answer for one case. The suite goes on."""


class Agent:
    """A task that is ready to answer. Making one finds its program or imports its function."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.task = task
        self._folder = folder
        self._running: set[subprocess.Popen[bytes]] = set()
        self._call = task.call
        try:
            if isinstance(task.call, NamedFunction):
                self._call = imported(task.call.reference, folder)
            self._command = task.command and [_program(task.command[0], folder), *task.command[1:]]
        except InputError as error:
            raise error.at(f"task {task.name!r}") from None

    def answer(self, case: Case) -> str:
        if self._command:
            answer = self._run(self._command, case.rendered_prompt)
        elif self._call:
            answer = _called(self._call, case.rendered_prompt)
        else:
            answer = self.task.recorded_answer(case) or ""
        if not answer.strip() and (case.reads_answer or not self.task.is_recorded):
            raise TaskError("its answer is empty")
        return answer.strip().encode(errors="replace").decode().replace("\r\n", "\n")

    def stop(self) -> None:
        for process in self._running.copy():
            _end(process)

    def _run(self, command: list[str], prompt: str) -> str:
        # Files, not pipes: a child that outlives the command cannot then keep us waiting.
        with (
            tempfile.TemporaryFile() as stdin,
            tempfile.TemporaryFile() as stdout,
            tempfile.TemporaryFile() as stderr,
        ):
            stdin.write(prompt.encode())
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    command,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self._folder,
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise TaskError(f"the command could not start: {scrubbed(str(error))}") from None
            self._wait(process, stdout)
            if process.returncode:
                raise TaskError(f"the command exited with {process.returncode}{_last_line(stderr)}")
            stdout.seek(0)
            return stdout.read(MAX_ANSWER_BYTES).decode("utf-8-sig", errors="replace")

    def _wait(self, process: subprocess.Popen[bytes], stdout: IO[bytes]) -> None:
        deadline = time.monotonic() + self.task.timeout_ms / 1000
        self._running.add(process)
        try:
            while process.returncode is None:
                if time.monotonic() > deadline:
                    limit = duration(self.task.timeout_ms)
                    raise TaskError(
                        f"the command took over {limit}; if that is normal, raise the task's timeoutMs"
                    )
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
                if os.fstat(stdout.fileno()).st_size > MAX_ANSWER_BYTES:
                    raise TaskError(
                        f"the command wrote over {MAX_ANSWER_BYTES // 2**20} MB; send logs to stderr"
                    )
        finally:
            _end(process)
            self._running.discard(process)


def _end(process: subprocess.Popen[bytes]) -> None:
    """End a command that is still running, with the processes that it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _program(name: str, folder: Path) -> str:
    found = shutil.which(folder / name if Path(name).name != name else name)
    if found is None:
        raise InputError(
            f"there is no program {scrubbed(name)!r} to run. Give each word of the command as its own list item, "
            "and a script as ./path from the suite's folder, with permission to execute"
        )
    return str(Path(found).absolute())


def _called(function: Callable[[str], Any], prompt: str) -> str:
    try:
        answer = called(function, prompt)
    except (Exception, SystemExit) as error:
        raise TaskError(described(error)) from None
    if not isinstance(answer, str):
        raise TaskError(f"the function returned {type(answer).__name__}; return the final answer as a str")
    return answer


def _last_line(stderr: IO[bytes]) -> str:
    stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_SHOWN))
    lines = stderr.read().decode(errors="replace").strip().splitlines()
    return f": {scrubbed(lines[-1])}" if lines else ""
