"""What a classifier asks, and the rules that a definition must meet."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import AliasChoices, ConfigDict, Field, field_validator, model_validator

from closecall.model.base import Model, Probability
from closecall.model.connections import refuse_credentials
from closecall.model.errors import InputError
from closecall.model.limits import MAX_LABEL_LENGTH, MAX_LABELS
from closecall.model.values import side_of

Kind = Literal["choice", "noul", "score"]
Engine = Literal["auto", "decisions", "llm", "local"]
Evidence = Literal["input", "output", "messages", "metadata"]

KEY_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}")
NOUL_LABELS = ("true", "false")
NO_MATCH = "none"
FAILURE_MODE_QUESTION = "failure_mode"
ISSUE_CLASS_KEY = "issue_class"

_OWN_TO_A_SOURCE = ("function", "engine", "model", "connection", "reason", "taxonomy", "allow_no_match")
_LEARNED_PROMPT = "Corrects the answers of other classifiers, as reviewers have."
_CASCADE_PROMPT = "Each classifier passes on what is below its floor."

MIN_LEVELS, MAX_LEVELS = 3, 5
MAX_STAGES = 5
MAX_PROMPT_LENGTH = 32_000
MAX_DESCRIPTION_LENGTH = 2_000
MAX_NAME_LENGTH = 200
DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS = 30_000, 300_000


class Description(NamedTuple):
    """A label's description in parts. A definition stores it as plain text or, with more than `what`, as JSON."""

    what: str = ""
    not_for: str = ""
    examples: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str | None) -> "Description":
        """Parse a stored description. Any other JSON, like any other text, is all `what`."""
        try:
            parts = json.loads(text) if text and text.startswith("{") else None
        except (ValueError, RecursionError):
            parts = None
        if (
            not parts
            or not parts.keys() <= {*cls._fields, "description"}
            or {"what", "description"} <= parts.keys()
        ):
            return cls(text or "")
        what, not_for, examples = (
            value if isinstance(value, list) else [value] * (value is not None)
            for value in (
                parts.get("what", parts.get("description")),
                parts.get("not_for"),
                parts.get("examples"),
            )
        )
        if not all(isinstance(one, str | int | float) for one in (*what, *not_for, *examples)):
            return cls(text or "")
        return cls(" ".join(map(str, what)), "; ".join(map(str, not_for)), tuple(map(str, examples)))

    @property
    def stored(self) -> str:
        parts = {name: value for name, value in self._asdict().items() if value}
        return json.dumps(parts, ensure_ascii=False) if self.not_for or self.examples else self.what

    @property
    def in_words(self) -> str:
        """One text, for people and for the models that take nothing else."""
        if not (self.not_for or self.examples):
            return self.what
        examples = ", ".join(f'"{example}"' for example in self.examples)
        parts = [self.what, self.not_for and f"Not for: {self.not_for}", examples and f"Examples: {examples}"]
        return " ".join(part if part.endswith((".", "?", "!")) else f"{part}." for part in parts if part)


class Stage(Model):
    """One classifier of a cascade, as it stood when that version of the cascade was published."""

    ref: str  # KEY@2.
    floor: float | None = None  # None for the last, which passes nothing on.
    by_label: dict[str, float | None] = {}


