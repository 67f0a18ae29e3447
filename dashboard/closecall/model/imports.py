"""What a user can say about an import, and what they are told afterwards."""

import re
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from closecall.model.amounts import Amounts
from closecall.model.base import Model
from closecall.model.definitions import Kind
from closecall.model.errors import Remedy, Wording, with_remedies
from closecall.model.numbers import counted

# The fields that a column can be mapped to, and what each holds.
FIELDS = {
    "id": "The trace's id, which joins traces, results and labels",
    "time": "When the trace happened",
    "input": "The user's message",
    "output": "The agent's final answer",
    "messages": "The whole conversation, as a list of chat messages",
    "metadata": "A JSON object of facts about the trace",
    "dataset": "The dataset that the trace belongs to",
    "classifier": "Which classifier answered, when a file holds several",
    "question": "Which question was answered, when a file holds several",
    "model": "The model that answered; each one is a version",
    "kind": "choice, noul or score",
    "choice": "The label that the classifier chose",
    "confidence": "The confidence that the classifier reported",
    "top_probability": "The probability of the chosen label",
    "probabilities": "A probability for each label, or P(true) for a noul",
    "options": "The labels, in the order of a list of probabilities",
    "score": "A score from 0 to 1",
    "gold": "The true label",
    "reviewer": "Who gave the gold label, when a file holds several people's",
    "expected": "The label that a good agent should have earned",
    "min_confidence": "The floor in force when the result was made",
    "trial": "The number of a repeated attempt",
    "reason": "A judge's written reason",
    "error": "Why the classifier gave no answer",
    "duration_ms": "How long it took, in milliseconds",
    "cost": "What it cost, in US dollars",
}


class FileOptions(Model):
    """The options that may differ between the files of one upload."""

    mapping: dict[str, str] = {}
    sheet: str | None = None
    rows: str | None = None


class ImportOptions(Model):
    classifier: str | None = None  # Default: a column's value, or the file's name.
    question: str | None = None
    dataset: str | None = Field(default=None, min_length=1, max_length=200)
    mapping: dict[str, str] = {}  # Field to column or dotted path. An empty column leaves the field out.
    kind: Kind | None = None
    dry_run: bool = False
    replace: bool = False
    skip_bad: bool = False
    random: bool = False
    not_random: bool = False
    expected_as_gold: bool = False
    day_first: bool | None = None  # None: the file's own dates must settle it.
    score_range: tuple[float, float] | None = None
    encoding: str | None = None
    sheet: str | None = None
    rows: str | None = None  # A dotted path to the list of rows inside a JSON document.
    label_order: list[str] | None = None  # What numbered labels and unnamed probabilities stand for.
    per_file: list[FileOptions] = []  # In the files' order.

    def for_file(self, position: int) -> Self:
        own = dict(self.per_file[position]) if position < len(self.per_file) else {}
        return self.model_copy(update=own | {"per_file": []})

    @field_validator("mapping")
    @classmethod
    def _spell_fields(cls, mapping: dict[str, str]) -> dict[str, str]:
        """`minConfidence` and `top-probability` are accepted too."""
        spellings = {field.replace("_", ""): field for field in FIELDS}
        return {
            spellings.get(re.sub("[-_]", "", key.lower()), key): column for key, column in mapping.items()
        }

    @field_validator("label_order", mode="before")
    @classmethod
    def _split_labels(cls, value: Any) -> Any:
        labels = [label.strip() for label in value.split(",")] if isinstance(value, str) else value
        if isinstance(labels, list) and (len(set(map(str, labels))) < max(len(labels), 2) or "" in labels):
            raise ValueError("name each label once, such as bags,seats,refund")
        return labels

    @field_validator("score_range", mode="before")
    @classmethod
    def _split_range(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if match := re.fullmatch(r"\s*(-?[\d.]+?)\s*(?::|-|,|\.\.|to)\s*(-?[\d.]+)\s*", value):
            return match.groups()
        raise ValueError("write the lowest and highest score, such as 1:5")

    @model_validator(mode="after")
    def _check(self) -> Self:
        for field in self.mapping.keys() - FIELDS.keys():
            raise ValueError(f"There is no field called {field!r}. The fields are: {', '.join(FIELDS)}.")
        if self.random and self.not_random:
            raise ValueError("The labels were either drawn at random or not. Say one of the two.")
        if self.score_range and not 0 < self.score_range[1] - self.score_range[0] < float("inf"):
            raise ValueError("A score range runs from its lowest value to its highest, such as 1:5.")
        return self


@dataclass(frozen=True)
class Finding:
    """A note on a file, or why one of its rows is rejected, before a door has worded its remedies."""

    text: str
    remedies: tuple[Remedy, ...] = ()
    line: int = 0

    def told(self, wording: Wording) -> str:
        return with_remedies(self.text, self.remedies, wording)


class ImportProblem(Model):
    file: str
    line: int | None
    reason: str


class ImportedFile(Model):
    name: str
    format: str
    columns: list[str] = []  # Empty for another tool's trace format, which needs no mapping.
    mapping: dict[str, str] = {}


class Origin(Model):
    """Where an import's rows came from, and how they were read."""

    files: list[ImportedFile]
    options: ImportOptions


class ImportCounts(Model):
    """`traces`, `results` and `labels` were added, or would have been where `stored` is false."""

    traces: int = 0
    results: int = 0
    labels: int = 0
    duplicates: int = 0
    conflicts: int = 0
    replaced: int = 0
    stored: bool = False
    classifiers: list[str] = []
    import_id: int | None = None  # For undoing it. None unless it changed something.
    overwritten: Amounts = Amounts()  # Traces that got another text, and the answers and labels taken out.


class Loaded(ImportCounts):
    """What the store did. Duplicates and conflicts count lines of the file."""

    conflict_examples: list[Finding] = []
    notes: list[Finding] = []


class ImportReport(ImportCounts):
    rejected: int = 0  # Bad rows and conflicts.
    refused: bool = False  # Rejected rows stopped the import, or would have in a dry run.
    files: list[ImportedFile] = []
    notes: list[str] = []
    problems: list[ImportProblem] = []  # The first hundred.

    @property
    def listed_problems(self) -> list[str]:
        unfiled = {file.name for file in self.files if file.format == "records"}
        lines = [
            f"{'row' if one.file in unfiled else f'{one.file}, line'} {one.line}: {one.reason}"
            for one in self.problems[:20]
        ]
        return [*lines, f"... and {more:,} more."] if (more := self.rejected - len(lines)) else lines

    @property
    def summary(self) -> str:
        added = f"{counted(self.traces, 'trace')}, {counted(self.results, 'result')} and "
        added += counted(self.labels, "gold label")
        others = {"already stored": self.duplicates, "replaced": self.replaced, "rejected": self.rejected}
        rest = ", ".join(f"{counted(count, 'row')} {what}" for what, count in others.items() if count)
        return f"{'Added' if self.stored else 'Would add'} {added}{f'; {rest}' if rest else ''}."
