"""The actions as methods. Those written by hand add a DataFrame or a path, or keep a shorter form."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from itertools import islice
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Concatenate,
    ParamSpec,
    Self,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
)

import pandas as pd

from closecall import actions
from closecall.actions.fields import FilePath, Scoped, Share
from closecall.actions.registry import Action, Caller, actions_for, spelled_out
from closecall.actions.results import ResultOptions, result_filter
from closecall.actions.runs import RunOptions, run_request
from closecall.importers.definitions.label_lists import read_label_list
from closecall.model.base import Model
from closecall.model.errors import ClosecallError, InputError, Remedy, on_command_line
from closecall.model.floors import FloorInForce
from closecall.model.imports import ImportList, PastImport
from closecall.model.review import GivenLabel
from closecall.model.runs import Run
from closecall.model.samples import SheetRow
from closecall.model.traces import Trace
from closecall.model.values import read_number
from closecall.store.data.traces import dataset_names
from closecall.store.engine.location import database_path
from closecall.store.engine.project import ProjectStore
from closecall.workflows.builtin.running import BuiltinRun
from closecall.workflows.data.export import RESULT_SCHEMA, result_rows, result_tables
from closecall.workflows.runs.backfills import execute_run
from closecall.workflows.runs.trying import Tried

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_NO_KEYWORD = {"db": "pass its path to `closecall.open`", "month_first": "pass day_first=False"}


def open(path: FilePath | None = None) -> "Project":
    """Open a database, creating it if need be. Default: CLOSECALL_DB, else the one in your data folder."""
    return Project(path)


def _method(declared: Action[P, R]) -> Callable[Concatenate["Project", P], R]:
    """Make an action a method, with the action's own signature and docstring."""

    def method(self: "Project", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return declared(self._caller, *args, **kwargs)

    method.__name__, method.__doc__ = declared.name, declared.__doc__
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    method.__signature__ = declared.signature.replace(parameters=[own, *declared.parameters.values()])  # type: ignore[attr-defined]
    return method


def _then(declared: Action[P, R], convert: Callable[[R], T]) -> Callable[Concatenate["Project", P], T]:
    """Make an action a method that converts its result."""
    plain = _method(declared)

    @wraps(plain)
    def method(self: "Project", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return convert(plain(self, *args, **kwargs))

    returns = inspect.signature(convert).return_annotation
    method.__signature__ = inspect.signature(plain).replace(return_annotation=returns)  # type: ignore[attr-defined]
    return method


def _frame(rows: Iterable[Model], shape: type[Model]) -> pd.DataFrame:
    return pd.DataFrame([row.model_dump() for row in rows], columns=list(shape.model_fields))


def _sheet(rows: list[SheetRow]) -> pd.DataFrame:
    return _frame(rows, SheetRow)


def _answers(tried: list[Tried]) -> pd.DataFrame:
    return pd.DataFrame(one.row for one in tried)


def _past_imports(found: ImportList) -> list[PastImport]:
    return found.imports


def _without_notes(parameter: inspect.Parameter) -> inspect.Parameter:
    """Show a parameter's type in `help()` without what `Annotated` adds for validation and HTTP."""
    hint = parameter.annotation
    return parameter.replace(annotation=get_args(hint)[0]) if get_origin(hint) is Annotated else parameter


def _worded_for_python(project: type[T]) -> type[T]:
    """Spell out every method's keywords, and make its errors word their remedies as keywords and methods."""

    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        signature = spelled_out(inspect.signature(method))
        signature = signature.replace(parameters=[*map(_without_notes, signature.parameters.values())])

        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            signature.bind(*arguments, **keywords)  # It refuses a misspelt keyword.
            try:
                return method(*arguments, **keywords)
            except ClosecallError as error:
                error.wording = partial(_as_python, method.__name__)
                raise

        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    for name, method in inspect.getmembers(project, inspect.isfunction):
        setattr(project, name, wrap(method))
    return project


@_worded_for_python
class Project:
    """Holds the file only during a call, and goes through the server when one is running."""

    def __init__(self, path: FilePath | None = None) -> None:
        self._store = ProjectStore(database_path(path))
        self._caller = Caller(self._store, wording=partial(_as_python, "import_file"), carry_out=execute_run)
        dataset_names(self._store)  # A file that cannot be used fails here, not at some later call.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"closecall.open({str(self._store.path)!r})"

    def close(self) -> None:
        """Let go of what `decide` keeps open between calls. It is optional."""
        self._caller.close()
        self._store.release()

    def results(
        self, key: str | None = None, *, limit: int | None = None, **options: Unpack[ResultOptions]
    ) -> pd.DataFrame:
        """Return results, with their traces' text and metadata."""
        rows = result_rows(result_tables(self._store, result_filter(key, options), limit))
        return pd.DataFrame(list(rows), columns=RESULT_SCHEMA.names)

    def traces(
        self,
        trace_id: str | None = None,
        *,
        search: str | None = None,
        include_empty: bool = False,
        limit: int | None = None,
        **scope: Unpack[Scoped],
    ) -> pd.DataFrame:
        """Return traces in the order stored. One with no text needs `include_empty`, or its `trace_id`."""
        return _frame(
            islice(actions.results.traces.every_row(self._caller, {**locals(), **scope}), limit), Trace
        )

    def labels(self, key: str | None = None, *, dataset: str | None = None) -> pd.DataFrame:
        """Return the gold labels that stand on a classifier's question, or on all."""
        return _frame(actions.review.labels.every_row(self._caller, locals()), GivenLabel)

    def floor(
        self, key: str, value: Share = None, *, max_error: Share = None, clear: bool = False
    ) -> FloorInForce:
        """Return the floor in force. With `value` or `clear`, it is first set by hand or removed."""
        if clear and value is not None:
            raise InputError("Give a floor or clear=True, not both.")
        return (
            self.set_floor(key, value, max_error=max_error)
            if clear or value is not None
            else actions.floors.floor(self._caller, key)
        )

    def weekly(self, key: str, path: FilePath, *, all_time: bool = False, **scope: Unpack[Scoped]) -> Path:
        """Write the weekly report, one HTML file."""
        actions.monitoring.weekly(self._caller, key, path, all_time=all_time, **scope)
        return Path(path)

    def builtin(
        self,
        key: str,
        *,
        labels: FilePath | Mapping[str, str | None] | Sequence[str] | None = None,
        dataset: str | None = None,
        finish: bool = False,
        model_dir: FilePath | None = None,
    ) -> BuiltinRun:
        """Run the built-in topic classifier as KEY_builtin. `labels` is a file, names, or descriptions by name."""
        if isinstance(labels, str | os.PathLike):
            labels = read_label_list(Path(labels))
        return actions.compare.builtin.call_with(self._caller, locals())

    def run(self, *keys: str, **options: Unpack[RunOptions]) -> Run:
        """Answer the traces that these classifiers have not answered. It does not ask first, so give it `max_cost`."""
        return actions.runs.run(self._caller, run_request(keys, options))

    def run_on(self, connections: Sequence[str], *keys: str, **options: Unpack[RunOptions]) -> list[Run]:
        """Run these classifiers on each connection in turn, for a leaderboard. `max_cost` is for all the runs."""
        requests = actions.runs.request_for_each(self._caller, run_request(keys, options), connections)
        return [actions.runs.run(self._caller, request) for request in requests]

    def estimate_run(self, *keys: str, **options: Unpack[RunOptions]) -> actions.runs.RunEstimate:
        """Say what `run` would ask and cost. It calls no model and stores nothing."""
        return actions.runs.estimate_run(self._caller, run_request(keys, options))

    import_file = _then(actions.data.import_file, actions.data.unless_refused)
    imports = _then(actions.data.imports, _past_imports)
    next_to_label = _then(actions.samples.next_to_label, _sheet)
    test = _then(actions.classifiers.test, _answers)
    try_classifier = _then(actions.classifiers.try_classifier, _answers)

    import_rows = _method(actions.data.import_rows)
    undo_import = _method(actions.data.undo_import)
    delete = _method(actions.data.delete)
    backup = _method(actions.data.backup)
    export = _method(actions.data.export)

    review = _method(actions.review.review)
    save_reviews = _method(actions.review.save_reviews)
    queue = _method(actions.review.queue)
    reviewers = _method(actions.review.reviewers)
    set_aside = _method(actions.review.set_aside)
    reviews = _method(actions.review.reviews)

    sample = _method(actions.samples.sample)
    samples = _method(actions.samples.samples)
    get_sample = _method(actions.samples.get_sample)
    close_sample = _method(actions.samples.close_sample)
    assign = _method(actions.samples.assign)
    take_back = _method(actions.samples.take_back)
    work = _method(actions.samples.work)
    count_as_random = _method(actions.samples.count_as_random)
    take_back_random = _method(actions.samples.take_back_random)

    report = _method(actions.floors.report)
    calibrate = _method(actions.floors.calibrate)
    record_not_fitted = _method(actions.floors.record_not_fitted)
    recheck = _method(actions.floors.recheck)
    set_floor = _method(actions.floors.set_floor)
    floor_history = _method(actions.floors.floor_history)
    restore_floor = _method(actions.floors.restore_floor)
    check_floor = _method(actions.floors.check_floor)
    improve = _method(actions.improve.improve)
    improvement = _method(actions.improve.improvement)
    decide = _method(actions.floors.decide)

    compare = _method(actions.compare.compare)
    leaderboard = _method(actions.compare.leaderboard)
    leaderboard_sample = _method(actions.compare.leaderboard_sample)
    map_labels = _method(actions.compare.map_labels)
    train = _method(actions.compare.train)

    classifiers = _method(actions.classifiers.classifiers)
    definition = _method(actions.classifiers.definition)
    add = _method(actions.classifiers.add)
    save_classifier = _method(actions.classifiers.save_classifier)
    suggest = _method(actions.classifiers.suggest)
    sharpen = _method(actions.classifiers.sharpen)
    relabel = _method(actions.classifiers.relabel)
    new_option = _method(actions.classifiers.new_option)
    modes = _method(actions.classifiers.modes)
    add_mode = _method(actions.classifiers.add_mode)
    edit_mode = _method(actions.classifiers.edit_mode)
    merge_modes = _method(actions.classifiers.merge_modes)
    retire_mode = _method(actions.classifiers.retire_mode)
    cases = _method(actions.classifiers.cases)
    check = _method(actions.classifiers.check)

    runs = _method(actions.runs.runs)
    get_run = _method(actions.runs.get_run)
    cancel_run = _method(actions.runs.cancel_run)
    estimate_resume = _method(actions.runs.estimate_resume)
    resume_run = _method(actions.runs.resume_run)
    spending = _method(actions.runs.spending)
    live = _method(actions.runs.live)
    deploy = _method(actions.runs.deploy)
    pause_live = _method(actions.runs.pause_live)
    resume_live = _method(actions.runs.resume_live)
    stop_live = _method(actions.runs.stop_live)

    connect = _method(actions.connections.connect)
    connections = _method(actions.connections.connections)
    test_connection = _method(actions.connections.test_connection)
    set_default_connection = _method(actions.connections.set_default_connection)
    remove_connection = _method(actions.connections.remove_connection)
    link = _method(actions.connections.link)
    links = _method(actions.connections.links)
    test_link = _method(actions.connections.test_link)
    remove_link = _method(actions.connections.remove_link)
    pull = _method(actions.connections.pull)
    push = _method(actions.connections.push)

    status = _method(actions.monitoring.status)
    rates = _method(actions.monitoring.rates)
    alerts = _method(actions.monitoring.alerts)
    add_alert = _method(actions.monitoring.add_alert)
    set_webhook = _method(actions.monitoring.set_webhook)
    test_alert = _method(actions.monitoring.test_alert)
    remove_alert = _method(actions.monitoring.remove_alert)
    resume_alert = _method(actions.monitoring.resume_alert)
    check_alerts = _method(actions.monitoring.check_alerts)

    users = _method(actions.users.users)
    add_user = _method(actions.users.add_user)
    invite_user = _method(actions.users.invite_user)
    set_role = _method(actions.users.set_role)
    add_key = _method(actions.users.add_key)
    remove_key = _method(actions.users.remove_key)
    remove_user = _method(actions.users.remove_user)
    activity = _method(actions.users.activity)


def _as_python(called: str, remedy: Remedy) -> str:
    if remedy.option in _NO_KEYWORD:
        return _NO_KEYWORD[remedy.option]
    name = next((one.name for one in actions_for(remedy)), remedy.command or called)
    method = getattr(Project, name, None)
    parameters = dict(inspect.signature(method).parameters) if method else {}
    if method is None or (remedy.option and remedy.option not in parameters):
        return on_command_line(remedy)
    keyword = remedy.option and f"{remedy.option}={_literal(remedy.value, parameters[remedy.option])}"
    if not remedy.command:
        return f"pass {keyword}"
    arguments = filter(None, [remedy.argument and f'"{remedy.argument}"', keyword])
    return f"call `project.{name}({', '.join(arguments)})`"


def _literal(value: str | None, parameter: inspect.Parameter) -> str:
    if value is None:
        return "True" if "bool" in str(parameter.annotation) else "..."
    if "=" in value:
        field, _, column = value.partition("=")
        return f'{{"{field}": "{column}"}}'
    return value if read_number(value) is not None and "%" not in value else f'"{value}"'
