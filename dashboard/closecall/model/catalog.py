"""Stored classifiers, their versions and their floors."""

from typing import Any, Literal, NamedTuple

from closecall.model.base import Model, UtcTime
from closecall.model.connections import Answerer
from closecall.model.definitions import Definition, Kind
from closecall.model.errors import InputError

# Tags results as low_confidence until a floor is chosen.
UNCALIBRATED_FLOOR = 0.7

FloorSource = Literal["calibrated", "definition", "manual"]


class Floor(Model):
    value: float
    source: FloorSource
    version: int | None = None  # The number of the version that it was chosen on.
    model: str | None = None  # The resolved model that it was chosen on.
    evidence: dict[str, Any] = {}
    created_at: UtcTime


class Tagging(NamedTuple):
    """The confidence below which a result is tagged low_confidence, and where that number comes from."""

    floor: float
    source: Literal["asked", "stored", "recorded", "uncalibrated"]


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
    def is_trained(self) -> bool:
        return bool(self.details.get("learned_from"))

    @property
    def distinct_labels(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    def tagging(self, asked: float | None = None, recorded: float | None = None) -> Tagging | None:
        """`recorded` is the floor on the result itself. A noul has no confidence, and is never tagged."""
        if self.kind == "noul":
            return None
        if asked is not None:
            return Tagging(asked, "asked")
        if self.classifier.floor:
            return Tagging(self.classifier.floor.value, "stored")
        return Tagging(recorded, "recorded") if recorded else Tagging(UNCALIBRATED_FLOOR, "uncalibrated")


class Dataset(Model):
    name: str
    traces: int
    with_text: int
    first: UtcTime
    last: UtcTime
