"""A confusion matrix small enough to read: the labels that matter most, and one group for the rest."""

from collections import Counter
from dataclasses import dataclass

from closecall.model.compare import ConfusionCell, LabelSet
from closecall.model.values import counted


@dataclass(frozen=True)
class Group:
    """A row and its column. `key` tells a label called "other" from the group of other labels."""

    key: str
    title: str
    members: LabelSet


@dataclass(frozen=True)
class Matrix:
    groups: list[Group]
    agreeing: Counter[tuple[int, int]]  # By row (A) and column (B).
    differing: Counter[tuple[int, int]]  # The last cell of a folded matrix has both kinds.

    def traces(self, row: int, column: int) -> int:
        return self.agreeing[row, column] + self.differing[row, column]

    @property
    def folding_note(self) -> str:
        """Empty unless the last cell, which is drawn as agreement, also hides disagreements."""
        last = len(self.groups) - 1
        if not self.differing[last, last]:
            return ""
        return f"The last cell includes {counted(self.differing[last, last], 'disagreement')} among the other labels."


def label_group(label: str) -> Group:
    return Group(f"label:{label}", label, LabelSet(labels=[label]))


def confusion_matrix(cells: list[ConfusionCell], most_labels: int, order: list[str]) -> Matrix:
    """Build the matrix in `order` if all labels fit, or else from the labels in the largest disagreements."""
    ranked = sorted(
        cells, key=lambda cell: (cell.a == cell.b, -cell.traces, sorted([cell.a or "", cell.b or ""]))
    )
    seen = dict.fromkeys(label for cell in ranked for label in sorted({cell.a or "", cell.b or ""}) if label)
    if len(seen) <= most_labels + 1:
        shown = [label for label in dict.fromkeys([*order, *sorted(seen)]) if label in seen]
    else:
        shown = list(seen)[:most_labels]
    groups = [label_group(label) for label in shown]
    places: dict[str | None, int] = {label: place for place, label in enumerate(shown)}
    if any(None in (cell.a, cell.b) for cell in cells):
        places[None] = len(groups)
        groups.append(Group("skipped", "(skipped)", LabelSet(labels=[None])))
    if rest := len(seen) - len(shown):
        groups.append(Group("other", f"({rest} other labels)", LabelSet(labels=list(places), rest=True)))
    matrix = Matrix(groups, Counter(), Counter())
    for cell in cells:
        place = places.get(cell.a, len(groups) - 1), places.get(cell.b, len(groups) - 1)
        (matrix.agreeing if cell.a == cell.b else matrix.differing)[place] += cell.traces
    return matrix
