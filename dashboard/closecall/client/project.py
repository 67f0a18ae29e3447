"""The commands as methods."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import pandas as pd

from closecall.client.errors import as_python, worded_for_python
from closecall.importers.definitions.label_lists import read_label_list
from closecall.model.base import Model
from closecall.model.compare import Comparison
from closecall.model.connections import Connection
from closecall.model.decide import Decision, DecisionRequest
from closecall.model.definitions import Kind
from closecall.model.errors import InputError
from closecall.model.floors import Calibration, FloorInForce, Recheck, Report
from closecall.model.imports import ImportOptions, ImportReport, PastImport, Undo
from closecall.model.links import Link, PushReport, SavedLink, ToolName
from closecall.model.monitoring import Rates
from closecall.model.results import ResultFilter, TraceFilter
from closecall.model.review import NewReview
from closecall.model.runs import Run, RunRequest, Spending
from closecall.model.samples import Sample, SampleRequest, Scope, SheetRow
from closecall.model.suites import Suite, SuiteReport
from closecall.model.traces import Trace
from closecall.reports.rates.weekly import weekly_html
from closecall.store.data.imports import list_imports
from closecall.store.data.traces import dataset_names
from closecall.store.engine.location import database_path
from closecall.store.engine.project import ProjectStore
from closecall.workflows import suites
from closecall.workflows.builtin.running import BuiltinRun, run_builtin
from closecall.workflows.classifiers.definitions import (
    SavedClassifier,
    Written,
    definitions_in,
    save_definitions,
)
from closecall.workflows.compare.comparing import compare
from closecall.workflows.data.backups import back_up
from closecall.workflows.data.deleting import undo_import
from closecall.workflows.data.export import RESULT_SCHEMA, each_trace, result_rows, result_tables
from closecall.workflows.data.importing import import_files, import_records, refusal
from closecall.workflows.data.writing import write_text
from closecall.workflows.decide.deciding import Decider
from closecall.workflows.floors.calibrate import calibrate
from closecall.workflows.floors.in_force import floor_in_force, set_floor_by_hand
from closecall.workflows.floors.recheck import recheck
from closecall.workflows.floors.report import report
from closecall.workflows.links.pulling import pull
from closecall.workflows.links.pushing import push
from closecall.workflows.links.saved import list_links, save_link
from closecall.workflows.rates.estimating import rates
from closecall.workflows.rates.weekly import week_of
from closecall.workflows.review.dealing import save_review
from closecall.workflows.runs.asking import spending
from closecall.workflows.runs.backfills import execute_run, plan_run, try_classifier
from closecall.workflows.runs.connections import connect
from closecall.workflows.samples.sheets import next_to_label
from closecall.workflows.samples.starting import all_samples, close_sample, start_sample
from closecall.workflows.suites.exporting import ExportedCases, export_cases

FilePath = str | os.PathLike[str]
Moment = str | datetime | None
Share = float | str | None
M = TypeVar("M", bound=Model)


def open(path: FilePath | None = None) -> "Project":
    """Open a database, creating it if need be. Default: CLOSECALL_DB, else the one in your data folder."""
    return Project(path)


@worded_for_python
class Project:
    """Holds the file only during a call, and goes through the server when one is running."""

    def __init__(self, path: FilePath | None = None) -> None:
        self._store = ProjectStore(database_path(path))
        self._decider = Decider(self._store)
        dataset_names(self._store)  # A file that cannot be used fails here, not at some later call.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"closecall.open({str(self._store.path)!r})"

    def close(self) -> None:
        """Optional. Only `decide` keeps anything open between calls."""
        self._decider.close()
        self._store.release()

    def import_file(
        self,
        path: FilePath,
        *,
        classifier: str | None = None,
        question: str | None = None,
        dataset: str | None = None,
        map: Mapping[str, str] | None = None,
        kind: Kind | None = None,
        dry_run: bool = False,
        replace: bool = False,
        skip_bad: bool = False,
        random: bool = False,
        not_random: bool = False,
        expected_as_gold: bool = False,
        day_first: bool | None = None,
        score_range: tuple[float, float] | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        rows: str | None = None,
        label_order: Sequence[str] | str | None = None,
    ) -> ImportReport:
        """A file or a folder."""
        return _accepted(import_files(self._store, [path], _import_options(locals()), wording=_WORDING))

    def import_rows(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        classifier: str | None = None,
        question: str | None = None,
        dataset: str | None = None,
        map: Mapping[str, str] | None = None,
        kind: Kind | None = None,
        dry_run: bool = False,
        replace: bool = False,
        skip_bad: bool = False,
        random: bool = False,
        not_random: bool = False,
        expected_as_gold: bool = False,
        day_first: bool | None = None,
        score_range: tuple[float, float] | None = None,
        label_order: Sequence[str] | str | None = None,
    ) -> ImportReport:
        """Dictionaries, read like the lines of a JSONL file."""
        return _accepted(
            import_records(self._store, list(rows), _import_options(locals() | {"rows": None}), _WORDING)
        )

    def imports(self, limit: int = 50) -> list[PastImport]:
        """Newest first."""
        return list_imports(self._store, limit)

    def undo_import(self, import_id: int, *, dry_run: bool = False) -> Undo:
        """It does not ask first. A dry run says what would be removed, restored and kept."""
        return undo_import(self._store, import_id, dry_run)

    def results(
        self,
        key: str | None = None,
        *,
        low_confidence: bool = False,
        floor: Share = None,
        outcome: str | None = None,
        label: str | None = None,
        search: str | None = None,
        since: Moment = None,
        until: Moment = None,
        dataset: str | None = None,
        metadata: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> pd.DataFrame:
        outcomes, labels = [outcome] if outcome else [], [] if label is None else [label]
        wanted = _fill(ResultFilter, locals(), classifier=key, outcomes=outcomes, labels=labels)
        rows = result_rows(result_tables(self._store, wanted, limit))
        return pd.DataFrame(list(rows), columns=RESULT_SCHEMA.names)

    def traces(
        self, *, since: Moment = None, until: Moment = None, dataset: str | None = None
    ) -> pd.DataFrame:
        traces, columns = each_trace(self._store, _fill(TraceFilter, locals())), list(Trace.model_fields)
        return pd.DataFrame([trace.model_dump() for trace in traces], columns=columns)

    def report(
        self,
        key: str,
        *,
        floor: Share = None,
        by: str | None = None,
        min_accuracy: Share = None,
        sample: int | None = None,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Report:
        return report(
            self._store, key, _fill(Scope, locals()), floor, sample=sample, by=by, min_accuracy=min_accuracy
        )

    def rates(
        self,
        key: str,
        *,
        sample: int | None = None,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Rates:
        """How often each label really happens, corrected for the classifier's mistakes."""
        return rates(self._store, key, _fill(Scope, locals()), sample=sample)

    def weekly(
        self,
        key: str,
        path: FilePath,
        *,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Path:
        """Write the weekly report, one HTML file."""
        write_text(self._store, Path(path), weekly_html(week_of(self._store, key, _fill(Scope, locals()))))
        return Path(path)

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

    def compare(
        self,
        a: str,
        b: str,
        *,
        fail_if_worse: bool = False,
        by: str | None = None,
        sample: int | None = None,
        not_fitted: bool = False,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Comparison:
        return compare(
            self._store,
            a,
            b,
            _fill(Scope, locals()),
            sample=sample,
            not_fitted=not_fitted,
            by=by,
            fail_if_worse=fail_if_worse,
        )

    def calibrate(
        self,
        key: str,
        max_error: Share = None,
        *,
        review_budget: Share = None,
        per_label: bool = False,
        label: str | None = None,
        min_recall: Share = None,
        agree_with: str | None = None,
        max_cost: float | None = None,
        dry_run: bool = False,
        apply: bool = False,
        write: FilePath | None = None,
        sample: int | None = None,
        not_fitted: bool = False,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Calibration:
        scope = _fill(Scope, locals())
        return calibrate(
            self._store,
            key,
            max_error,
            review_budget,
            scope,
            apply,
            sample=sample,
            not_fitted=not_fitted,
            per_label=per_label,
            label=label,
            min_recall=min_recall,
            write=_path(write),
            agree_with=agree_with,
            max_cost=max_cost,
            may_ask=lambda _: not dry_run,
        )

    def decide(
        self,
        key: str,
        *,
        input: str | None = None,
        output: str | None = None,
        messages: Sequence[Mapping[str, Any]] | None = None,
        metadata: Mapping[str, Any] | None = None,
        trace_id: str | None = None,
        dataset: str | None = None,
        timestamp: Moment = None,
        answer: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Classify one trace, or take its `answer`, and store both. `action` is "accept" or "review"."""
        given = {name: value for name, value in locals().items() if value is not None}
        request = _fill(DecisionRequest, given, classifier=key)
        self._store.linger()
        return self._decider.decide(request)

    def recheck(
        self,
        key: str,
        *,
        max_error: Share = None,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Recheck:
        return recheck(self._store, key, max_error, _fill(Scope, locals()))

    def floor(self, key: str, value: Share = None, *, clear: bool = False) -> FloorInForce:
        """The floor in force. With `value` or `clear`, it is first set by hand or removed."""
        if clear and value is not None:
            raise InputError("Give a floor or clear=True, not both.")
        return (
            set_floor_by_hand(self._store, key, value)
            if clear or value is not None
            else floor_in_force(self._store, key)
        )

    def sample(
        self,
        key: str,
        *,
        size: int | None = None,
        max_error: Share = None,
        against: str | None = None,
        every: str | None = None,
        dataset: str | None = None,
        since: Moment = None,
        until: Moment = None,
        metadata: Mapping[str, str] | None = None,
    ) -> Sample:
        """Start a sample of `size` traces, or one that goes on until `max_error` or a verdict is proven."""
        return start_sample(self._store, _fill(SampleRequest, locals(), classifier=key))

    def samples(self) -> list[Sample]:
        return all_samples(self._store)

    def close_sample(self, sample: int) -> Sample:
        return close_sample(self._store, int(sample))

    def next_to_label(self, sample: int, *, size: int | None = None) -> pd.DataFrame:
        """The next traces of a sample, blind. It is empty once the sample needs no more."""
        rows = next_to_label(self._store, int(sample), size)
        return pd.DataFrame([row.model_dump() for row in rows], columns=list(SheetRow.model_fields))

    def review(
        self,
        trace_id: str,
        *,
        question: str,
        reviewer: str,
        label: str | bool | None = None,
        sample: int | None = None,
        dataset: str | None = None,
        note: str | None = None,
        skip: bool = False,
        blind: bool = False,
        new_label: bool = False,
    ) -> None:
        """Save a person's label. Give `sample`, or `blind`, only if they did not see the model's answer."""
        label = str(label).lower() if isinstance(label, bool) else label
        save_review(self._store, _fill(NewReview, locals()))

    def connect(
        self,
        name: str,
        *,
        url: str | None = None,
        model: str | None = None,
        key_env: str | None = None,
        engine: Literal["auto", "decisions", "llm"] | None = None,
        default: bool = False,
        requests_per_minute: int | None = None,
        input_price: float | None = None,
        output_price: float | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> Connection:
        """A preset's name, such as openrouter, gemini or ollama, needs no `url`."""
        return connect(self._store, **_fields(Connection, locals()))

    def link(
        self,
        name: str,
        *,
        to: ToolName | None = None,
        url: str | None = None,
        project: str | None = None,
        key_env: str | None = None,
        dataset: str | None = None,
        every: str | None = None,
        requests_per_minute: int | None = None,
    ) -> SavedLink:
        """Add a link to a tracing tool, or change the fields given."""
        return save_link(self._store, name, _fields(Link, locals()))

    def links(self) -> list[SavedLink]:
        return list_links(self._store)

    def pull(self, name: str, *, since: Moment = None, dataset: str | None = None) -> ImportReport:
        return pull(self._store, name, since, dataset, wording=_WORDING)

    def push(self, name: str, key: str) -> PushReport:
        return push(self._store, name, key)

    def add(self, classifier: Written, *, encoding: str | None = None) -> list[SavedClassifier]:
        """From a file, which may hold several, a dictionary with a file's fields, or a `Definition`."""
        return save_definitions(self._store, definitions_in(classifier, encoding))

    def test(
        self,
        classifier: Written,
        *,
        limit: int = 5,
        dataset: str | None = None,
        connection: str | None = None,
    ) -> pd.DataFrame:
        """Try a saved key, or anything that `add` takes, on the newest traces. No answer is stored."""
        tried = try_classifier(self._store, classifier, limit, dataset, connection)
        return pd.DataFrame(one.row for one in tried)

    def run(
        self,
        *keys: str,
        since: Moment = None,
        until: Moment = None,
        dataset: str | None = None,
        search: str | None = None,
        metadata: Mapping[str, str] | None = None,
        sample: int | None = None,
        limit: int | None = None,
        trials: int = 1,
        only_failed: bool = False,
        max_cost: float | None = None,
        connection: str | None = None,
    ) -> Run:
        """Starts without asking, so give it `max_cost`."""
        traces = _fill(TraceFilter, locals())
        request = _fill(RunRequest, locals(), classifiers=keys, traces=traces)
        return execute_run(self._store, plan_run(self._store, request))

    def spending(self, *, since: Moment = None) -> list[Spending]:
        return spending(self._store, since)

    def check(
        self,
        suite: Suite | FilePath,
        *,
        cases: Sequence[str] | None = None,
        junit: FilePath | None = None,
        baseline: FilePath | None = None,
        save_baseline: FilePath | None = None,
        min_pass_rate: Share = None,
        only_regressions: bool = False,
    ) -> SuiteReport:
        """The report is true when the suite passed, and prints as the failures: `assert report, report`."""
        return suites.check(
            self._store,
            suite if isinstance(suite, Suite) else Path(suite),
            cases=cases,
            junit=_path(junit),
            baseline=_path(baseline),
            save_baseline=_path(save_baseline),
            min_pass_rate=min_pass_rate,
            only_regressions=only_regressions,
        )

    def cases(
        self, key: str, *, dataset: str | None = None, wrong: bool = False, limit: int = 200
    ) -> ExportedCases:
        """Labelled traces as a suite. Its `yaml` is a file for `check`."""
        return export_cases(self._store, key, dataset, wrong, limit)

    def backup(self, path: FilePath | None = None) -> Path:
        return back_up(self._store, _path(path))


_WORDING = partial(as_python, Project, "import_file")


def _path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def _fields(shape: type[Model], keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name in shape.model_fields}


def _fill(shape: type[M], keywords: dict[str, Any], **others: Any) -> M:
    """A model from the keywords of a method that share its fields' names."""
    return shape.parse(_fields(shape, keywords) | others)


def _import_options(keywords: dict[str, Any]) -> ImportOptions:
    return _fill(ImportOptions, keywords, mapping=keywords["map"] or {})


def _accepted(imported: ImportReport) -> ImportReport:
    """A script must not carry on as though refused rows were stored."""
    if imported.refused:
        raise refusal(imported)
    return imported
