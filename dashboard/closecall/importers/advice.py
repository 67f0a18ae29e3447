"""Says what a file holds when it was not understood, with a mapping that was tried on its first rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from closecall.importers.files.chunks import Chunk
from closecall.importers.findings import Findings, NotRecognisedError, map_remedy
from closecall.importers.tables.layouts import TEXT_FIELDS, Layout
from closecall.importers.tables.recognition import guess_columns
from closecall.importers.tables.suggestions import Examples, Suggestion, examples_in, listing, suggest
from closecall.importers.tables.table import Table, dotted
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions

_TRIED_ROWS = 100
_USUAL_METADATA = 60  # Characters in a row.
_TRACE_FIELDS = ("id", *TEXT_FIELDS)
_FIELD_WORDS = {
    "choice": "answer",
    "input": "text",
    "gold": "gold label",
    "top_probability": "answer's probability",
}


class Advisor:
    def __init__(
        self,
        head: Chunk | None,
        options: ImportOptions,
        findings: Findings,
        count_results: Callable[[Chunk, ImportOptions, Findings], int],
        is_table: bool,
    ) -> None:
        self.has_missed_answers = False
        self._recognised: dict[str, str] = {}
        self._head = head and head.copy_of_first(_TRIED_ROWS)
        self._options, self._findings = options, findings
        self._count_results, self._is_table = count_results, is_table

    @cached_property
    def examples(self) -> Examples:
        if not self._head:
            return {}
        found = examples_in(record for _, record in self._head.rows())
        names = (name for name in self._head.cells.column_names if not name.startswith(" "))
        empty = [name for name in names if not any(f"{path}.".startswith(f"{name}.") for path in found)]
        return found | {name: [None] * len(self._head) for name in empty}

    def check_nothing_is_missed(self, layout: Layout, may_refuse: bool) -> None:
        """Refuse a table that gives no results but plainly holds answers, or whose text was not found."""
        if layout.has_results or layout.export or not self._head:
            return
        used = tuple(f"{dotted(path)}." for path in layout.used)
        if all(f"{name}.".startswith(used) for name in self._head.cells.column_names):
            return
        found = self._suggestion(wants_answers=False)
        self.has_missed_answers = found.answer is not None
        sizes = {path: sum(len(value or "") for value in values) for path, values in self.examples.items()}
        read = sum(size for path, size in sizes.items() if f"{path}.".startswith(used))
        has_text = layout.has(*TEXT_FIELDS)
        # Beside a short text, a few short fields of metadata are no sign of anything missed.
        is_mostly_unread = sum(sizes.values()) - read > max(
            read, _USUAL_METADATA * len(self._head) * has_text
        )
        is_labelled_text = has_text and layout.has("gold")
        if may_refuse and found.answer and (found.is_clear or (is_mostly_unread and not is_labelled_text)):
            reason = f"{found.answer!r} seems to hold a classifier's answers, but Closecall cannot be sure."
            raise self.refusal(reason, True)
        if may_refuse and is_mostly_unread and not has_text and found.mapping.keys() & TEXT_FIELDS:
            raise self.refusal("Most of the file was not recognised.", True)
        if found.answer:
            hint = f"{found.answer!r} may hold a classifier's answers. {found.doubt}".strip()
            self._findings.note(hint, *_remedies(found, "To import it as one"))

    def refusal(self, reason: str, is_optional: bool = False) -> NotRecognisedError:
        """Build an error that lists the fields. With `is_optional`, it also says how to import the file as it is."""
        found = self._suggestion(wants_answers=bool(self._options.classifier))
        others = []
        if not found.answer and (self._options.classifier or not found.mapping):
            others = [
                map_remedy(f"For the {_FIELD_WORDS[name]}", name, "PATH")
                for name in ("choice", "input", "gold")
            ]
            others = others[:1] if is_optional or found.mapping else others
        if is_optional:
            field = "choice" if found.answer or self._options.classifier else "input"
            others.append(map_remedy(f"To import the file with no {_FIELD_WORDS[field]}", field, ""))
        has_no_header = self._findings.taken.get("header") == "0"
        if has_no_header:
            reason += " Its first line looks like data, so the columns are named 1, 2, 3 and so on."
            others.append(Remedy("If the first line is the header", option="header", value="1"))
        elif "header" in self._findings.taken and not is_optional:
            others.append(Remedy("If the first line is data and no header", option="no_header"))
        fields = (
            f"{reason} Nothing was imported. The file's columns, each with an example, are:\n"
            f"{listing(self.examples)}\n{found.doubt}"
        )
        error = NotRecognisedError(fields, *_remedies(found), *others)
        error.reason, error.doubt, error.holds_answers = reason, found.doubt, found.is_clear
        error.other_remedies, error.recognised = tuple(others), self._recognised
        if found.answer or (found.mapping and not self._options.classifier):
            options = {"no_header": has_no_header, "mapping": found.mapping, "score_range": found.score_range}
            error.suggested = {name: value for name, value in options.items() if value}
        return error

    def _suggestion(self, wants_answers: bool) -> Suggestion:
        """Suggest a mapping, and keep only as much of it as reads the first rows."""
        if not self._head:
            return Suggestion()
        with Table() as table:
            table.extend([self._head])
            try:
                layout = guess_columns(table, self._options, Findings())
            except InputError:  # A mapped column that the first rows lack.
                return Suggestion()
        self._recognised = layout.mapping
        stated = self._options.mapping | dict.fromkeys(() if self._is_table else _TRACE_FIELDS, "")
        found = suggest(self.examples, layout, stated, wants_answers)
        text_alone = Suggestion({name: path for name, path in found.mapping.items() if name in _TRACE_FIELDS})
        return next(
            (one for one in (found, text_alone) if one.mapping and self._works(self._head, one)), Suggestion()
        )

    def _works(self, head: Chunk, found: Suggestion) -> bool:
        changes: dict[str, Any] = {"mapping": self._options.mapping | found.mapping, "rows": None}
        changes |= {"score_range": found.score_range} if found.score_range else {}
        findings = Findings()
        try:
            results = self._count_results(head, ImportOptions.parse(dict(self._options) | changes), findings)
        except InputError:
            return False
        return 10 * findings.rejected <= len(head) and bool(results or not found.answer)


def _remedies(found: Suggestion, for_answer: str | None = None) -> list[Remedy]:
    remedies = [
        map_remedy(
            (path == found.answer and for_answer) or f"For the {_FIELD_WORDS.get(name, name)}", name, path
        )
        for name, path in found.mapping.items()
    ]
    scale = Remedy("For the scale", option="score_range", value=found.score_range)
    return remedies + [scale] * bool(found.score_range)
