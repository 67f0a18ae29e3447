"""Declares actions, and checks each call's permission and arguments, so that no door can skip either."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, cached_property
from importlib import import_module
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    TypeVar,
    Unpack,
    get_args,
    get_origin,
)

from pydantic import ValidationError, create_model

from closecall.model.base import Model, explain
from closecall.model.errors import ForbiddenError, InputError, Remedy, Wording, as_command
from closecall.model.runs import Run, RunPlan
from closecall.model.users import Identity, Role
from closecall.store.classifiers.catalog import list_classifiers
from closecall.store.engine.project import ProjectStore
from closecall.store.engine.sql import Store
from closecall.workflows.users import note_activity

if TYPE_CHECKING:
    from closecall.workflows.floors.calibration_data import FloorCurves

P = ParamSpec("P")
R = TypeVar("R")

MAX_PAGE_SIZE = 5_000
# In a parameter's `Annotated`, this keeps it off HTTP: it names a file or a variable on the caller's machine.
LOCAL = object()
# `soon` leaves it to the server's job, within seconds, where a person is waiting for the next trace.
FloorUpdate = Literal["now", "soon", "never"]


class Permission(StrEnum):
    """What a caller may be allowed to do. Each value completes the sentence "You may not ..."."""

    READ = "read traces, results and figures"
    READ_REVIEWS = "read the feed of reviews"
    LABEL = "label a sample"
    REVIEW = "save reviews"
    SEND = "send traces and results"
    DECIDE = "ask for decisions"
    EDIT = "import, change or run classifiers, or apply floors"
    ADMIN = "manage users, connections, links, webhooks, backups or deletion"


ROLES: dict[Role, frozenset[Permission]] = {
    "labeller": frozenset({Permission.LABEL, Permission.REVIEW}),
    "viewer": frozenset({Permission.READ, Permission.READ_REVIEWS}),
    "app": frozenset({Permission.SEND, Permission.DECIDE, Permission.READ_REVIEWS, Permission.REVIEW}),
    "editor": frozenset(Permission) - {Permission.ADMIN},
    "admin": frozenset(Permission),
}


@dataclass(frozen=True)
class Caller:
    """Who is calling an action, and how their door speaks to them."""

    store: Store
    name: str | None = None
    permissions: frozenset[Permission] = frozenset(Permission)
    is_application: bool = False  # Its name is then nobody's, and it passes on other people's reviews.
    wording: Wording = as_command
    progress: Callable[[int, int | None], None] = lambda done, total: None
    # It is told what calls to a model will cost, and raises to refuse them.
    approve: Callable[[str], None] = lambda cost: None
    # It is told when a write has changed a floor's status, unless the action's own notes say so.
    tell: Callable[[str], None] = lambda news: None
    # It carries out a planned run. Without one, the run goes on in this process's background.
    carry_out: Callable[[Store, RunPlan], Run] | None = None
    # It is given what a recommendation was worked out from, for a door that draws every other floor too.
    show_workings: Callable[["FloorCurves"], None] = lambda curves: None
    # What stays open between calls, by its class. A door's callers share it, and the door closes it.
    kept_open: dict[type, Any] = field(default_factory=dict)

    @property
    def person(self) -> str | None:
        """The name of whoever is signed in. The owner and an application have none."""
        return None if self.is_application else self.name

    @property
    def labeller(self) -> str | None:
        """The caller's name if they may reach only the work that they were given, and otherwise None."""
        return None if Permission.READ in self.permissions else self.person

    def require(self, permission: Permission) -> None:
        if permission not in self.permissions:
            raise ForbiddenError(f"You may not {permission}. Ask an admin for a role that may.")

    def close(self) -> None:
        while self.kept_open:
            self.kept_open.popitem()[1].close()


def caller_as(identity: Identity, store: Store, **hooks: Any) -> Caller:
    return Caller(store, identity.name, ROLES[identity.role], identity.role == "app", **hooks)


def spelled_out(signature: inspect.Signature) -> inspect.Signature:
    """Replace `**options: Unpack[Options]` by a keyword for each field, whose default is False or None."""
    parameters = list(signature.parameters.values())
    if parameters and get_origin(parameters[-1].annotation) is Unpack:
        (options,) = get_args(parameters.pop().annotation)
        parameters += [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=False if hint is bool else None, annotation=hint
            )
            for name, hint in options.__annotations__.items()
        ]
    return signature.replace(parameters=parameters)


_RECORDED = {Permission.SEND, Permission.EDIT, Permission.ADMIN}


