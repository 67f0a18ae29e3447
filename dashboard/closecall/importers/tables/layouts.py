"""What a table's columns mean."""

from dataclasses import dataclass, field
from typing import Literal

from closecall.importers.names import normalize_name
from closecall.importers.tables.table import ColumnPath, dotted
from closecall.model.imports import FIELDS

Export = Literal["results", "labels", "sheet", "traces"]

Scale = Literal["share", "percent", "log"]

TEXT_FIELDS = ("input", "output", "messages")
LABEL_FIELDS = ("choice", "gold", "expected")

# The columns that mark each of our own exports, and then its other ones.
EXPORTS: dict[Export, tuple[str, str]] = {
    "results": (
        "trace_id classifier version outcome low_confidence",
        "dataset timestamp kind trial model choice expected probabilities probability_source confidence"
        " min_confidence score reason duration_ms cost error turns_omitted turns_cut gold answered_by"
        " source_choice",
    ),
    "labels": (
        "trace_id question label reviewer source blind",
        "dataset note created_at picked draw",
    ),
    "sheet": ("trace_id question sample label", "dataset reviewer note input"),
    "traces": ("id timestamp input output messages metadata", "dataset duration_ms"),
}


def export_of(columns: list[str]) -> Export | None:
    names = set(map(normalize_name, columns))
    for export, (marks, others) in EXPORTS.items():
        needed, optional = ({normalize_name(name) for name in text.split()} for text in (marks, others))
        if needed <= names and (export != "traces" or names <= needed | optional):
            return export
    return None


@dataclass
class Layout:
    paths: dict[str, ColumnPath] = field(default_factory=dict)
    by_label: dict[str, ColumnPath] = field(default_factory=dict)  # A column of probabilities for each label.
    ranked: list[tuple[ColumnPath, ColumnPath]] = field(
        default_factory=list
    )  # The top few labels and probabilities.
    extras: list[str] = field(default_factory=list)  # Columns that become the trace's metadata.
    export: Export | None = None  # Set for a file that Closecall wrote.
    spellings: dict[str, str | None] = field(default_factory=dict)  # Labels as written, to what they mean.
    numbering: dict[str, str] = field(default_factory=dict)  # The label that each number stands for.
    positions: dict[str, str] = field(default_factory=dict)  # The labels of probabilities that have none.
    # Where `probabilities` is one number: both labels, and whether the number is that one's probability.
    two_labels: dict[str, bool] = field(default_factory=dict)
    failures: set[str] = field(default_factory=set)  # Choices that only say that the model gave no label.
    scale: Scale = "share"  # Of the numbers in a distribution.
    json_text: frozenset[str] = frozenset()  # The text fields that hold JSON, such as a message.

    def has(self, *fields: str) -> bool:
        return any(name in self.paths for name in fields)

    @property
    def has_distribution(self) -> bool:
        return bool(self.has("probabilities") or self.by_label or self.ranked)

    @property
    def has_results(self) -> bool:
        return self.has_distribution or self.has("choice", "score")

    @property
    def used(self) -> set[ColumnPath]:
        return {*self.paths.values(), *self.by_label.values(), *(p for pair in self.ranked for p in pair)}

    @property
    def mapping(self) -> dict[str, str]:
        columns = {name: dotted(path) for name, path in self.paths.items()}
        several = [*self.by_label.values(), *(path for pair in self.ranked for path in pair)]
        if several:
            names = [dotted(path) for path in several]
            columns["probabilities"] = ", ".join(names if len(names) <= 8 else [*names[:6], "...", names[-1]])
        return {name: columns[name] for name in (*FIELDS, *columns) if name in columns}
