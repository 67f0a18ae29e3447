"""What the reader of one file has to tell the user: notes, and rows that cannot be used."""

from dataclasses import dataclass, field

from closecall.model.errors import Remedy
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
