"""What the reader of one file has to tell the user: notes, and rows that cannot be used."""

from dataclasses import dataclass, field

from closecall.model.batches import RowProblem

MAX_PROBLEMS = 100


@dataclass
class Findings:
    notes: list[str] = field(default_factory=list)
    problems: list[RowProblem] = field(default_factory=list)
    rejected: int = 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def reject(self, line: int | None, reason: str) -> None:
        self.rejected += 1
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(RowProblem(line=line, reason=reason))


def shown(value: object) -> str:
    """A cell as it is quoted in a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
