"""A table with a row for each person's label."""

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import Place, Table, spelled
from closecall.model.definitions import listed
from closecall.model.errors import InputError


def settle_reviewer(table: Table, layout: Layout, is_mapped: bool) -> None:
    """Beside answers, a guessed column is only metadata unless some trace has two reviewers."""
    if not layout.has("reviewer"):
        return
    if is_mapped and not layout.has("gold"):
        raise InputError("It has reviewers, but no gold label.", map_remedy("To name its column", "gold"))
    is_idle = layout.has_results and not _varies(table, layout, layout.places["reviewer"])
    if not is_mapped and (is_idle or not layout.has("gold")):
        del layout.places["reviewer"]


def leave_out_what_is_theirs(table: Table, layout: Layout, findings: Findings) -> None:
    """What differs between the rows of one trace, such as the seconds spent, is not about the trace."""
    if not layout.has("reviewer"):
        return
    if layout.has("time") and _varies(table, layout, layout.places["time"]):
        layout.places["created_at"] = layout.places.pop("time")
        findings.note(f"Took {spelled(layout.places['created_at'])!r} as when each label was given.")
    if theirs := [name for name in layout.extras if _varies(table, layout, (name,))]:
        layout.extras = [name for name in layout.extras if name not in theirs]
        findings.note(f"Left out {listed(map(repr, theirs))}: not the same in every row of a trace.")


def _varies(table: Table, layout: Layout, place: Place) -> bool:
    trace = layout.places.get("id") or layout.places.get("input")
    if trace is None:
        return False
    pairs = pa.concat_tables(pa.table(part, ["trace", "value"]) for part in table.scan([trace, place]))
    counts = pairs.group_by("trace").aggregate([("value", "count_distinct")])
    return bool(pc.max(counts["value_count_distinct"]).as_py() > 1)
