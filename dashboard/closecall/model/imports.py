"""Imports: what a user says about one, the rows that it brings, its report and its undo."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from closecall.model.base import Model, UtcTime
from closecall.model.definitions import Kind, listed
from closecall.model.errors import Remedy, Wording, with_remedies
from closecall.model.traces import Trace
from closecall.model.values import counted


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
    "kind": "choice, score, or noul for a yes/no question",
    "choice": "The label that the classifier chose",
    "confidence": "The confidence that the classifier reported",
    "top_probability": "The probability of the chosen label",
    "probabilities": "A probability for each label, or the probability of true for a yes/no question",
    "options": "The labels, in the order of a list of probabilities",
    "score": "A score from 0 to 1. Several columns, such as a,b, are a classifier each",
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

    mapping: dict[str, str] = {}  # Field to column or dotted path. An empty column leaves the field out.
    sheet: str | None = None
    rows: str | None = None  # A dotted path to the list of rows inside a JSON document.
    header: int | None = Field(default=None, ge=1, le=10_000)  # The line that names the columns.
    no_header: bool = False  # The columns are then named 1, 2, 3.


class ImportOptions(FileOptions):
    classifier: str | None = None  # Default: a column's value, or the file's name.
    question: str | None = None
    dataset: str | None = Field(default=None, min_length=1, max_length=200)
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
    label_order: list[str] | None = None  # What numbered labels and unnamed probabilities stand for.
    # Whose sheet it is, if it names nobody.
    reviewer: str | None = Field(default=None, min_length=1, max_length=100)
    per_file: list[FileOptions] = []  # In the files' order.

    def for_file(self, position: int) -> Self:
        own = dict(self.per_file[position]) if position < len(self.per_file) else {}
        return self.but(**own | {"per_file": []})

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
        if self.header and self.no_header:
            raise ValueError("The file either has a header or not. Say one of the two.")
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
    usable: int = 0  # About how many rows could be read.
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
    shared: Amounts  # Its results and labels that stay, because another import also brought them.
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
            word = (
                f"{'Took' if self.undone else 'Takes'} back the claim about how its gold labels were picked."
            )
            said = [*said, word] if self.removed else [word]
        if samples := self.closed_samples:
            closes = "Closed" if self.undone else "Closes"
            said.append(f"{closes} sample{'s' * (len(samples) > 1)} {listed(map(str, samples))}.")
        if self.restored:
            said.append(f"{restores} what it replaced: {self.restored.summary}.")
        if self.shared:
            said.append(f"{keeps} what another import also brought: {self.shared.summary}.")
        if self.kept_reviews:
            said.append(f"{keeps} {counted(self.kept_reviews, 'review')} by people.")
        if self.kept_traces:
            said.append(
                f"{keeps} {counted(self.kept_traces, 'trace')} that other imports, results or reviews need."
            )
        return said


# Importers validate and the store joins. Times are UTC. `line` is the row's place in its file.

_TIME = pa.timestamp("us", tz="UTC")

# A null says nothing: it neither erases nor contradicts a stored value.
TRACE_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "id": pa.string(),
        "timestamp": _TIME,
        "input": pa.string(),
        "output": pa.string(),
        "messages": pa.string(),  # JSON, as `trace_rows` writes it.
        "metadata": pa.string(),  # A JSON object.
        "duration_ms": pa.float64(),
        # Counted from `messages`; null when there are none.
        "turns": pa.int32(),
        "tool_calls": pa.int32(),
        "tool_errors": pa.int32(),
        "tools": pa.list_(pa.string()),
    }
)

RESULT_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "trace_id": pa.string(),
        "classifier": pa.string(),  # A valid key.
        "question": pa.string(),  # For a new classifier. Null: its own key.
        "kind": pa.string(),  # Never null. A noul's labels are "true" and "false".
        "model": pa.string(),  # Each key and model is a version...
        "version": pa.int32(),  # ...unless our own export numbers it.
        "trial": pa.int32(),  # Never null: 0 without trials.
        "choice": pa.string(),
        "expected": pa.string(),
        # Two lists of one length. Labels join the version in order of first appearance, so
        # a score's levels come worst first. A null probability only declares its label.
        "labels": pa.list_(pa.string()),
        "probabilities": pa.list_(pa.float64()),
        "probability_source": pa.string(),  # Null: imported.
        "confidence": pa.float64(),
        "min_confidence": pa.float64(),
        "score": pa.float64(),  # From 0 to 1. Null: worked out from the probabilities.
        "outcome": pa.string(),  # Null: worked out by the usual rule.
        "reason": pa.string(),
        "error": pa.string(),
        "duration_ms": pa.float64(),
        "cost": pa.float64(),
        "input_tokens": pa.int32(),
        "output_tokens": pa.int32(),
        "turns_omitted": pa.int32(),
        "turns_cut": pa.int32(),
    }
)

LABEL_ROWS = pa.schema(
    {
        "line": pa.int64(),
        "dataset": pa.string(),
        "trace_id": pa.string(),
        # The question itself, or a classifier whose question it is. With neither, the label
        # waits, and goes to each classifier that answers its trace.
        "question": pa.string(),
        "classifier": pa.string(),
        "label": pa.string(),
        "picked": pa.bool_(),  # True: someone chose which traces to label.
        # Our own label exports fill the rest, and a row with a reviewer goes back in as a review.
        "reviewer": pa.string(),
        "source": pa.string(),
        "blind": pa.bool_(),
        "note": pa.string(),
        "created_at": _TIME,
        "draw": pa.string(),
        # A sample's sheet fills these. Its text finds the trace again if a spreadsheet has changed the id.
        "sample": pa.int64(),
        "text": pa.string(),
    }
)


def trace_rows(traces: Iterable[tuple[int, Trace]]) -> pa.Table:
    """Rows for traces that are given with their line numbers."""
    return pa.Table.from_pylist([trace_row(line, trace) for line, trace in traces], schema=TRACE_ROWS)


def trace_row(line: int, trace: Trace) -> dict[str, Any]:
    row = {
        "line": line,
        "dataset": trace.dataset,
        "id": trace.id,
        "timestamp": trace.timestamp,
        "input": trace.input,
        "output": trace.output,
        "metadata": _compact(trace.metadata) if trace.metadata else None,
        "duration_ms": trace.duration_ms,
    }
    if not trace.messages:
        return row
    tools = [call.name for message in trace.messages for call in message.tool_calls]
    messages = [
        {"role": m.role, "content": "", **m.model_dump(exclude_defaults=True)} for m in trace.messages
    ]
    return row | {
        "messages": _compact(messages),
        "turns": sum(message.role in ("user", "assistant") for message in trace.messages),
        "tool_calls": len(tools),
        "tool_errors": sum(message.is_error for message in trace.messages),
        "tools": sorted(set(tools)),
    }


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