@dataclass(eq=False)
class Action(Generic[P, R]):
    """A function of `(caller, ...)`. Its signature is its request, and its docstring is its help."""

    body: Callable[Concatenate[Caller, P], R]
    permission: Permission
    route: str | None
    command: str
    raised_by: Mapping[str, Permission]
    status: int | None
    updates_floors: FloorUpdate

    def __post_init__(self) -> None:
        self.name, self.__doc__ = self.body.__name__, inspect.getdoc(self.body)
        self.signature = spelled_out(inspect.signature(self.body))
        self.parameters = dict(list(self.signature.parameters.items())[1:])
        self.local = {name for name, one in self.parameters.items() if LOCAL in get_args(one.annotation)}

    @cached_property
    def request(self) -> type[Model]:
        fields: dict[str, Any] = {
            name: (
                Any if name in self.local else one.annotation,
                ... if one.default is one.empty else one.default,
            )
            for name, one in self.parameters.items()
        }
        return create_model(self.name, __base__=Model, **fields)

    def __call__(self, caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        caller.require(self.permission)
        _, *given = self.signature.bind(caller, *args, **kwargs).arguments.items()
        try:
            arguments = vars(self.request.model_validate(dict(given), by_alias=False, by_name=True))
        except ValidationError as error:
            raise InputError(explain(error)) from None
        needed = {self.permission}
        for option, permission in self.raised_by.items():
            if arguments[option] is not None and arguments[option] is not False:
                caller.require(permission)
                needed.add(permission)
        body: Callable[..., R] = self.body
        result = body(caller, **arguments)
        has_written = not needed <= {Permission.READ, Permission.READ_REVIEWS} and not arguments.get(
            "dry_run"
        )
        if has_written and needed & _RECORDED and not caller.is_application:
            note_activity(caller.store, caller.name, self.name, self._subject(arguments, result))
        is_left_to_server = self.updates_floors == "soon" and not isinstance(caller.store, ProjectStore)
        if has_written and self.updates_floors != "never" and not is_left_to_server:
            _update_floors(caller, getattr(result, "notes", None))
        return result

    def _subject(self, arguments: Mapping[str, Any], result: object) -> dict[str, Any]:
        """Return the arguments by their public names, which tell a classifier's key from a secret one."""
        fields = self.request.model_fields
        public = {fields[name].alias or name: value for name, value in arguments.items()}
        applied = (
            {"applied": True, "floor": getattr(result, "floor", None)}
            if getattr(result, "applied", 0)
            else {}
        )
        return public | {"name": arguments.get("name")} | applied

    def call_with(self, caller: Caller, values: Mapping[str, Any], **others: Any) -> R:
        """Call it by keyword with those of `values` that it takes. None leaves an option at its default."""
        taken: Any = {
            name: values[name]
            for name, one in self.parameters.items()
            if name in values and (values[name] is not None or one.default is one.empty)
        }
        call: Callable[..., R] = self
        return call(caller, **(taken | others))

    def every_row(self, caller: Caller, values: Mapping[str, Any]) -> Iterator[Any]:
        """Yield the rows of an action that takes a `cursor`. Its pages hold them under the action's name."""
        cursor = values.get("cursor")
        while True:
            page: Any = self.call_with(caller, values, limit=MAX_PAGE_SIZE, cursor=cursor)
            yield from getattr(page, self.name)
            if page.next_cursor in (None, cursor):
                return
            cursor = page.next_cursor


def _update_floors(caller: Caller, notes: list[str] | None) -> None:
    """Store what a write means for each floor, and pass on any bad news."""
    if not any(
        one.floor and (one.floor.target or not one.floor.own_status) for one in list_classifiers(caller.store)
    ):
        return
    from closecall.workflows.floors.in_force import update_floors  # The statistics load on first use.

    for floor in update_floors(caller.store):
        if floor.reason:
            (caller.tell if notes is None else notes.append)(f"{floor.classifier}: {floor.reason}")


_DECLARED: list[Action[Any, Any]] = []


def action(
    permission: Permission,
    route: str | None,
    *,
    command: str | None = None,
    raised_by: Mapping[str, Permission] | None = None,
    status: int | None = None,
    updates_floors: FloorUpdate = "now",
) -> Callable[[Callable[Concatenate[Caller, P], R]], Action[P, R]]:
    """Declare an action.

    `route` is like "POST /api/imports/{import_id}/undo?dry_run". Fields that it does not name go in the
    body of a POST or PUT, or else in the query. It is None for an action that takes a path or runs a user's code.
    `command` is the command that offers it, by default the function's name. `raised_by` names the options
    that write or spend, each with the permission that it needs as well. `status` is HTTP's code for success.
    `updates_floors` says when a write brings each floor's stored status up to date.
    """

    def declare(body: Callable[Concatenate[Caller, P], R]) -> Action[P, R]:
        declared = Action(
            body, permission, route, command or body.__name__, raised_by or {}, status, updates_floors
        )
        _DECLARED.append(declared)
        return declared

    return declare


@cache
def all_actions() -> list[Action[Any, Any]]:
    """Return every action, by feature and then in the order declared."""
    for feature in import_module("closecall.actions").__all__:
        import_module(f"closecall.actions.{feature}")
    return sorted(_DECLARED, key=lambda one: one.body.__module__)


def actions_for(remedy: Remedy) -> list[Action[Any, Any]]:
    """Return the actions that can take a remedy's step, so that a door can name its own way to one."""
    offered = [one for one in all_actions() if one.command == remedy.command]
    return [one for one in offered if remedy.option in (None, *one.parameters)]
