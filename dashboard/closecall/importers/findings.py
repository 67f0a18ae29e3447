"""What the reader of one file has to tell the user: notes, and rows that cannot be used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from closecall.model.errors import InputError, Remedy
from closecall.model.imports import Finding

MAX_PROBLEMS = 100


@dataclass
class Findings:
    notes: list[Finding] = field(default_factory=list)
    problems: list[Finding] = field(default_factory=list)
    rejected: int = 0
    # By option, `sheet` or `rows`: the parts that the file has, and the one that was read.
    choices: dict[str, list[str]] = field(default_factory=dict)
    taken: dict[str, str] = field(default_factory=dict)

    def note(self, text: str, *remedies: Remedy) -> None:
        if (note := Finding(text, remedies)) not in self.notes:
            self.notes.append(note)

    def reject(self, line: int, reason: str, *remedies: Remedy) -> None:
        self.rejected += 1
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Finding(reason, remedies, line))


def map_remedy(purpose: str, field: str, column: str = "COLUMN") -> Remedy:
    return Remedy(purpose, option="map", value=f"{field}={column}")


def quote_cell(value: object) -> str:
    """Quote a cell for a message, shortened if it is long."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class NotRecognisedError(InputError):
    """The file was read, but a person must say what its columns mean."""

    reason = ""  # The message without its list of fields, for a page that shows those as a table.
    suggested: Mapping[str, Any] = MappingProxyType(
        {}
    )  # Options that were tried on the first rows, and read them.
    holds_answers = False  # Such a file is not passed over in a folder.
    other_remedies: tuple[Remedy, ...] = ()  # Those that are no part of the suggestion.
    path: Path | None = None
    recognised: Mapping[str, str] = MappingProxyType({})  # The fields that need no suggestion.
    doubt = ""  # What to check about those options.
