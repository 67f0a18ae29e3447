"""The columns that no field took: each becomes metadata or is left out, and the user hears of any that matter."""

import re

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import names_for, squeezed
from closecall.importers.tables import first_values
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import Place, Table, spelled
from closecall.model.definitions import listed

# As metadata these would be wrong for the next classifier on the trace, or would give the answer away.
_ABOUT_THE_ANSWER = re.compile(
    r"\b((in)?correct(ness)?|conf(idences?)?|pred(s|icted|ictions?)?|(log)?prob(s|as?|ability|abilities)?"
    r"|logits?|latency|tokens)\d*\b|\boptions$"
    r"|^(usage|raw|attempts|target|gold|labels?|passed|outcome|error|scores?|entropy|margin|legend|questions"
    r"|top ?\d+|p ?\d+)$"
)
_NAMELESS = re.compile(r" .*|__index_level.*|column \d+|Unnamed: ?\d*")


def settle_leftovers(table: Table, layout: Layout, findings: Findings) -> None:
    used = {place[0] for place in layout.used}
    names = [
        n for n in table.columns if n not in used and not n.startswith((" ", "__")) and table.sample((n,))
    ]
    left_out = [n for n in names if layout.has_results and (_NAMELESS.fullmatch(n) or _is_about_answer(n))]
    if not layout.has_results and (hint := _answer_inside(table, names)):
        findings.note(f"{spelled(hint)!r} may be an answer.", map_remedy("If it is", "choice", spelled(hint)))
        left_out.append(hint[0])
    layout.extras = [name for name in names if name not in left_out]
    if named := [repr(name) for name in left_out if not _NAMELESS.fullmatch(name)]:
        findings.note(f"Left out {listed(named)}: what describes an answer is not kept as metadata.")
    if scores := [name for name in layout.extras if _holds_scores(table.sample((name,)))]:
        remedy = map_remedy("To take one as an answer", "confidence" if layout.has("choice") else "score")
        findings.note(f"Kept {listed(map(repr, scores))} as metadata, though they may be scores.", remedy)
    if layout.has("choice") and not layout.has("gold"):
        chosen = set(table.sample(layout.places["choice"]))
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


def _answer_inside(table: Table, names: list[str]) -> Place | None:
    """A key such as `answer` or `pred`, a few levels into a column of objects."""
    wanted = names_for("choice") | {"answer"}
    places: list[Place] = [(name,) for name in names]
    for _ in range(3):
        places = [(*place, key) for place in places[:20] for key in table.keys_at(place)]
        if found := next((place for place in places if squeezed(place[-1]) in wanted), None):
            return found
    return None
