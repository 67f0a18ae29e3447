"""Failures that a user can act on. Each says what is wrong, and carries what to do next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Remedy:
    """A next step, which each door words in its own way: a flag, a keyword, or a control on the page.

    `Remedy("To import the rest", option="skip_bad")` is an option of what the user is doing now, and
    `Remedy("To run it", command="run", argument=key)` is another operation.
    """

    purpose: str
    command: str | None = None
    argument: str | None = None
    option: str | None = None
    value: str | None = None


Wording = Callable[[Remedy], str]


def as_command(remedy: Remedy) -> str:
    """The command line's wording."""
    flag = remedy.option and f"--{remedy.option.replace('_', '-')}"
    words = " ".join(filter(None, (remedy.command, remedy.argument, flag, remedy.value)))
    if remedy.command:
        return f"run `closecall {words}`"
    return f"add {words}" + " (with nothing after the =)" * words.endswith("=")


def on_command_line(remedy: Remedy) -> str:
    """What another door says of a step that it cannot take itself."""
    return as_command(remedy) if remedy.command else f"use the command line and {as_command(remedy)}"


def with_remedies(message: str, remedies: Iterable[Remedy], wording: Wording) -> str:
    steps = " ".join(f"{remedy.purpose}, {wording(remedy)}." for remedy in remedies)
    return message + " " * bool(steps and not message.endswith("\n")) + steps


class ClosecallError(Exception):
    """Shown as a plain message, never as a traceback."""

    def __init__(self, message: str, *remedies: Remedy) -> None:
        super().__init__(message, *remedies)
        self.message = message
        self.remedies = remedies
        self.wording: Wording = as_command

    def __str__(self) -> str:
        return self.told(self.wording)

    def told(self, wording: Wording) -> str:
        return with_remedies(self.message, self.remedies, wording)

    def at(self, place: str) -> Self:
        """The same failure, saying which file, row or field it is about."""
        self.message = f"{place}: {self.message}"
        return self


class InputError(ClosecallError):
    """A file, argument or request cannot be used as it is."""


class NotFoundError(InputError):
    """Something that was named does not exist."""


class ConflictError(InputError):
    """The request contradicts what is stored."""


class ProductionError(ConflictError):
    """The request would remove or change something that production uses, and was not confirmed."""


class TooLargeError(InputError):
    """A request is past a limit."""


class ForbiddenError(ClosecallError):
    """The caller lacks the permission that an action needs."""


class StorageError(ClosecallError):
    """The database cannot be opened, reached or written."""


class DamagedError(StorageError):
    """Part of the database file is not what was written there."""