class Definition(Model):
    # The input might hold a credential.
    model_config = ConfigDict(hide_input_in_errors=True)

    key: str
    name: str | None = Field(default=None, max_length=MAX_NAME_LENGTH)
    kind: Kind = "choice"
    prompt: str = Field(max_length=MAX_PROMPT_LENGTH)
    question: str | None = None  # Whose gold labels it shares. Default: its own key.

    options: dict[str, str | None] = {}  # choice: label to description, in order.
    criteria: dict[str, str] = {}  # noul: descriptions of "true" and "false".
    levels: list[str] = []  # score: worst first.
    taxonomy: bool = False  # Read the options from the failure modes on every run.
    allow_no_match: bool = False  # A trace that fits no option is skipped.

    evidence: list[Evidence] | None = None
    engine: Engine = "auto"
    model: str | None = Field(default=None, max_length=MAX_NAME_LENGTH)
    connection: str | None = Field(default=None, max_length=MAX_NAME_LENGTH)
    reason: bool = False  # A judge: a chat model that also writes a reason.
    # checks.py:is_short or package.module:is_short, which answers in a model's place.
    function: str | None = None
    code_digest: str | None = None  # Of that function's file, filled in when it is saved or run.
    cascade: list[str] = []  # Classifiers to ask in turn, until one meets its floor.
    stages: list[Stage] = []  # Those, filled in with their labels when it is saved or run.
    corrects: list[str] = []  # A learned classifier's sources, each as KEY@2. It corrects the first.
    learned: str | None = None  # The digest of what it learned, which the database holds.

    expect: str | None = None
    threshold: Probability | None = None  # A judge passes at or above this score.
    min_confidence: Probability | None = Field(
        default=None, validation_alias=AliasChoices("min_confidence", "minConfidence")
    )
    timeout_ms: int = Field(
        default=DEFAULT_TIMEOUT_MS, validation_alias=AliasChoices("timeout_ms", "timeoutMs")
    )

    @model_validator(mode="before")
    @classmethod
    def _check_what_was_written(cls, data: Any) -> Any:
        if isinstance(data, Mapping):
            refuse_credentials(data)
            data = _function_defaults(data) | dict(data) if data.get("function") else data
            data = {"prompt": _CASCADE_PROMPT, **data} if data.get("cascade") else data
            data = {"prompt": _LEARNED_PROMPT, **data} if data.get("corrects") else data
            if not str(data.get("prompt") or "").strip():
                raise ValueError("prompt: write the one question that this classifier answers")
        return data

    @field_validator("min_confidence", "threshold", mode="before")
    @classmethod
    def _check_share(cls, value: Any) -> Any:
        if isinstance(value, bool) or (isinstance(value, int | float) and not 0 <= value <= 1):
            raise ValueError("use a number from 0 to 1, such as 0.8 for 80%")
        return value

    @model_validator(mode="after")
    def _check(self) -> Self:
        shape = {"choice": self._choice_fault, "noul": self._noul_fault, "score": self._score_fault}
        fault = (
            self._naming_fault()
            or self._stray_field_fault()
            or self._learned_fault()
            or (
                self._cascade_fault()
                if self.cascade
                else None
                if self.corrects and not self.labels
                else shape[self.kind]()
            )
            or self._labels_fault()
            or self._passing_fault()
            or self._function_fault()
            or self._engine_fault()
        )
        if fault:
            raise ValueError(fault)
        return self

    def _naming_fault(self) -> str | None:
        if not KEY_PATTERN.fullmatch(self.key):
            return "key: use up to 100 lower-case letters, digits, _ and -, such as refund_topic"
        if self.question is not None and not 0 < len(self.question.strip()) <= MAX_NAME_LENGTH:
            return "question: name the set of gold labels to share, such as topic, or leave it out"
        return None

    def _stray_field_fault(self) -> str | None:
        own = {"choice": "options", "noul": "criteria", "score": "levels"}
        for kind, field in own.items():
            if kind != self.kind and getattr(self, field):
                return f"{field}: a {self.kind} takes {own[self.kind]} instead; use that, or set kind: {kind}"
        if self.kind != "choice" and (self.taxonomy or self.allow_no_match):
            field = "taxonomy" if self.taxonomy else "allow_no_match"
            return f"{field}: only a choice can use it; remove it, or set kind: choice"
        return None

    def _choice_fault(self) -> str | None:
        if self.taxonomy and self.allow_no_match:
            return f"allow_no_match: on the failure modes a healthy trace is labelled {NO_MATCH}; remove it"
        if self.taxonomy and self.question_key != FAILURE_MODE_QUESTION:
            return f"question: classifiers on the failure modes all share {FAILURE_MODE_QUESTION}; remove it"
        if self.taxonomy and not self.options:
            return None  # They are read when it runs.
        # "Fits none of them" is one more thing for the model to choose.
        choices = len(self.options) + self.allow_no_match
        if choices < 2:
            return (
                f"options: a choice needs at least 2 and this has {len(self.options)}; "
                "add more, or use kind: noul for a yes-or-no question"
            )
        if choices > MAX_LABELS:
            return (
                f"options: a choice takes at most {MAX_LABELS} and this has {choices}"
                f"{', counting no match' if self.allow_no_match else ''}; merge some, or split the classifier"
            )
        return None

    def _noul_fault(self) -> str | None:
        if set(self.criteria) - set(NOUL_LABELS):
            return "criteria: a noul has just the sides true and false; for other labels use kind: choice"
        missing = [side for side in NOUL_LABELS if not self.criteria.get(side, "").strip()]
        if missing:
            return f"criteria: a noul needs both sides described; say what counts as {' and '.join(missing)}"
        if folded(self.criteria["true"]) == folded(self.criteria["false"]):
            return "criteria: true and false say the same thing; describe what tells them apart"
        return None

    def _score_fault(self) -> str | None:
        rule = f"levels: a score needs {MIN_LEVELS} to {MAX_LEVELS} and this has {len(self.levels)}"
        if len(self.levels) < MIN_LEVELS:
            return f"{rule}. Two levels is a yes-or-no question: use kind: noul for that"
        if len(self.levels) > MAX_LEVELS:
            return f"{rule}. More than five makes the model hedge between neighbours: merge some"
        repeated = first_repeat(self.levels)
        if repeated is not None:
            return f"levels: {repeated!r} is there twice, ignoring case and spaces; make each level different"
        return None

    def _labels_fault(self) -> str | None:
        field = {"choice": "options", "noul": "criteria", "score": "levels"}[self.kind]
        faults = (label_fault(label, description) for label, description in self.labels.items())
        return next((f"{field}: {fault}" for fault in faults if fault), None)

    def _passing_fault(self) -> str | None:
        if self.expect is not None and self.labels and self.expect not in self.labels:
            return f"expect: {self.expect!r} is not an option; use one of {listed(self.labels)}"
        if self.threshold is not None and self.kind == "choice" and self.expect is None:
            return "threshold: a choice has a score only when a label is expected; add expect, or remove it"
        return None

    def _function_fault(self) -> str | None:
        if self.function is None:
            return None
        source, _, name = self.function.rpartition(":")
        if not source or not name.isidentifier():
            return "function: name a file or module and a function in it, such as checks.py:is_short"
        for field in ("engine", "model", "connection", "reason", "taxonomy"):
            if getattr(self, field) != Definition.model_fields[field].default:
                return f"{field}: a function asks no model, and knows its own labels; remove one of the two"
        return None

    def _learned_fault(self) -> str | None:
        for field in (*_OWN_TO_A_SOURCE, "cascade") if self.corrects else ():
            if getattr(self, field) != Definition.model_fields[field].default:
                return f"{field}: a learned classifier takes that from the classifiers that it corrects; remove it"
        return None

    def _cascade_fault(self) -> str | None:
        if not 2 <= len(self.cascade) <= MAX_STAGES or first_repeat(self.cascade):
            return f"cascade: name 2 to {MAX_STAGES} different classifiers, the cheapest first, such as [jev, terra]"
        for field in _OWN_TO_A_SOURCE + (() if self.stages else ("options", "levels", "criteria")):
            if getattr(self, field) != Definition.model_fields[field].default:
                return f"{field}: in a cascade, each of its classifiers has its own; remove it"
        return None

    def _engine_fault(self) -> str | None:
        if not 1 <= self.timeout_ms <= MAX_TIMEOUT_MS:
            return f"timeoutMs: use 1 to {MAX_TIMEOUT_MS} milliseconds; the default is {DEFAULT_TIMEOUT_MS}"
        if self.evidence == []:
            return "evidence: choose at least one of input, output, messages and metadata, or leave it out"
        if self.reason and self.engine in ("decisions", "local"):
            return "reason: only a chat model writes reasons; set engine: llm, or remove reason"
        if self.taxonomy and self.engine == "local":
            return "engine: the built-in engine is at chance on failure modes; use a chat or decision model"
        return None

    @property
    def labels(self) -> dict[str, str | None]:
        """Label to description, in the order that probabilities are stored."""
        if self.kind == "noul":
            return {side: self.criteria.get(side) for side in NOUL_LABELS}
        if self.kind == "score":
            return dict.fromkeys(self.levels)
        return self.options

    @property
    def is_remote(self) -> bool:
        """It is asked through a connection."""
        return self.engine != "local" and self.function is None and not self.is_composite

    @property
    def is_composite(self) -> bool:
        """Whether it answers from other classifiers' answers, as a cascade and a learned classifier do."""
        return bool(self.cascade or self.corrects)

    @property
    def function_name(self) -> str | None:
        """Without its folder, which differs from one machine to the next."""
        return self.function and re.split(r"[/\\]", self.function)[-1]

    @property
    def question_key(self) -> str:
        return self.question or (FAILURE_MODE_QUESTION if self.taxonomy else self.key)

    @property
    def evidence_used(self) -> list[Evidence]:
        if self.evidence:
            return self.evidence
        return ["input", "output"] if self.expect is not None else ["messages"]

    @property
    def fingerprint(self) -> str:
        """Changes exactly when an edit makes a new version."""
        parts: list[Any] = [self.kind, self.prompt, list(self.labels.items()), self.allow_no_match]
        parts += [sorted(self.evidence_used), self.engine, self.model, self.reason]
        parts += [self.function_name, self.code_digest] if self.function else []
        parts += [stage.model_dump() for stage in self.stages]
        parts += [self.corrects, self.learned] if self.corrects else []
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _function_defaults(written: Mapping[str, Any]) -> dict[str, Any]:
    """A function reads no prompt and no descriptions, so none need be written."""
    kind = written.get("kind") or (
        "choice" if "options" in written else "score" if "levels" in written else "noul"
    )
    name = str(written["function"]).rpartition(":")[2]
    defaults: dict[str, Any] = {"kind": kind, "prompt": f"What does {name} say of this trace?"}
    if kind == "noul":
        defaults["criteria"] = {"true": f"{name} holds", "false": f"{name} does not hold"}
    return defaults | ({"levels": ["low", "middle", "high"]} if kind == "score" else {})


