"""Chooses which of the unmapped columns become metadata, and tells the user about those that may matter."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import names_for, normalize_name, words_in
from closecall.importers.tables import first_values
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.suggestions import may_be_score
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
    left_out = [
        n
        for n in names
        if layout.has_results and (_NAMELESS.fullmatch(n) or _ABOUT_THE_ANSWER.search(words_in(n)))
    ]
    left_out += [n for n in names if not layout.has_results and _has_answer_inside(table, n)]
    layout.extras = [name for name in names if name not in left_out]
    if named := [repr(name) for name in left_out if not _NAMELESS.fullmatch(name)]:
        findings.note(
            f"Not imported: {listed(named)}. A column about the answer is not kept as the trace's metadata."
        )
    if layout.has_results and (scores := [n for n in layout.extras if may_be_score(n, table.sample((n,)))]):
        hints = [
            map_remedy("If one is the confidence", "confidence", n)
            for n in scores
            if _may_be_confidence(table, layout, n)
        ]
        findings.note(
            f"Kept as metadata, though the numbers may be scores: {listed(map(repr, scores))}.", *hints[:1]
        )
    if layout.has("choice") and not layout.has("gold"):
        chosen = set(table.sample(layout.paths["choice"]))
        for name in names:
            values = set(table.sample((name,)))
            if len(values & chosen) > max(1, len(values) / 2) and not _ABOUT_THE_ANSWER.search(
                words_in(name)
            ):
                if _is_copy(table, (name,), layout.paths["choice"]):
                    continue
                findings.note(f"{name!r} may be the gold label.", map_remedy("If it is", "gold", name))


def _may_be_confidence(table: Table, layout: Layout, name: str) -> bool:
    """Whether a column could rate the choice. One that is far below chance rates something else."""
    if not layout.has("choice") or layout.has("confidence"):
        return False
    numbers = {number for number in map(first_values.as_number, table.sample((name,))) if number is not None}
    return min(numbers) * len(set(table.sample(layout.paths["choice"]))) >= 0.5


def _is_copy(table: Table, path: ColumnPath, choice: ColumnPath) -> bool:
    """Whether a column only repeats the choice. As the gold label it would report 100%."""
    return table.rows >= 4 and all(
        pc.all(pc.equal(a, b)).as_py() is not False for a, b in table.scan([path, choice])
    )


def _has_answer_inside(table: Table, name: str) -> bool:
    """Whether a column of objects has a key such as `answer` or `pred`, up to three levels in."""
    wanted = names_for("choice") | {"answer"}
    paths: list[ColumnPath] = [(name,)]
    for _ in range(3):
        paths = [(*path, key) for path in paths[:20] for key in table.keys_at(path)]
        if any(normalize_name(path[-1]) in wanted for path in paths):
            return True
    return False


def check_reviewer_column(table: Table, layout: Layout, is_mapped: bool) -> None:
    """Keep a guessed reviewer column only beside gold labels, and not where it is mere metadata."""
    if not layout.has("reviewer"):
        return
    if is_mapped and not layout.has("gold"):
        raise InputError(
            "The file has reviewers, but no gold label.", map_remedy("To name its column", "gold")
        )
    is_idle = layout.has_results and not _varies(table, layout, layout.paths["reviewer"])
    if not is_mapped and (is_idle or not layout.has("gold")):
        del layout.paths["reviewer"]


def drop_per_reviewer_columns(table: Table, layout: Layout, findings: Findings) -> None:
    """Keep out of the metadata what differs between a trace's reviewers, such as time spent."""
    if not layout.has("reviewer"):
        return
    if layout.has("time") and _varies(table, layout, layout.paths["time"]):
        layout.paths["created_at"] = layout.paths.pop("time")
        findings.note(
            f"{dotted(layout.paths['created_at'])!r} is read as the time when each label was given."
        )
    if theirs := [name for name in layout.extras if _varies(table, layout, (name,))]:
        layout.extras = [name for name in layout.extras if name not in theirs]
        findings.note(f"Not imported, since a trace's rows differ there: {listed(map(repr, theirs))}.")


def _varies(table: Table, layout: Layout, path: ColumnPath) -> bool:
    trace = layout.paths.get("id") or layout.paths.get("input")
    if trace is None:
        return False
    pairs = pa.concat_tables(pa.table(part, ["trace", "value"]) for part in table.scan([trace, path]))
    counts = pairs.group_by("trace").aggregate([("value", "count_distinct")])
    return bool(pc.max(counts["value_count_distinct"]).as_py() > 1)
