"""Stored classifiers, their versions, labels and floors."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from difflib import SequenceMatcher
from itertools import combinations
from typing import Any, Literal, NamedTuple

from closecall.model.base import Model, UtcTime
from closecall.model.connections import Answerer, alias_warning
from closecall.model.definitions import Definition, Kind
from closecall.model.errors import InputError
from closecall.model.values import FLOOR_SLACK, counted


class Reference(NamedTuple):
    key: str
    number: int | None

    @property
    def is_pinned(self) -> bool:
        return self.number is not None


def parse_reference(written: str) -> Reference:
    key, at, number = (part.strip() for part in written.partition("@"))
    if at and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise InputError(f"{written} does not name a version. Write its number, as in {key}@2.")
    return Reference(key, int(number) if at else None)


# Tags results as low_confidence until a floor is chosen.
UNCALIBRATED_FLOOR = 0.7

# The floor of a label that always goes to review. No confidence meets it.
OUT_OF_REACH = 1 + 2 * FLOOR_SLACK

FloorStatus = Literal["proven", "by_hand", "doubtful", "stale", "broken"]
FloorSource = Literal["calibrated", "definition", "manual"]


def floor_name(value: float, by_label: bool) -> str:
    """Return words such as "floor of 0.8", to follow "the" or "a"."""
    return "floor for each label" if by_label else f"floor of {value:g}"


def floor_at(value: float, by_label: dict[str, float | None], label: str | None) -> float:
    own = by_label.get(label or "") if by_label else value
    return OUT_OF_REACH if own is None else own


class Break(Model):
    """Labels showed that a floor misses its target. A break stands whatever traffic or edits follow."""

    id: int = 0
    label: str | None = None  # With floors by label, the one that it stops.
    dataset: str | None = None  # The one that it stops, or None for all.
    labelled: int
    wrong: int
    target: float
    summary: str
    since: UtcTime | None = None  # The time of the first trace in the traffic that showed it.
    first_key: int | None = None  # The key of the first trace that was stored in that traffic.
    draw: int | None = None  # The imported draw that its labels came from, if they did.
    created_at: UtcTime

    def stops(self, label: str | None, dataset: str | None) -> bool:
        """Whether it stops answers of this label in this dataset. None asks about all labels, or all datasets."""
        return self.label in (None, label) and self.dataset in (None, dataset)


class Floor(Model):
    """A record that never changes, with its stored status. The newest puts its version in production."""

    id: int = 0
    classifier: str
    version: int
    model: str | None = None  # The resolved model that it was chosen on.
    value: float  # With `by_label`, the highest of those.
    by_label: dict[str, float | None] = {}  # By today's names. None, or no entry, sends a label to review.
    label_ids: dict[int, str] = {}  # Every id that goes by one of those names.
    known_label_ids: list[int] = []  # The version's labels when the floor was applied.
    known_labels: list[str] = []  # The same labels by today's names.
    source: FloorSource
    evidence: dict[str, Any] = {}
    applied_by: str | None = None
    restored_from: int | None = None
    created_at: UtcTime
    own_status: FloorStatus | None = None  # Apart from its breaks. None until an upgrade has worked it out.
    breaks: list[Break] = []

    def at(self, label: str | None) -> float:
        """Return the least confidence with which an answer of this label is accepted."""
        return floor_at(self.value, self.by_label, label)

    def status_for(self, label: str | None, dataset: str | None) -> FloorStatus:
        """Return the status for answers of one label in one dataset. A break elsewhere casts doubt on them."""
        if any(one.stops(label, dataset) for one in self.breaks):
            return "broken"
        own = self.own_status or "stale"
        return "doubtful" if own != "stale" and any(one.dataset for one in self.breaks) else own

    @property
    def status(self) -> FloorStatus:
        return "broken" if any(one.dataset is None for one in self.breaks) else self.status_for(None, None)

    @property
    def ref(self) -> str:
        return f"{self.classifier}@{self.version}"

    @property
    def first_id(self) -> int:
        """The id of the record that holds this floor's proof."""
        return self.restored_from or self.id

    @property
    def is_calibrated(self) -> bool:
        return self.source == "calibrated"

    @property
    def holds_against_definitions(self) -> bool:
        """Whether a definition's `minConfidence` must leave it in force. One with no status yet may be proven."""
        return bool(self.breaks) or (self.is_calibrated and self.own_status != "stale")

    @property
    def datasets(self) -> list[str]:
        """The datasets that it was chosen on."""
        names: list[str] = (self.evidence.get("scope") or self.evidence).get("datasets", [])
        return names

    @property
    def agrees_with(self) -> str | None:
        """The KEY@2 that it was proven against, if not against gold labels."""
        return self.evidence.get("agrees_with")

    @property
    def target(self) -> float | None:
        """The share of accepted answers that may be wrong, or may differ from `agrees_with`."""
        return self.evidence.get("max_error")

    @property
    def max_error(self) -> float | None:
        return None if self.agrees_with else self.target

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

    @property
    def production_ref(self) -> str:
        """The version in production as KEY@2, or the bare key while there is no floor."""
        return self.floor.ref if self.floor else self.key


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
    saved_at: UtcTime | None = None  # When a user last went back to it, if they have.

    @property
    def in_production(self) -> bool:
        return self.classifier.floor is not None and self.classifier.floor.version == self.number

    @property
    def floors_model(self) -> str | None:
        """The model that the floor in force was chosen on, if this version is in production."""
        return self.classifier.floor.model if self.classifier.floor and self.in_production else None

    @property
    def last_saved(self) -> tuple[datetime, int]:
        """The key that sorts versions by when they were last saved."""
        return self.saved_at or self.created_at, self.number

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
        """The version's definition or, for imported results, enough of one to grade an answer by."""
        labels: dict[str, Any] = {"options": dict.fromkeys(self.labels), "levels": self.labels}
        return self.definition or Definition.model_construct(
            key=self.key, kind=self.kind, prompt="", **labels
        )

    @property
    def is_trained(self) -> bool:
        return bool(self.details.get("learned_from"))

    @property
    def uses_folds(self) -> bool:
        """Whether it learned from gold labels by folds, so that every trace is graded, under a stricter test."""
        return bool(self.outline.learned or self.details.get("folds"))

    @property
    def distinct_labels(self) -> list[str]:
        return list(dict.fromkeys(self.labels))

    @property
    def todays_names(self) -> dict[str, str]:
        """A fresh answer's labels are as the definition spells them, and may have been renamed since."""
        return dict(zip(self.definition.labels, self.labels, strict=False)) if self.definition else {}

    def asks_the_same(self, definition: Definition, details: dict[str, Any]) -> bool:
        return (
            bool(self.definition and self.definition.fingerprint == definition.fingerprint)
            and self.details == details
        )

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