def kind_in_words(kind: Kind) -> str:
    return "Yes/no" if kind == "noul" else kind.capitalize()


def label_fault(label: str, description: str | None) -> str | None:
    """What is wrong with a label as someone typed it, if anything."""
    if not label.strip():
        return "a label is empty; name it or remove it"
    if len(label) > MAX_LABEL_LENGTH:
        return f"the label {label[:30]!r}... is over {MAX_LABEL_LENGTH} characters; shorten it"
    if len(description or "") > MAX_DESCRIPTION_LENGTH:
        return f"the description of {label!r} is over {MAX_DESCRIPTION_LENGTH:,} characters; shorten it"
    return None


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


def first_repeat(texts: Iterable[str]) -> str | None:
    """The first text that equals an earlier one, ignoring case and spacing."""
    seen = set()
    for text in texts:
        if folded(text) in seen:
            return text
        seen.add(folded(text))
    return None


def listed(names: Iterable[str], most: int = 12) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def key_from(name: str) -> str:
    """A valid key that reads like the name. One that loses letters gets a digest of them."""
    if KEY_PATTERN.fullmatch(name):
        return name
    letters = _unaccented(name)
    key = re.sub(r"[^a-z0-9_-]+", "_", letters).strip("_-")
    if key and len(key) <= 100 and not any(c.isalnum() and not c.isascii() for c in letters):
        return key
    return f"{key[:90] or 'classifier'}_{hashlib.sha256(letters.encode()).hexdigest()[:6]}"


