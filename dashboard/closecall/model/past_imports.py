"""The imports that were stored, and what taking one back does."""

from closecall.model.amounts import Amounts
from closecall.model.base import Model, UtcTime
from closecall.model.definitions import listed
from closecall.model.imports import Origin
from closecall.model.numbers import counted


class Account(Origin):
    datasets: list[str]
    classifiers: list[str]
    added: Amounts
    replaced: Amounts


class PastImport(Account):
    id: int
    created_at: UtcTime
    undone_at: UtcTime | None

    @property
    def source(self) -> str:
        return listed((file.name for file in self.files), 2)


class ImportList(Model):
    imports: list[PastImport]  # Newest first.


class Undo(Model):
    import_id: int
    undone: bool  # False for a dry run.
    removed: Amounts
    removed_classifiers: list[str]
    restored: Amounts
    kept_traces: int
    kept_reviews: int
    changed_classifiers: list[str]  # All that lose or regain results.
    closed_samples: list[int]
    took_back_draw: bool  # What it said of whether gold labels were a random draw.

    @property
    def sentences(self) -> list[str]:
        removes, restores, keeps = (
            ("Removed", "Restored", "Kept") if self.undone else ("Removes", "Restores", "Keeps")
        )
        keys = self.removed_classifiers
        gone = (
            f", and the classifier{'s' * (len(keys) > 1)} {listed(keys)} with any floor and alerts"
            if keys
            else ""
        )
        said = [f"{removes} {self.removed.summary}{gone}."]
        if self.took_back_draw:
            word = f"{'Took' if self.undone else 'Takes'} back what it said of whether gold labels are a random draw."
            said = [*said, word] if self.removed else [word]
        if samples := self.closed_samples:
            closes = "Closed" if self.undone else "Closes"
            said.append(f"{closes} sample{'s' * (len(samples) > 1)} {listed(map(str, samples))}.")
        if self.restored:
            said.append(f"{restores} what it replaced: {self.restored.summary}.")
        if self.kept_reviews:
            said.append(f"{keeps} {counted(self.kept_reviews, 'review')} by people.")
        if self.kept_traces:
            said.append(
                f"{keeps} {counted(self.kept_traces, 'trace')} that reviews or other results and labels need."
            )
        return said
