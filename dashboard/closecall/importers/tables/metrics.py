"""Several metrics in one object, such as {"Factuality": 0.6, "Politeness": 0.2}: a row for each."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from closecall.importers.files.chunks import Record
from closecall.importers.findings import Findings
from closecall.importers.names import names_for, squeezed
from closecall.importers.traces.values import as_list, as_mapping, as_number, fields_of, is_blank
from closecall.model.definitions import listed
from closecall.model.errors import Remedy

# The object, or one of the columns that pandas spreads it into.
_COLUMN = re.compile(r"\s*(?:scores|metrics|evals|evaluations)(?:\.(.+?))?\s*", re.IGNORECASE)
_ROUNDING = 0.05


def metrics_of(first: list[Record], any_scale: bool, findings: Findings) -> set[str] | None:
    """The metrics to leave out, or None if these records hold no metrics, or a distribution instead."""
    if any(squeezed(name) in names_for("choice", "score") for record in first for name in record):
        return None
    rows = [{name: _value(entry) for name, entry in _entries(record).items()} for record in first]
    values = [(name, value) for row in rows for name, value in row.items() if value is not None]
    totals = [sum(filter(None, row.values())) for row in rows if row]
    labels = {str(value) for record in first for name, value in record.items() if _is_label(name)}
    shares_out = all(abs(total - 1) <= _ROUNDING for total in totals) and any(len(row) > 1 for row in rows)
    if not values or shares_out or labels & {name for name, _ in values}:
        return None
    outside = set() if any_scale else {name for name, value in values if not 0 <= value <= 1}
    if outside:
        remedy = Remedy("To give their scale", option="score_range", value="LOW:HIGH")
        findings.note(f"Left out {listed(map(repr, sorted(outside)))}, which go outside 0 to 1.", remedy)
    return outside if outside < {name for name, _ in values} else None


def a_row_each(records: Iterable[tuple[int, Record]], left_out: set[str]) -> Iterator[tuple[int, Record]]:
    for line, record in records:
        rest = {name: value for name, value in record.items() if not _COLUMN.fullmatch(name)}
        entries = {name: entry for name, entry in _entries(record).items() if name not in left_out}
        for name, entry in entries.items():
            details = fields_of(entry)
            own = {"score": details.first("score", "value") if details else entry}
            own |= {"reason": reason} if (reason := details.text("reason", "comment", "explanation")) else {}
            yield line, rest | {"classifier": name} | own
        if not entries:
            yield line, rest


def _entries(record: Record) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in record.items():
        if (column := _COLUMN.fullmatch(name)) and not is_blank(value):
            named = {item.text("name", "key"): item for item in map(fields_of, as_list(value))}
            found |= {column[1]: value} if column[1] else as_mapping(value) or named
    return {str(name): entry for name, entry in found.items() if name != "" and entry is not None}


def _value(entry: Any) -> float | None:
    return as_number(fields_of(entry).first("score", "value") if isinstance(entry, dict) else entry)


def _is_label(name: str) -> bool:
    return squeezed(name) in names_for("gold", "label", "expected")
