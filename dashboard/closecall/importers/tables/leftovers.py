"""Chooses which of the unmapped columns become metadata, and tells the user about those that may matter."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import names_for, normalize_name
from closecall.importers.tables import first_values
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import ColumnPath, Table, dotted
from closecall.model.definitions import listed
from closecall.model.errors import InputError

# As metadata these would be wrong for the next classifier on the trace, or would give the answer away.
_ABOUT_THE_ANSWER = re.compile(
    r"\b((in)?correct(ness)?|conf(idences?)?|pred(s|icted|ictions?)?|(log)?prob(s|as?|ability|abilities)?"
    r"|logits?|latency|tokens)\d*\b|\boptions$"
    r"|^(usage|raw|attempts|target|gold|labels?|passed|outcome|error|scores?|entropy|margin|legend|questions"
    r"|top ?\d+|p ?\d+)$"
)
_NAMELESS = re.compile(r" .*|__index_level.*|column \d+|Unnamed: ?\d*")


def choose_metadata(table: Table, layout: Layout, findings: Findings) -> None:
    used = {path[0] for path in layout.used}
    names = [
        n for n in table.columns if n not in used and not n.startswith((" ", "__")) and table.sample((n,))
    ]
    left_out = [n for n in names if layout.has_results and (_NAMELESS.fullmatch(n) or _is_about_answer(n))]
    if not layout.has_results and (hint := _answer_inside(table, names)):
        findings.note(f"{dotted(hint)!r} may be an answer.", map_remedy("If it is", "choice", dotted(hint)))
        left_out.append(hint[0])
    layout.extras = [name for name in names if name not in left_out]
    if named := [repr(name) for name in left_out if not _NAMELESS.fullmatch(name)]:
        findings.note(f"Left out {listed(named)}: what describes an answer is not kept as metadata.")
    if scores := [name for name in layout.extras if _holds_scores(table.sample((name,)))]:
        remedy = map_remedy("To take one as an answer", "confidence" if layout.has("choice") else "score")
        findings.note(f"Kept {listed(map(repr, scores))} as metadata, though they may be scores.", remedy)
    if layout.has("choice") and not layout.has("gold"):
        chosen = set(table.sample(layout.paths["choice"]))
        for name in names:
            values = set(table.sample((name,)))
            if len(values & chosen) > max(1, len(values) / 2) and not _is_about_answer(name):
                findings.note(f"{name!r} may be the gold label.", map_remedy("If it is", "gold", name))


def _is_about_answer(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()
    return _ABOUT_THE_ANSWER.search(words) is not None


def _holds_scores(values: list[str]) -> bool:
    numbers = [number for number in map(first_values.as_number, values[:50]) if number is not None]
    return (
        len(numbers) > len(values[:50]) / 2
        and all(0 <= n <= 1 for n in numbers)
        and any(n % 1 for n in numbers)
    )


def _answer_inside(table: Table, names: list[str]) -> ColumnPath | None:
    """Find a key such as `answer` or `pred`, up to three levels into a column of objects."""
    wanted = names_for("choice") | {"answer"}
    paths: list[ColumnPath] = [(name,) for name in names]
    for _ in range(3):
        paths = [(*path, key) for path in paths[:20] for key in table.keys_at(path)]
        if found := next((path for path in paths if normalize_name(path[-1]) in wanted), None):
            return found
    return None


def check_reviewer_column(table: Table, layout: Layout, is_mapped: bool) -> None:
    """Keep a guessed reviewer column only beside gold labels, and not where it is mere metadata."""
    if not layout.has("reviewer"):
        return
    if is_mapped and not layout.has("gold"):
        raise InputError("It has reviewers, but no gold label.", map_remedy("To name its column", "gold"))
    is_idle = layout.has_results and not _varies(table, layout, layout.paths["reviewer"])
    if not is_mapped and (is_idle or not layout.has("gold")):
        del layout.paths["reviewer"]


def drop_per_reviewer_columns(table: Table, layout: Layout, findings: Findings) -> None:
    """Keep out of the metadata what differs between a trace's reviewers, such as time spent."""
    if not layout.has("reviewer"):
        return
    if layout.has("time") and _varies(table, layout, layout.paths["time"]):
        layout.paths["created_at"] = layout.paths.pop("time")
        findings.note(f"Took {dotted(layout.paths['created_at'])!r} as when each label was given.")
    if theirs := [name for name in layout.extras if _varies(table, layout, (name,))]:
        layout.extras = [name for name in layout.extras if name not in theirs]
        findings.note(f"Left out {listed(map(repr, theirs))}: not the same in every row of a trace.")


def _varies(table: Table, layout: Layout, path: ColumnPath) -> bool:
    trace = layout.paths.get("id") or layout.paths.get("input")
    if trace is None:
        return False
    pairs = pa.concat_tables(pa.table(part, ["trace", "value"]) for part in table.scan([trace, path]))
    counts = pairs.group_by("trace").aggregate([("value", "count_distinct")])
    return bool(pc.max(counts["value_count_distinct"]).as_py() > 1)
