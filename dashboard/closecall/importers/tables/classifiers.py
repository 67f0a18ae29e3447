"""Which classifier, question and kind each row belongs to."""

from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings
from closecall.importers.names import key_from, plain
from closecall.importers.tables import first_values
from closecall.importers.tables.columns import Columns, given
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import Table, spelled
from closecall.model.errors import InputError
from closecall.model.imports import ImportOptions

MAX_CLASSIFIERS = 1_000

_FIELDS = ("classifier", "question", "kind")
_GAP = "\x1f"


@dataclass(frozen=True)
class Owner:
    key: str | None  # None for labels that wait for a classifier.
    question: str | None
    kind: str


class Owners:
    """Gives each group of rows in a file a classifier of its own."""

    def __init__(
        self, table: Table, layout: Layout, stem: str, options: ImportOptions, findings: Findings
    ) -> None:
        self._fields = [name for name in _FIELDS if name in layout.places]
        self._groups = self._find_groups(table, layout)
        usual = options.kind or _usual_kind(table, layout)
        parts = [self._parts(group, usual) for group in self._groups]
        self._owners = _name(parts, stem if layout.has_results else None, options)
        self.kinds = {owner.kind for owner in self._owners}
        keys = list(dict.fromkeys(owner.key for owner in self._owners if owner.key))
        if len(keys) > 1 and layout.has_results and not layout.export:
            varied = (name for at, name in enumerate(_FIELDS) if len({part[at] for part in parts}) > 1)
            column = spelled(layout.places[next(varied)])
            findings.note(
                f"Split the rows by {column!r} into {len(keys)} classifiers: {', '.join(keys[:20])}."
            )
        elif keys and layout.has_results and not options.classifier and not any(parts[0][:2]):
            findings.note(
                f"Named the classifier {keys[0]!r} after the file. Choose a name with --classifier."
            )

    def _find_groups(self, table: Table, layout: Layout) -> list[str]:
        if not self._fields:
            return [""]
        groups: dict[str, None] = {}
        for values in table.scan([layout.places[name] for name in self._fields]):
            groups |= dict.fromkeys(pc.unique(_joined(values)).to_pylist())
            if len(groups) > MAX_CLASSIFIERS:
                raise InputError(
                    f"Its rows would make over {MAX_CLASSIFIERS:,} classifiers. If a column was misread, "
                    f"leave it out with --map {self._fields[0]}= (and nothing after the sign)."
                )
        return list(groups)

    def _parts(self, group: str, usual_kind: str) -> tuple[str, str, str]:
        values = dict(zip(self._fields, (part.strip() for part in group.split(_GAP)), strict=False))
        kind = first_values.KINDS.get(values.get("kind", "").casefold(), usual_kind)
        return values.get("classifier", ""), values.get("question", ""), kind

    def of(self, columns: Columns) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Each row's classifier key, question and kind."""
        written = pc.utf8_lower(pc.utf8_trim_whitespace(columns.label("kind")))
        known = pc.index_in(written, pa.array(first_values.KINDS.keys()))
        columns.fault_in("kind", given(written) & ~given(known), "is not choice, noul or score")
        if self._fields:
            joined = _joined([columns.verbatim(name) for name in self._fields])
            at = pc.index_in(joined, pa.array(self._groups, pa.string()))
        else:
            at = pa.repeat(0, len(columns))
        keys, questions, kinds = (
            pa.array([getattr(owner, name) for owner in self._owners], pa.string()).take(at)
            for name in ("key", "question", "kind")
        )
        return keys, questions, kinds


def _joined(values: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*values, _GAP, null_handling="replace")


def _name(parts: list[tuple[str, str, str]], stem: str | None, options: ImportOptions) -> list[Owner]:
    several_names, several_questions = (len({part[at] for part in parts}) > 1 for at in (0, 1))
    drafts = []
    for name, question, kind in parts:
        key = [options.classifier, name if several_names or not options.classifier else None]
        key += [question if stem and (several_questions or not any(key)) else None]
        asked = [options.question, question if several_questions or not options.question else None]
        drafts.append((_key(key) or _key([stem]), _key(asked), kind))
    # A classifier has one kind, and so does a question.
    key_kinds = Counter(key for key, _ in {(key, kind) for key, _, kind in drafts})
    question_kinds = Counter(question for question, _ in {(question, kind) for _, question, kind in drafts})
    return [
        Owner(
            _key([key, kind]) if key and key_kinds[key] > 1 else key,
            _key([question, kind]) if question and question_kinds[question] > 1 else question,
            kind,
        )
        for key, question, kind in drafts
    ]


def _key(parts: list[str | None]) -> str | None:
    return key_from("_".join(filter(None, parts))) if any(parts) else None


def _usual_kind(table: Table, layout: Layout) -> str:
    """The kind of a row that does not state one."""
    places = layout.places
    if not layout.has_results:
        return "choice"
    if not layout.has("choice") and not layout.has_distribution:
        return "score"
    if layout.has("probabilities") and first_values.numeric(table.sample(places["probabilities"])):
        return "noul"
    if layout.has("confidence"):
        return "choice"
    labels = {
        *layout.by_label,
        *(table.keys_at(places["probabilities"]) if layout.has("probabilities") else ()),
    }
    labels |= set(table.sample(places["choice"]) if layout.has("choice") else ())
    return "noul" if labels and {plain(label) for label in labels} <= {"true", "false"} else "choice"
