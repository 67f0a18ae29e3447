"""Which classifier, question and kind each row belongs to."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import normalize_name
from closecall.importers.tables import first_values
from closecall.importers.tables.columns import Columns, not_null
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.table import GAP, Table, dotted, joined
from closecall.model.definitions import are_alike, key_from, refuse_shared_keys
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions

MAX_CLASSIFIERS = 1_000


class _Group(NamedTuple):
    """The classifier, question and kind that some rows share, either as written or as stored."""

    classifier: str | None  # None for labels that wait for a classifier.
    question: str | None
    kind: str


class RowClassifiers:
    """Gives each group of rows in a file a classifier of its own."""

    def __init__(
        self, table: Table, layout: Layout, stem: str, options: ImportOptions, findings: Findings
    ) -> None:
        self._fields = [name for name in _Group._fields if name in layout.paths]
        self._texts = self._distinct_texts(table, layout)
        usual = options.kind or _usual_kind(table, layout)
        written = [self._group(text, usual) for text in self._texts]
        # A row with only text names no question, and so does not make a second one.
        named = next((group.question for group in written if group.question), "")
        if len({group.question for group in written} - {""}) == 1 and not layout.export:
            written = [group._replace(question=named) for group in written]
        varied = [name for name in _Group._fields if len({getattr(group, name) for group in written}) > 1]
        self._groups = _with_keys(written, varied, stem if layout.has_results else None, options)
        self.kinds = {group.kind for group in self._groups}
        self.keys = keys = list(dict.fromkeys(group.classifier for group in self._groups if group.classifier))
        if not layout.has_results or layout.export:
            return
        name = options.classifier or written[0].classifier or written[0].question
        if len(keys) > 1:
            column, listed = dotted(layout.paths[varied[0]]), ", ".join(keys[:20])
            findings.note(f"The rows are split by {column!r} into {len(keys)} classifiers: {listed}.")
        elif keys and not (name and are_alike(name, keys[0])):
            remedy = Remedy("To name it yourself", option="classifier", value="KEY")
            findings.note(
                f"The classifier is named {keys[0]!r}, after {repr(name) if name else 'the file'}.", remedy
            )

    def _distinct_texts(self, table: Table, layout: Layout) -> list[str]:
        if not self._fields:
            return [""]
        texts: dict[str, None] = {}
        for values in table.scan([layout.paths[name] for name in self._fields]):
            texts |= dict.fromkeys(pc.unique(joined(values)).to_pylist())
            if len(texts) > MAX_CLASSIFIERS:
                remedy = map_remedy("If a column was misread", self._fields[0], "")
                raise InputError(f"The file's rows would make over {MAX_CLASSIFIERS:,} classifiers.", remedy)
        return list(texts)

    def _group(self, text: str, usual_kind: str) -> _Group:
        values = dict(zip(self._fields, (part.strip() for part in text.split(GAP)), strict=False))
        kind = first_values.KINDS.get(values.get("kind", "").casefold(), usual_kind)
        return _Group(values.get("classifier", ""), values.get("question", ""), kind)

    def of(self, columns: Columns) -> list[pa.Array]:
        """Return each row's classifier key, question and kind."""
        written = pc.utf8_lower(pc.utf8_trim_whitespace(columns.label("kind")))
        known = pc.index_in(written, pa.array(first_values.KINDS.keys()))
        columns.reject_cells("kind", not_null(written) & ~not_null(known), "is not choice, noul or score")
        if self._fields:
            at = pc.index_in(joined(map(columns.verbatim, self._fields)), pa.array(self._texts, pa.string()))
        else:
            at = pa.repeat(0, len(columns))
        return [pa.array(values, pa.string()).take(at) for values in zip(*self._groups, strict=True)]


def _with_keys(
    written: list[_Group], varied: list[str], stem: str | None, options: ImportOptions
) -> list[_Group]:
    refuse_shared_keys(group.classifier or "" for group in written)
    refuse_shared_keys(group.question or "" for group in written)
    drafts = []
    for name, question, kind in written:
        key = [options.classifier, name if "classifier" in varied or not options.classifier else None]
        key += [question if stem and ("question" in varied or not any(key)) else None]
        asked = [options.question, question if "question" in varied or not options.question else None]
        drafts.append((_key(key) or _key([stem]), _key(asked), kind))
    # A classifier has one kind, and so does a question.
    key_kinds = Counter(key for key, _ in {(key, kind) for key, _, kind in drafts})
    question_kinds = Counter(question for question, _ in {(question, kind) for _, question, kind in drafts})
    return [
        _Group(
            _key([key, kind]) if key and key_kinds[key] > 1 else key,
            _key([question, kind]) if question and question_kinds[question] > 1 else question,
            kind,
        )
        for key, question, kind in drafts
    ]


def _key(parts: list[str | None]) -> str | None:
    return key_from("_".join(filter(None, parts))) if any(parts) else None


def _usual_kind(table: Table, layout: Layout) -> str:
    """Infer the kind of the rows that do not state one."""
    paths = layout.paths
    if not layout.has_results or layout.two_labels:
        return "choice"
    if not layout.has("choice") and not layout.has_distribution:
        return "score"
    if layout.has("probabilities") and first_values.numeric(table.sample(paths["probabilities"])):
        return "noul"
    if layout.has("confidence"):
        return "choice"
    labels = {
        *layout.by_label,
        *(table.keys_at(paths["probabilities"]) if layout.has("probabilities") else ()),
    }
    labels |= set(table.sample(paths["choice"]) if layout.has("choice") else ())
    return "noul" if labels and {normalize_name(label) for label in labels} <= {"true", "false"} else "choice"
