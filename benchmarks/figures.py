"""A measurement beside its target, and the ways to take one."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Unit = Literal["s", "ms", "MB", "/s", "x", "%", ""]

_REPEATS = 3
_FORMATS: dict[Unit, str] = {
    "s": "{:,.2f} s",
    "ms": "{:,.0f} ms",
    "MB": "{:,.0f} MB",
    "/s": "{:,.0f}/s",
    "x": "{:.1f}x",
    "%": "{:.1f}%",
    "": "{:g}",
}
_ROW = "{:<58}{:>11}{:>11}{:>7}  {:<26}{}"
HEADER = _ROW.format("", "Closecall", "DuckDB", "Cost", "Target", "")


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: Unit
    most: float | None = None
    least: float | None = None
    bare: float | None = None  # The same work by DuckDB alone, in the same unit.
    within: float | None = None  # At most this many times as costly as that.

    @property
    def cost(self) -> float | None:
        if self.bare is None:
            return None
        return self.bare / self.value if self.unit == "/s" else self.value / self.bare

    def __str__(self) -> str:
        written = _FORMATS[self.unit].format
        targets = {}
        if self.most is not None:
            targets[f"<= {written(self.most)}"] = self.value <= self.most
        if self.least is not None:
            targets[f">= {written(self.least)}"] = self.value >= self.least
        if self.within is not None and self.cost is not None:
            targets[f"<= {self.within:g}x"] = self.cost <= self.within
        bare = ("", "") if self.bare is None else (written(self.bare), f"{self.cost:.1f}x")
        verdict = "" if not targets else "met" if all(targets.values()) else "SHORT"
        return _ROW.format(self.work, written(self.value), *bare, ", ".join(targets), verdict).rstrip()


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def typical(measure: Callable[[], float], repeats: int = _REPEATS) -> float:
    """The median, after one unmeasured go that warms things up."""
    measure()
    return statistics.median(measure() for _ in range(repeats))


def yardstick_ms() -> float:
    """A fixed loop, which shows how fast a core is just now. On a shared host that varies."""
    return 1e3 * typical(lambda: seconds(lambda: sum(n * n for n in range(2_000_000))), 5)


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float


def python(*arguments: object, env: Mapping[str, str] | None = None) -> Usage:
    """Runs a new interpreter to its end, with its output sent to a file."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=errors, env={**os.environ, **(env or {})})
        peak = 0.0
        while True:
            peak = max(peak, peak_mb(process.pid))
            try:
                process.wait(0.02)
                break
            except subprocess.TimeoutExpired:
                continue
        took = time.perf_counter() - start
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{command} failed: {errors.read()}")
    return Usage(took, peak)


def closecall(*arguments: object, env: Mapping[str, str] | None = None) -> Usage:
    return python("-m", "closecall", *arguments, env=env)


def peak_mb(pid: int) -> float:
    """The most memory that a process has held, or 0 off Linux. `getrusage` would count its parent's too."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return 0
    found = re.search(r"VmHWM:\s+(\d+) kB", status)
    return int(found[1]) * 1024 / 1e6 if found else 0
