"""Writes gold labels in a form that an import reads back."""

from collections.abc import Iterable, Iterator
from typing import IO, Literal

from closecall.model.review import GivenLabel
from closecall.store.engine.sql import Store
from closecall.store.review.history import standing_labels
from closecall.workflows.data.export import write_csv, write_jsonl

COLUMNS = [name for name in GivenLabel.model_fields if name != "stands"]


def each_label(store: Store, question: str | None = None, dataset: str | None = None) -> Iterator[GivenLabel]:
    after: int | None = 0
    while after is not None:
        page, after = standing_labels(store, question, dataset, after)
        yield from page


def write_labels(labels: Iterable[GivenLabel], form: Literal["csv", "jsonl"], file: IO[bytes]) -> None:
    rows = (label.model_dump(mode="json", include=set(COLUMNS)) for label in labels)
    if form == "csv":
        write_csv(rows, COLUMNS, file)
    else:
        write_jsonl(rows, file)
