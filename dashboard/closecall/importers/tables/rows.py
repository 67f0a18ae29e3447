"""Reads a table's rows into traces, results and labels."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.files.streams import stem_of
from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import normalize_name
from closecall.importers.tables import cells, first_values, trace_columns
from closecall.importers.tables.answers import AnswerReader, Answers
from closecall.importers.tables.classifiers import RowClassifiers
from closecall.importers.tables.columns import ROUNDING, Columns, Conventions, Mask, not_null, nullable
from closecall.importers.tables.layouts import TEXT_FIELDS, Layout
from closecall.importers.tables.nested import ORIGIN
from closecall.importers.tables.table import ColumnPath, Table, dotted, joined
from closecall.model.imports import LABEL_ROWS, RESULT_ROWS, TRACE_ROWS, ImportOptions
from closecall.model.limits import MAX_ID_LENGTH
from closecall.model.traces import DEFAULT_DATASET
from closecall.model.values import counted

_OUTCOMES = pa.array(["error", "skipped", "classified", "pass", "disagreement", "weak"])


class Rows(NamedTuple):
    traces: pa.Table
    results: pa.Table
    labels: pa.Table


class RowReader:
    def __init__(
        self,
        table: Table,
        layout: Layout,
        name: str,
        by_hand: bool,
        options: ImportOptions,
        findings: Findings,
    ) -> None:
        self._table, self._layout, self._options, self._findings = table, layout, options, findings
        self._conventions = conventions_of(table, layout, by_hand, options, findings)
        self._classifiers = RowClassifiers(table, layout, stem_of(name), options, findings)
        self._answers = AnswerReader(table, layout, self._classifiers.kinds, options, findings)
        self._ids = trace_columns.ContentIds()
        self._unanswered = self._failed = self._textless_without_id = 0
        self.numberings = dict.fromkeys(self._classifiers.keys, layout.numbering) if layout.numbering else {}

    def __iter__(self) -> Iterator[Rows]:
        for chunk in self._table:
            yield self._read(Columns(chunk, self._layout, self._conventions))
        if self._unanswered:
            self._findings.note(
                f"{counted(self._unanswered, 'row has', 'rows have')} no answer, and so no result."
            )
        if self._failed and not self._layout.export:
            self._findings.note(
                f"The classifier failed in {counted(self._failed, 'row')}. Each is kept as an error."
            )
        if self._textless_without_id:
            self._findings.note(
                f"With no id and no text, {counted(self._textless_without_id, 'row')} cannot be paired with "
                "another file's.",
                map_remedy("If a column identifies the trace", "id"),
            )

    def _read(self, columns: Columns) -> Rows:
        layout, options = self._layout, self._options
        keys, questions, kinds = self._classifiers.of(columns)
        answers = self._answers.read(columns, kinds)
        text = trace_columns.read_text(columns)
        has_text = np.any([not_null(text[name]) for name in TEXT_FIELDS if name in text], axis=0)
        result = self._result(columns, answers) if layout.has_results else {}
        answered = (
            answers.present | not_null(columns.text("outcome")) if result else np.zeros(len(columns), bool)
        )
        gold = pc.coalesce(answers.gold, answers.expected) if options.expected_as_gold else answers.gold
        labelled = not_null(gold)
        if layout.export:  # A review with no label withdraws one.
            labelled = labelled | not_null(columns.text("reviewer"))

        if layout.export == "sheet":  # Its text is only for reading, and an empty label is still to come.
            has_text, labelled = np.zeros(len(columns), bool), not_null(gold)

        ids = columns.label("id", MAX_ID_LENGTH)
        if ids.null_count:
            nameless = ~not_null(ids) & ~has_text
            columns.reject(nameless & ~answered & labelled, "The label has no id or text to join it on.")
            self._textless_without_id += int(np.sum(nameless & answered))
            ids = self._with_made_ids(columns, ids, text, has_text, [keys, kinds], result, gold, questions)
        dataset = pc.fill_null(columns.label("dataset", 200), options.dataset or DEFAULT_DATASET)
        if options.dataset and "dataset" not in options.mapping:
            dataset = pa.repeat(options.dataset, len(columns))

        trace = text | {
            "id": ids,
            "timestamp": columns.time("time"),
            "metadata": trace_columns.read_metadata(columns),
        }
        if result:
            self._check_answered(columns, answers, answered, has_text | labelled)
        else:
            trace["duration_ms"] = _milliseconds(columns)
        if layout.has(*TEXT_FIELDS) and not result and not layout.export:
            columns.reject(
                ~has_text & ~labelled & ~not_null(columns.text("id")), "The row has no id and no text."
            )
        is_trace = has_text | not_null(trace["timestamp"]) | not_null(trace["metadata"])
        if layout.has(*TEXT_FIELDS) and not result and layout.export != "sheet":
            is_trace = np.ones(len(columns), bool)
        label = {"label": gold, "question": questions, "classifier": keys} | self._provenance(columns)
        result |= {"classifier": keys, "question": questions, "kind": kinds}

        good = columns.good_rows(self._findings)
        shared = {"line": pa.array(columns.chunk.lines), "dataset": dataset, "trace_id": ids}
        return Rows(
            _table(TRACE_ROWS, shared | trace, good & is_trace),
            _table(RESULT_ROWS, shared | result, good & answered),
            _table(LABEL_ROWS, shared | label, good & labelled),
        )

    def _result(self, columns: Columns, answers: Answers) -> dict[str, pa.Array]:
        labels, probabilities = answers.distributions.as_lists()
        outcome, version = columns.label("outcome"), columns.count("version")
        columns.reject_cells(
            "outcome", not_null(outcome) & ~not_null(pc.index_in(outcome, _OUTCOMES)), "is not an outcome"
        )
        counts = ("input_tokens", "output_tokens", "turns_omitted", "turns_cut")
        return {name: columns.count(name) for name in counts} | {
            "model": columns.label("model"),
            "version": version,
            "trial": pc.fill_null(columns.count("trial"), 0),
            "choice": answers.choice,
            "expected": answers.expected,
            "labels": labels,
            "probabilities": probabilities,
            "probability_source": columns.label("probability_source"),
            "confidence": nullable(answers.confidence),
            "min_confidence": nullable(columns.share("min_confidence")),
            "score": nullable(answers.score),
            "outcome": outcome,
            "reason": columns.text("reason"),
            "error": answers.error,
            "duration_ms": _milliseconds(columns),
            "cost": nullable(columns.amount("cost")),
        }

    def _check_answered(self, columns: Columns, answers: Answers, answered: Mask, useful: Mask) -> None:
        """Reject unanswered rows that look damaged. Other ones are kept for their text or label."""
        damaged = ~answered & (~useful | ~np.isnan(answers.confidence))
        columns.reject(damaged, "The row has no choice, probabilities, score or error.")
        self._failed += int(np.sum(not_null(answers.error)))
        self._unanswered += int(np.sum(~answered & ~damaged))

    def _with_made_ids(
        self,
        columns: Columns,
        ids: pa.Array,
        text: Mapping[str, pa.Array],
        has_text: Mask,
        answerer: list[pa.Array],
        result: Mapping[str, pa.Array],
        gold: pa.Array,
        questions: pa.Array,
    ) -> pa.Array:
        """Give each row without an id a digest of its text, or else of its record or answer."""
        series = joined([*answerer, questions, *map(columns.text, ("model", "trial", "reviewer"))])
        said = joined([text["input"], text["output"]])
        messages = text.get("messages", columns.text("messages"))
        if has_text.all():
            return self._ids.fill(ids, said, messages, series)
        fields = ("model", "choice", "expected", "labels", "probabilities", "confidence", "score", "error")
        answer = joined([*answerer, gold, *(result[name] for name in fields if name in result)])
        content = pc.if_else(has_text, said, pc.coalesce(columns.text((ORIGIN,)), answer))
        return self._ids.fill(ids, content, messages, series)

    def _provenance(self, columns: Columns) -> dict[str, Any]:
        if self._layout.export == "results":
            return {"source": pa.repeat("export", len(columns))}
        text = {name: columns.text(name) for name in ("reviewer", "source", "note", "draw")}
        if not self._layout.export:
            text["reviewer"] = columns.label("reviewer")
        if self._layout.export == "sheet":
            return text | {"sample": columns.count("sample").cast(pa.int64()), "text": columns.text("input")}
        return text | {
            "picked": columns.flag("picked"),
            "blind": columns.flag("blind"),
            "created_at": columns.time("created_at"),
        }


def _milliseconds(columns: Columns) -> pa.Array:
    name = normalize_name(columns.layout.paths.get("duration_ms", ("",))[-1])
    in_seconds = name.endswith(("seconds", "sec", "secs")) or name in ("durations", "latencys", "elapseds")
    amount = columns.amount("duration_ms")
    return nullable(np.round(amount * 1000, 6) if in_seconds else amount)


def _table(schema: pa.Schema, columns: Mapping[str, pa.Array], keep: Mask) -> pa.Table:
    if not keep.any():
        return schema.empty_table()
    arrays = [
        columns[field.name] if field.name in columns else pa.nulls(len(keep), field.type) for field in schema
    ]
    table = pa.table(arrays, schema=schema)
    return table if keep.all() else table.filter(keep)


_SHARES = ("confidence", "top_probability", "min_confidence")
_NUMBERS = (*_SHARES, "score", "duration_ms", "cost", "probabilities")


def conventions_of(
    table: Table, layout: Layout, by_hand: bool, options: ImportOptions, findings: Findings
) -> Conventions:
    spread = [*layout.by_label.values(), *(number for _, number in layout.ranked)]
    numbers = [layout.paths[name] for name in _NUMBERS if name in layout.paths] + spread[:8]
    groups = [[layout.paths[name]] for name in _SHARES if name in layout.paths]
    groups += [[layout.paths["probabilities"]]] if layout.two_labels else []
    percentages = [group for group in groups if group and _are_percentages(table, group)]
    for group in percentages:
        findings.note(f"The numbers in {dotted(group[0])!r} are read as percentages.")
    logarithms = [path for (path,) in groups if _are_logarithms(table.sample(path)[:200])]
    for path in logarithms:
        findings.note(f"The numbers in {dotted(path)!r} are read as logarithms of probabilities.")
    return Conventions(
        logarithms=frozenset(logarithms),
        typed_by_hand=by_hand,
        decimal_mark=_decimal_mark([value for path in numbers for value in table.sample(path)[:200]]),
        day_first=_day_first(table, layout, findings) if options.day_first is None else options.day_first,
        percentages=frozenset(path for group in percentages for path in group),
    )


def _decimal_mark(values: list[str]) -> str | None:
    """Infer the decimal mark from numbers that can be read only one way, such as 0,85 and 12,5."""
    certain = re.compile(r"\D{0,3}(?:0([.,])\d+|[\d.,]*\d([.,])(?:\d{1,2}|\d{4,}))[\s%$]*")
    marks = {match[1] or match[2] for match in map(certain.fullmatch, values) if match}
    return marks.pop() if len(marks) == 1 else None


def _are_percentages(table: Table, paths: list[ColumnPath]) -> bool:
    """Whether columns hold numbers like 85. A scale of 1 to 5, or 1 to 10, does not count."""
    values = [value for path in paths for value in table.sample(path)[:200] if "%" not in value]
    numbers = [number for number in map(first_values.as_number, values) if number]
    if not numbers:
        return False
    named = re.search("%|percent|pct", paths[0][-1], re.IGNORECASE) is not None and max(numbers) > 1
    return named or (10 < max(numbers) <= 100 and sum(number > 1 for number in numbers) > 0.8 * len(numbers))


def _are_logarithms(values: list[str]) -> bool:
    """Whether no number is above 0. A column of only -1 and 0 holds placeholders."""
    numbers = [number for number in map(first_values.as_number, values) if number]
    return any(number % 1 for number in numbers) and max(numbers) < ROUNDING


def _day_first(table: Table, layout: Layout, findings: Findings) -> bool | None:
    path = layout.paths.get("time") or layout.paths.get("created_at")
    if path is None or not any(re.match(cells.DAY_AND_MONTH, value) for value in table.sample(path)):
        return None
    highest = {"first": 0, "second": 0}
    for (text,) in table.scan([path]):
        parts = pc.extract_regex(text, cells.DAY_AND_MONTH).drop_null()
        for name in highest:
            highest[name] = max(highest[name], pc.max(parts.field(name).cast(pa.int32())).as_py() or 0)
    if max(highest.values()) <= 12:
        return None
    day_first = highest["first"] > 12
    findings.note(f"The dates in {dotted(path)!r} are read with the {'day' if day_first else 'month'} first.")
    return day_first
