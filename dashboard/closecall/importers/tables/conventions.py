"""Reads a table's conventions from all of its rows, and tells the user of those that had to be inferred."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings
from closecall.importers.tables import first_values, times
from closecall.importers.tables.columns import Conventions
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import Place, Table, spelled
from closecall.model.imports import ImportOptions

_SHARES = ("confidence", "top_probability", "min_confidence")
_NUMBERS = (*_SHARES, "score", "duration_ms", "cost", "probabilities")


def conventions_of(
    table: Table, layout: Layout, by_hand: bool, options: ImportOptions, findings: Findings
) -> Conventions:
    spread = [*layout.by_label.values(), *(number for _, number in layout.ranked)]
    numbers = [layout.places[name] for name in _NUMBERS if name in layout.places] + spread[:8]
    groups = [[layout.places[name]] for name in _SHARES if name in layout.places] + [spread]
    groups += [[layout.places["probabilities"]]] if layout.two_labels else []
    percentages = [group for group in groups if group and _are_percentages(table, group)]
    for group in percentages:
        findings.note(f"Read the numbers in {spelled(group[0])!r} as percentages.")
    return Conventions(
        typed_by_hand=by_hand,
        decimal_mark=_decimal_mark([value for place in numbers for value in table.sample(place)[:200]]),
        day_first=_day_first(table, layout, findings) if options.day_first is None else options.day_first,
        percentages=frozenset(place for group in percentages for place in group),
    )


def _decimal_mark(values: list[str]) -> str | None:
    """Numbers such as 0,85 and 12,5 can be read only one way, and so settle 1,234."""
    certain = re.compile(r"\D{0,3}(?:0([.,])\d+|[\d.,]*\d([.,])(?:\d{1,2}|\d{4,}))[\s%$]*")
    marks = {match[1] or match[2] for match in map(certain.fullmatch, values) if match}
    return marks.pop() if len(marks) == 1 else None


def _are_percentages(table: Table, places: list[Place]) -> bool:
    """Numbers like 85, which cannot be probabilities. A scale of 1 to 5 or 10 is not guessed at."""
    values = [value for place in places for value in table.sample(place)[:200] if "%" not in value]
    numbers = [number for number in map(first_values.as_number, values) if number]
    if not numbers:
        return False
    named = re.search("%|percent|pct", places[0][-1], re.IGNORECASE) is not None and max(numbers) > 1
    return named or (10 < max(numbers) <= 100 and sum(number > 1 for number in numbers) > 0.8 * len(numbers))


def _day_first(table: Table, layout: Layout, findings: Findings) -> bool | None:
    place = layout.places.get("time") or layout.places.get("created_at")
    if place is None or not any(re.match(times.DAY_AND_MONTH, value) for value in table.sample(place)):
        return None
    highest = {"first": 0, "second": 0}
    for (text,) in table.scan([place]):
        parts = pc.extract_regex(text, times.DAY_AND_MONTH).drop_null()
        for name in highest:
            highest[name] = max(highest[name], pc.max(parts.field(name).cast(pa.int32())).as_py() or 0)
    if max(highest.values()) <= 12:
        return None
    day_first = highest["first"] > 12
    findings.note(f"Read the dates in {spelled(place)!r} with the {'day' if day_first else 'month'} first.")
    return day_first
