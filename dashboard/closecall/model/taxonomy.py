"""The failure modes, and the labels of any question as someone who edits them sees them."""

from closecall.model.base import Model

HEALTHY = "Nothing went wrong: the agent handled the request properly."


class FailureMode(Model):
    name: str
    definition: str | None
    retired: bool


class LabelUse(Model):
    name: str
    description: str | None
    former_names: list[str]  # Before a rename, or of the labels merged into it.
    results: int
    gold: int
