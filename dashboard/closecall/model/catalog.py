"""Stored classifiers, their versions and their floors."""

from typing import Any, Literal, NamedTuple

from closecall.model.base import Model, UtcTime
from closecall.model.connections import Answerer
from closecall.model.definitions import Definition, Kind
from closecall.model.errors import InputError
from closecall.model.numbers import FLOOR_SLACK

# Tags results as low_confidence until a floor is chosen.
UNCALIBRATED_FLOOR = 0.7

# The floor of a label that always goes to review. No confidence meets it.
OUT_OF_REACH = 1 + 2 * FLOOR_SLACK

FloorSource = Literal["calibrated", "definition", "manual"]


def floor_name(value: float, by_label: bool) -> str:
    """It reads well after "the" or "a"."""
    return "floor for each label" if by_label else f"floor of {value:g}"


def floor_at(value: float, by_label: dict[str, float | None], label: str | None) -> float:
    own = by_label.get(label or "") if by_label else value
    return OUT_OF_REACH if own is None else own


class Floor(Model):
    value: float  # With `by_label`, the highest of those.
    by_label: dict[str, float | None] = {}  # By today's names. None, or no entry, sends a label to review.
    label_ids: dict[int, str] = {}  # Every id that goes by one of those names.
    source: FloorSource
    version: int | None = None  # The number of the version that it was chosen on.
    model: str | None = None  # The resolved model that it was chosen on.
    evidence: dict[str, Any] = {}
    created_at: UtcTime

    def at(self, label: str | None) -> float:
        """The least confidence with which an answer of this label is accepted."""
        return floor_at(self.value, self.by_label, label)

    @property
    def agrees_with(self) -> str | None:
        """The KEY@2 that it was proven against, if not against gold labels."""
        return self.evidence.get("agrees_with")

    @property
    def max_error(self) -> float | None:
        return None if self.agrees_with else self.evidence.get("max_error")

    @property
    def name(self) -> str:
        return floor_name(self.value, bool(self.by_label))


class Tagging(NamedTuple):
    """The confidence below which a result is tagged low_confidence, and where that number comes from."""

    floor: float
    source: Literal["asked", "stored", "by_label", "recorded", "uncalibrated"]


class Classifier(Model):
    key: str
    name: str
    kind: Kind
    question: str
    definition: Definition | None  # As last saved. None when it exists only as imported results.
    floor: Floor | None


class Version(Model):
    id: int
    classifier: Classifier
    number: int
    definition: Definition | None  # As published, with the options that it read.
    model: str | None  # As requested or imported; each result has the resolved one.
    labels: list[str]  # Today's names in the stored order. Merged labels repeat a name.
    label_ids: list[int]
    descriptions: dict[str, str]
    labels_inferred: bool  # The list comes from results, so it may lack options that never won.
    details: dict[str, Any]  # Engine-specific state, such as what a trained version learned.
    results: int
    answerer: Answerer | None = None  # None until it has run on a connection.
    unfinished: bool = False  # Its first run is under way, or was cut short.
    created_at: UtcTime

    @property
    def key(self) -> str:
        return self.classifier.key

    @property
    def kind(self) -> Kind:
        return self.classifier.kind

    @property
    def question(self) -> str:
        return self.classifier.question

    @property
    def ref(self) -> str:
        return f"{self.key}@{self.number}"

    @property
    def asked(self) -> Definition:
        if self.definition is None:
            raise InputError(f"{self.ref} was imported, so it has no definition to run.")
        return self.definition

    @property
    def outline(self) -> Definition:
        """Its definition or, for imported results, enough of one to grade an answer by."""
        labels: dict[str, Any] = {"options": dict.fromkeys(self.labels), "levels": self.labels}
        return self.definition or Definition.model_construct(
            key=self.key, kind=self.kind, prompt="", **labels
        )

    @property
    def is_trained(self) -> bool:
        return bool(self.details.get("learned_from"))

    @property
    def distinct_labels(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    @property
    def todays_names(self) -> dict[str, str]:
        """A fresh answer's labels are as the definition spells them, and may have been renamed since."""
        return dict(zip(self.definition.labels, self.labels, strict=False)) if self.definition else {}

    def floor_for(self, choice: str | None) -> float | None:
        """The floor in force for a fresh answer."""
        floor = self.classifier.floor
        return floor.at(self.todays_names.get(choice or "", choice)) if floor else None

    def tagging(
        self, asked: float | None = None, recorded: float | None = None, label: str | None = None
    ) -> Tagging | None:
        """`recorded` is the floor on the result itself. A noul has no confidence, and is never tagged."""
        if self.kind == "noul":
            return None
        if asked is not None:
            return Tagging(asked, "asked")
        if floor := self.classifier.floor:
            return Tagging(floor.at(label), "by_label" if floor.by_label else "stored")
        return Tagging(recorded, "recorded") if recorded else Tagging(UNCALIBRATED_FLOOR, "uncalibrated")


class Dataset(Model):
    name: str
    traces: int
    with_text: int
    first: UtcTime
    last: UtcTime
