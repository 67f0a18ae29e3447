"""Runs the chosen parts, and prints each figure as it comes."""

import argparse
import os
import platform
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks import browser, deciding, files, ingesting, learning, queries, rate_limit, starting
from benchmarks.figures import HEADER, yardstick_ms
from benchmarks.workspace import Workspace

PARTS = {
    "start": starting.measure,
    "import": files.measure_imports,
    "export": files.measure_exports,
    "ingest": ingesting.measure,
    "pages": queries.measure_pages,
    "analysis": queries.measure_analysis,
    "samples": queries.measure_samples,
    "browser": browser.measure_idle,
    "busy": browser.measure_busy,
    "decide": deciding.measure,
    "load": deciding.measure_load,
    "gains": learning.measure_gains,
    "improve": learning.measure_speed,
    "rate": rate_limit.measure,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="See docs/performance.md.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Any of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--scale", type=float, default=1, help="Multiplies every size. Targets are for 1.")
    parser.add_argument("--data", type=Path, help="A folder that keeps the seeded data for the next run.")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"There is no part called {min(unknown)}. Choose from {', '.join(PARTS)}.")
    if options.scale <= 0:
        parser.error("--scale must be above 0.")

    print(f"Python {platform.python_version()}, DuckDB {duckdb.__version__}, {os.cpu_count()} cores")
    print(f"Scale {options.scale:g}. Load before starting: {os.getloadavg()[0]:.2f}\n\n{HEADER}", flush=True)
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="closecall-bench-") as scratch:
        folder = (options.data or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        workspace = Workspace(folder, Path(scratch), options.scale)
        for part in options.parts or PARTS:
            print(f"\n[{part}] Yardstick: {yardstick_ms():.0f} ms", flush=True)
            for figure in PARTS[part](workspace):
                print(figure, flush=True)
    print(f"\nDone in {(time.monotonic() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
