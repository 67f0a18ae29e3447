"""The commands as methods."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import pandas as pd

from closecall.client.errors import as_python, worded_for_python
from closecall.importers.definitions.classifiers import definition_from, read_definitions
from closecall.importers.definitions.label_lists import read_label_list
from closecall.model.base import Model
from closecall.model.compare import Comparison
from closecall.model.connections import Connection
from closecall.model.definitions import Definition
from closecall.model.filters import ResultFilter, TraceFilter
from closecall.model.floors import Calibration, Recheck, Report
from closecall.model.imports import ImportOptions, ImportReport
from closecall.model.results import Result
from closecall.model.runs import Run, RunRequest
from closecall.model.suite_reports import SuiteReport
from closecall.model.suites import Suite
from closecall.model.times import parse_moment
from closecall.model.traces import Trace
from closecall.store.data.traces import dataset_names
from closecall.store.engine.location import database_path
from closecall.store.engine.project import ProjectStore
from closecall.workflows import suites
from closecall.workflows.builtin.running import BuiltinRun, run_builtin
from closecall.workflows.classifiers.definitions import SavedClassifier, save_definitions
from closecall.workflows.compare.comparing import compare
from closecall.workflows.data.backups import back_up
from closecall.workflows.data.export import each_trace, result_rows, result_tables
from closecall.workflows.data.importing import import_files, import_records, refusal
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import recheck
from closecall.workflows.floors.report import report
from closecall.workflows.runs.asking import try_definition
from closecall.workflows.runs.backfills import classifier_to_try, execute_run, plan_run
from closecall.workflows.runs.connections import save_connection

FilePath = str | os.PathLike[str]
Moment = str | datetime | None
Written = Definition | Mapping[str, Any] | FilePath


def open(path: FilePath | None = None) -> "Project":
    """Open a database, creating it if need be. Default: CLOSECALL_DB, else the one in your data folder."""
    return Project(path)


@worded_for_python
class Project:
    """Holds the file only during a call, and goes through the server when one is running."""

    def __init__(self, path: FilePath | None = None) -> None:
        self._store = ProjectStore(database_path(path))
        dataset_names(self._store)  # A file that cannot be used fails here, not at some later call.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"closecall.open({str(self._store.path)!r})"

    def close(self) -> None:
        """Optional, since nothing stays open between calls."""

    def import_file(
        self, path: FilePath, *, map: Mapping[str, str] | None = None, **options: Any
    ) -> ImportReport:
        """A file or a folder. Options are `closecall import`'s flags, such as `classifier` and `dry_run`."""
        return _accepted(import_files(self._store, [path], _import_options(map, options), wording=_WORDING))

    def import_rows(
        self, rows: Iterable[Mapping[str, Any]], *, map: Mapping[str, str] | None = None, **options: Any
    ) -> ImportReport:
        """Dictionaries, read like the lines of a JSONL file."""
        return _accepted(import_records(self._store, list(rows), _import_options(map, options), _WORDING))

    def results(
        self,
        key: str | None = None,
        *,
        low_confidence: bool = False,
        floor: float | None = None,
        outcome: str | None = None,
        label: str | None = None,
        search: str | None = None,
        since: Moment = None,
        until: Moment = None,
        dataset: str | None = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        wanted = ResultFilter.parse(
            _window(dataset, since, until)
            | {"classifier": key, "low_confidence": low_confidence, "floor": floor, "search": search}
            | {"outcomes": [outcome] if outcome else [], "labels": [] if label is None else [label]}
        )
        rows = result_rows(result_tables(self._store, wanted, limit))
        return pd.DataFrame(list(rows), columns=list(Result.model_fields))

    def traces(
        self, *, since: Moment = None, until: Moment = None, dataset: str | None = None
    ) -> pd.DataFrame:
        return _frame(each_trace(self._store, TraceFilter.parse(_window(dataset, since, until))), Trace)

    def report(self, key: str, *, floor: float | None = None, dataset: str | None = None) -> Report:
        return report(self._store, key, dataset, floor)

    def builtin(
        self,
        key: str,
        *,
        labels: FilePath | Mapping[str, str | None] | Sequence[str] | None = None,
        dataset: str | None = None,
        model_dir: FilePath | None = None,
    ) -> BuiltinRun:
        """Run the built-in topic classifier as KEY_builtin. `labels` is a file, names, or descriptions by name."""
        if isinstance(labels, str | os.PathLike):
            labels = read_label_list(Path(labels))
        elif isinstance(labels, Sequence):
            labels = dict.fromkeys(labels)
        return run_builtin(self._store, key, labels, dataset, _path(model_dir))

    def compare(self, a: str, b: str, *, dataset: str | None = None) -> Comparison:
        return compare(self._store, a, b, dataset)

    def calibrate(
        self,
        key: str,
        max_error: float | None = None,
        *,
        review_budget: float | str | None = None,
        apply: bool = False,
        dataset: str | None = None,
    ) -> Calibration:
        return calibrate(self._store, key, max_error, review_budget, dataset, apply)

    def recheck(self, key: str, *, max_error: float | None = None, dataset: str | None = None) -> Recheck:
        return recheck(self._store, key, max_error, dataset)

    def connect(self, name: str, *, url: str, model: str, **options: Any) -> Connection:
        """Options are `closecall connect`'s flags, such as `key_env` and `default`."""
        return save_connection(
            self._store, Connection.parse({"name": name, "url": url, "model": model, **options})
        )

    def add(self, classifier: Written) -> list[SavedClassifier]:
        """From a file, which may hold several, a dictionary with a file's fields, or a `Definition`."""
        return [saved.brief for saved in save_definitions(self._store, _definitions(classifier))]

    def test(self, classifier: Written, *, limit: int = 5, dataset: str | None = None) -> pd.DataFrame:
        """Try a saved key, or anything that `add` takes, on the newest traces. Nothing is stored."""
        saved = isinstance(classifier, str) and not Path(classifier).suffix
        asked = [classifier_to_try(self._store, str(classifier))] if saved else _definitions(classifier)
        return pd.DataFrame(
            {"trace_id": tried.trace.id, "classifier": one.key, **tried.answer.model_dump()}
            | {"score": tried.score, "outcome": tried.outcome}
            for one in asked
            for tried in try_definition(self._store, one, limit, wanted=TraceFilter(dataset=dataset))
        )

    def run(
        self,
        *keys: str,
        since: Moment = None,
        until: Moment = None,
        dataset: str | None = None,
        **options: Any,
    ) -> Run:
        """Starts without asking. Options: `limit`, `sample`, `trials`, `only_failed`, `max_cost`, `connection`."""
        request = RunRequest.parse({"classifiers": keys, "traces": _window(dataset, since, until), **options})
        return execute_run(self._store, plan_run(self._store, request))

    def check(
        self,
        suite: Suite | FilePath,
        *,
        cases: Sequence[str] | None = None,
        junit: FilePath | None = None,
        baseline: FilePath | None = None,
        save_baseline: FilePath | None = None,
    ) -> SuiteReport:
        """The report is true when every case passed, and prints as the failures: `assert report, report`."""
        return suites.check(
            self._store,
            suite if isinstance(suite, Suite) else Path(suite),
            cases=cases,
            junit=_path(junit),
            baseline=_path(baseline),
            save_baseline=_path(save_baseline),
        )

    def backup(self, path: FilePath | None = None) -> Path:
        return back_up(self._store, _path(path))


_WORDING = partial(as_python, Project, "import_file")


def _path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def _window(dataset: str | None, since: Moment, until: Moment) -> dict[str, Any]:
    since, until = (parse_moment(end) if isinstance(end, str) else end for end in (since, until))
    return {"dataset": dataset, "since": since, "until": until}


def _frame(rows: Iterable[Model], shape: type[Model]) -> pd.DataFrame:
    fields = set(shape.model_fields)
    return pd.DataFrame([row.model_dump(include=fields) for row in rows], columns=list(shape.model_fields))


def _import_options(mapping: Mapping[str, str] | None, options: dict[str, Any]) -> ImportOptions:
    return ImportOptions.parse({"mapping": mapping or {}, **options})


def _accepted(imported: ImportReport) -> ImportReport:
    """A script must not carry on as though refused rows were stored."""
    if imported.refused:
        raise refusal(imported)
    return imported


def _definitions(written: Written) -> list[Definition]:
    if isinstance(written, Definition):
        return [written]
    return [definition_from(written)] if isinstance(written, Mapping) else read_definitions(Path(written))