HEALTHY = "Nothing went wrong: the agent handled the request properly."


class FailureMode(Model):
    name: str
    definition: str | None
    retired: bool


class NewOption(Model):
    """An option that a question gained after it had gold labels, which therefore could not name it."""

    question: str
    label: str
    since: UtcTime
    takes_from: list[str] | None  # The labels that its traces used to get. None means any.
    asked_again: int  # The gold labels that a version with this option cannot use.

    @property
    def summary(self) -> str:
        sources = (
            "any other label" if self.takes_from is None else ", ".join(self.takes_from) or "no other label"
        )
        again = counted(self.asked_again, "older gold label has", "older gold labels have")
        return f"{self.label} is a new option that takes traces from {sources}, so {again} to be given again."


class Relabelling(Model):
    """What a rename or a merge did, or in a dry run would do."""

    summary: str
    results: int  # Those that had the old label, as did the `gold` labels.
    gold: int
    published: list[str]  # The new versions of classifiers that list the label.
    done: bool


class LabelUse(Model):
    name: str
    description: str | None
    former_names: list[str]  # Before a rename, or of the labels merged into it.
    results: int
    gold: int


# The first seven are Okabe and Ito's colour-blind-safe hues, in shades that suit both backgrounds.
# The rest are the furthest from them under simulated colour blindness.
LABEL_COLORS = (
    "#2B7FD0",
    "#E69F00",
    "#12A27B",
    "#CC79A7",
    "#D55E00",
    "#6CC3F0",
    "#E8DC5A",
    "#AA2288",
    "#775533",
    "#88CC77",
)
ACCENT = "#3B6FE0"
NEUTRAL = "#9AA1AE"
WARNING = "#E69F00"
BAD = "#D9483B"


def assign_colors(labels: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From (question, name), oldest first. A name has one colour, which later labels never change."""
    colors: dict[str, str] = {}
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for question, name in labels:
        if name not in colors:
            colors[name] = min(LABEL_COLORS, key=used[question].__getitem__)
        used[question][colors[name]] += 1
    return colors


_PAIRS_NAMED = 5


def warnings_for(definition: Definition) -> list[str]:
    warnings = []
    if pairs := close_labels(definition.options):
        named = "; ".join(f"{first} and {second}" for first, second in pairs[:_PAIRS_NAMED])
        more = f"; and {len(pairs) - _PAIRS_NAMED} more pairs" if len(pairs) > _PAIRS_NAMED else ""
        warnings.append(
            f"These labels are close and lack descriptions: {named}{more}. "
            "The model will split its probability between them, so say what tells them apart."
        )
    if moving := alias_warning(definition.model):
        warnings.append(moving)
    if definition.prompt.count("?") > 1:
        warnings.append(
            "The prompt seems to ask more than one question. "
            "A classifier gives one answer, so give each question its own."
        )
    return warnings


def close_labels(options: dict[str, str | None]) -> list[tuple[str, str]]:
    """Pairs of labels that read alike, where at least one has no description."""
    words = {label: re.findall(r"[^\W_]+", label.casefold()) for label in options}
    return [
        (first, second)
        for first, second in combinations(options, 2)
        if not (options[first] and options[second]) and _alike(words[first], words[second])
    ]


def _alike(first: list[str], second: list[str]) -> bool:
    if not first or not second:
        return False
    one, other = set(first), set(second)
    # "not_urgent" is the opposite of "urgent", and "tier_1" is plainly not "tier_2".
    if any(word in ("no", "non", "not") or word.isdigit() for word in one ^ other):
        return False
    if one <= other or other <= one:
        return True
    matcher = SequenceMatcher(None, " ".join(first), " ".join(second))
    return matcher.real_quick_ratio() > 0.85 and matcher.quick_ratio() > 0.85 and matcher.ratio() > 0.85


def picked_keys(versions: Sequence[Version]) -> set[str]:
    """Return the classifiers among these that a cascade asks only about what an earlier stage was unsure of."""

    def with_sources(refs: Iterable[str]) -> set[str]:
        keys = {parse_reference(ref).key for ref in refs}
        sources = (ref for one in versions if one.key in keys for ref in one.outline.corrects)
        return keys | {parse_reference(ref).key for ref in sources}

    chains = [[stage.ref for stage in one.outline.stages] for one in versions if one.outline.stages]
    later = with_sources(ref for chain in chains for ref in chain[1:])
    return later - (
        with_sources(chain[0] for chain in chains)
        - {parse_reference(ref).key for chain in chains for ref in chain[1:]}
    )
