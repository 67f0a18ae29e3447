"""How much an import, an undo or a deletion touches."""

from closecall.model.base import Model
from closecall.model.numbers import counted


class Amounts(Model):
    traces: int = 0
    results: int = 0
    labels: int = 0
    reviews: int = 0  # Those of the labels that are people's reviews.

    def __bool__(self) -> bool:
        return bool(self.traces or self.results or self.labels)

    @property
    def summary(self) -> str:
        nouns = {"trace": self.traces, "result": self.results, "gold label": self.labels}
        parts = ", ".join(counted(count, noun) for noun, count in nouns.items() if count) or "nothing"
        reviews = "a person's review" if self.reviews == 1 else "people's reviews"
        return parts + (f", {self.reviews:,} of them {reviews}" if self.reviews else "")
