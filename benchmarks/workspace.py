"""The scratch folder, and the files and projects in it. Each is made when it is first asked for."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from benchmarks import seeded
from benchmarks.seeded import Shape

MILLION = 1_000_000
PROJECTS = {
    "1,000": Shape(1_000, classifiers=2, text=False),
    "1M": Shape(MILLION, classifiers=2),  # A million results for each classifier.
    "1M all gold": Shape(MILLION, classifiers=2, text=False, gold_every=1),
    "10M": Shape(2_500_000, classifiers=4),  # A year at 50,000 traces a week.
    "10M each": Shape(10 * MILLION, classifiers=2, text=False),  # Ten times as much as the first.
    "255 labels": Shape(200_000, classifiers=2, labels=255),
}


@dataclass(frozen=True)
class Workspace:
    folder: Path  # For seeded data, which may outlast the run.
    scratch: Path
    scale: float

    def scaled(self, rows: int) -> int:
        return max(round(rows * self.scale), 500)

    def project(self, name: str) -> Path:
        """To read. Anything that writes takes a `copy`."""
        shape = replace(PROJECTS[name], traces=self.scaled(PROJECTS[name].traces))
        file = f"{name.replace(' ', '-')}-{shape.traces}.duckdb"
        return self._made(file, lambda path: seeded.write_project(path, shape))

    def copy(self, name: str) -> Path:
        return shutil.copyfile(self.project(name), self.empty())

    def imported_copy(self, name: str) -> Path:
        """With its versions as an import makes them, so that posted results join them."""
        with duckdb.connect(path := self.copy(name)) as connection:
            connection.execute("UPDATE versions SET definition = NULL, model = ?", [seeded.MODEL])
            connection.execute("UPDATE classifiers SET definition = NULL")
        return path

    def empty(self) -> Path:
        """The path of a database that does not exist yet. It takes the last one's place."""
        return _cleared(self.scratch / "project.duckdb")

    def results_file(self, rows: int, form: str, labels: int = 8) -> Path:
        file = f"results-{rows}x{labels}.{form}"
        return self._made(file, lambda path: seeded.write_results(path, rows, labels))

    def traces_file(self, rows: int) -> Path:
        return self._made(f"traces-{rows}.jsonl", lambda path: seeded.write_traces(path, rows))

    def _made(self, name: str, write: Callable[[Path], None]) -> Path:
        path = self.folder / name
        if not path.exists():
            print(f"(making {name})", file=sys.stderr)
            write(unfinished := _cleared(self.folder / f"unfinished-{name}"))
            unfinished.rename(path)
        return path


def _cleared(path: Path) -> Path:
    for leftover in filter(Path.is_file, path.parent.glob(f"{path.name}*")):
        leftover.unlink()
    return path
