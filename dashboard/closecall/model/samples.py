"""A stored random draw of traces, whose size is fixed when it is drawn."""

from typing import Any

from closecall.model.base import Model, UtcTime

MAX_SAMPLE_SIZE = 100_000


class Sample(Model):
    id: int
    question: str
    dataset: str | None
    version: int  # The version's id, as is `other_version`.
    other_version: int | None  # Set when it was drawn from two versions' disagreements.
    classifier: str  # The same two versions, as KEY@2.
    other: str | None
    size: int
    population: int  # How many traces it was drawn from.
    round: int  # From 1, for each version or pair of versions.
    # Members with a label given blind: in `representative_gold`, or for disagreements in `blind_gold`.
    labelled: int
    conflicts: int  # Members whose blind labels differ. They count as labelled once settled.
    details: dict[str, Any]
    created_at: UtcTime

    @property
    def representative(self) -> bool:
        """Drawn from all of a version's traces, so its labels may be used in estimates."""
        return self.other_version is None

    @property
    def remaining(self) -> int:
        return self.size - self.labelled

    @property
    def complete(self) -> bool:
        return self.labelled >= self.size
