"""How a command reaches the database and calls its action.

A command's module imports nothing heavier than this at the top, which keeps `--help` fast.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from closecall.cli.terminal import confirm, progress_bar, say
from closecall.model.errors import InputError, ProductionError

if TYPE_CHECKING:
    from closecall.actions.registry import Action
    from closecall.model.floors import Gate
    from closecall.store.engine.project import ProjectStore

R = TypeVar("R")

# What `--db` named, whether before or after the command.
chosen_database: ContextVar[Path | None] = ContextVar("db", default=None)


def open_store() -> "ProjectStore":
    from closecall.store.engine.location import database_path
    from closecall.store.engine.project import ProjectStore

    return ProjectStore(database_path(chosen_database.get()))


def act(action: "Action[..., R]", flags: Mapping[str, Any], doing: str | None = None, **hooks: Any) -> R:
    """Call an action by keyword, with each of a command's flags that it takes. Pass `locals()` as `flags`.

    `doing` titles a progress bar, and `hooks` are fields of the `Caller`.
    """
    from closecall.actions.registry import Caller

    try:
        with ExitStack() as stack:
            bar: dict[str, Any] = {"progress": stack.enter_context(progress_bar(doing))} if doing else {}
            caller = stack.enter_context(closing(Caller(open_store(), tell=say, **hooks | bar)))
            return action.call_with(caller, flags)
    except ProductionError as error:
        confirm(f"{error.message} Go ahead anyway?", False)
        return act(action, {**flags, "yes": True}, doing, **hooks)


def say_what_is_in_production(*refs: str) -> None:
    """Name the version in production, for each of these classifiers that has several."""
    from closecall.store.classifiers.catalog import list_versions

    for key in dict.fromkeys(ref.partition("@")[0] for ref in refs):
        versions = list_versions(open_store(), key)
        for version in versions if len(versions) > 1 else []:
            if version.in_production:
                say(f"{version.ref} is in production.")


def every_row(action: "Action[..., Any]", flags: Mapping[str, Any]) -> Iterator[Any]:
    """Yield the rows of a paged action, page after page."""
    from closecall.actions.registry import Caller

    return action.every_row(Caller(open_store()), dict(flags))


def read_json(written: str | None, flag: str) -> Any:
    import json

    try:
        return None if written is None else json.loads(written)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{flag} takes JSON, which this is not: {error}") from None


def exit_by(gate: "Gate | None") -> None:
    """With no estimate a check neither passes nor fails, which the code for bad input says."""
    if gate is not None:
        say(gate.summary)
        raise typer.Exit({True: 0, False: 1, None: 2}[gate.passed])