def are_alike(one: str, other: str) -> bool:
    """Whether two names differ only in case, accents and what separates their words."""
    return len({re.sub(r"[\s_-]+", "", _unaccented(name)) for name in (one, other)}) == 1


def refuse_shared_keys(names: Iterable[str]) -> None:
    """A key drops punctuation, which is all that tells `C++` from `C#`."""
    first: dict[str, str] = {}
    for name in dict.fromkeys(filter(None, names)):
        key = key_from(name)
        if not are_alike(first.setdefault(key, name), name):
            raise InputError(f"{first[key]!r} and {name!r} would both get the key {key}. Rename one of them.")


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))


# Rows, counted by what one column says and what another does.
Pairs = Counter[tuple[str, str]]
Reading = dict[str, str]

# A classifier is allowed to be wrong, so gold labels overrule the usual reading only by this many rows.
_LEAD_OF_GOLD = 5


def whole(label: str) -> str | None:
    """`1` for `1`, `1.0` and NumPy's `1.000e+00`. `007` is text, and `1.000` may be a thousand."""
    label = re.sub("^[−–]", "-", label)
    if re.fullmatch(r"-?\d[.,]\d+[eE]\+0[0-8]", label):
        label = str(float(label.replace(",", ".")))
    found = re.fullmatch(r"(0|-?[1-9]\d{0,8})([.,](?!000$)0+)?", label)
    return found[1] if found else None


def numbered(names: Sequence[str], first: int = 0) -> Reading:
    return {str(number): name for number, name in enumerate(names, first)}


def usual_numbering(names: Sequence[str]) -> Reading:
    """In the order listed, except that of two sides the true or positive one is 1."""
    is_true = len(names) == 2 and (side_of(names[0]) == "true" or names[0].lower() in ("positive", "pos"))
    return numbered(names[::-1] if is_true else names)


def numberings(usual: Reading, numbers: Collection[str], any_order: bool = True) -> list[Reading]:
    """The ways that people number these labels, the usual first, of those that have all of `numbers`."""
    names = list(usual.values())
    orders = [names, sorted(names), *([names[::-1]] if len(names) == 2 else [])] if any_order else [names]
    ways = [usual, *(numbered(order, first) for order in orders for first in (0, 1))]
    if len(numbers) == len(names):  # Such as -1 and 1.
        ways += [dict(zip(sorted(numbers, key=int), order, strict=True)) for order in orders]
    return [way for way in ways if way.keys() >= set(numbers)]


def agreeing(reading: Mapping[str, str], pairs: Pairs) -> int:
    return sum(count for (written, meant), count in pairs.items() if reading.get(written) == meant)


def best_supported(readings: Sequence[Reading], pairs: Pairs, by_gold: bool) -> Reading:
    """The first reading, unless the rows clearly agree better with another."""
    first, best = readings[0], max(readings, key=lambda reading: agreeing(reading, pairs))
    before, after = agreeing(first, pairs), agreeing(best, pairs)
    is_clear = after - before >= _LEAD_OF_GOLD and after >= 3 * before and after > pairs.total() / 2
    return best if is_clear or not by_gold else first


def numbering_in_words(numbering: Reading) -> str:
    return listed((f"{number} is {name!r}" for number, name in numbering.items()), 4)
