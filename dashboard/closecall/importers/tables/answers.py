"""Reads the answer in each row: its choice, distribution, confidence and score."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy, quote_cell
from closecall.importers.tables import cells, first_values, probabilities
from closecall.importers.tables.columns import ROUNDING, Columns, Mask, Numbers, mask_of, not_null
from closecall.importers.tables.layouts import Layout
from closecall.importers.tables.probabilities import Distributions
from closecall.importers.tables.table import Table, dotted
from closecall.model.errors import Remedy
from closecall.model.imports import ImportOptions
from closecall.model.limits import MAX_LABELS
from closecall.model.values import FALSE_WORDS, TRUE_WORDS, side_of

_NO_ERROR = pa.array(sorted(cells.NOTHING | {"false", "0", "0.0", "no", "ok", "{}", "[]"}))


@dataclass(frozen=True)
class Answers:
    choice: pa.Array
    expected: pa.Array
    gold: pa.Array
    distributions: Distributions
    confidence: Numbers
    score: Numbers
    error: pa.Array

    @property
    def present(self) -> Mask:
        return not_null(self.choice) | not_null(self.error) | ~np.isnan(self.score)


class AnswerReader:
    def __init__(
        self, table: Table, layout: Layout, kinds: set[str], options: ImportOptions, findings: Findings
    ) -> None:
        self._score_range = options.score_range
        self._findings = findings
        self._states_true_side = "noul" in kinds and _states_true_side(table, layout, findings)
        self._levels = _numbered_levels(table, layout) if "score" in kinds else []

    def read(self, columns: Columns, kinds: pa.Array) -> Answers:
        noul, rated = (mask_of(pc.equal(kinds, kind)) for kind in ("noul", "score"))
        error = _error(columns)
        written = probabilities.read_probabilities(columns)
        options = probabilities.read_options(columns)
        found = probabilities.check(columns, written.in_order_of(options), not_null(error), noul)
        ordered = options if columns.layout.has("options") else written if columns.layout.by_label else None
        choice, expected, gold = (
            self._label(columns, name, found, ordered, noul) for name in ("choice", "expected", "gold")
        )

        confidence, top = columns.share("confidence"), columns.share("top_probability")
        if columns.layout.failures:
            gave_none = _gave_no_label(columns)
            found, confidence = found.only(~gave_none), np.where(gave_none, np.nan, confidence)
        alone = ~found.reported() & not_null(choice)
        if rated.any() and not columns.layout.export:
            found = self._with_levels(found, rated & (options.counts == 0), choice)
        if (lone := alone & ~noul & ~np.isnan(top)).any():
            found = Distributions.of_columns([choice], [top]).only(lone).in_order_of(found)
        if noul.any():
            sure = np.where(alone, np.where(np.isnan(top), confidence, top), np.nan)
            found = found.only(~noul).joined(self._both_sides(columns, found.only(noul), choice, sure, noul))
            confidence = np.where(noul, np.nan, confidence)  # A noul has none.
        if choice.null_count and not columns.layout.export:
            choice = pc.coalesce(choice, pc.if_else(not_null(error), None, found.likeliest()))
        return Answers(choice, expected, gold, found, confidence, self._score(columns, found, rated), error)

    def _label(
        self, columns: Columns, field: str, found: Distributions, ordered: Distributions | None, noul: Mask
    ) -> pa.Array:
        labels = columns.resolved_label(field)
        if labels.null_count == len(labels):
            return labels
        if ordered is not None:
            labels = self._by_position(columns, field, labels, found, ordered)
        if noul.any():
            sides = columns.parsed_from(field, pc.if_else(noul, labels, None), cells.side, pa.string())
            labels = pc.if_else(noul, sides, labels)
        return labels

    def _by_position(
        self, columns: Columns, field: str, labels: pa.Array, found: Distributions, ordered: Distributions
    ) -> pa.Array:
        """Replace a label's position among the options, or a one-hot list, with the label."""
        one_hot = mask_of(pc.match_substring_regex(labels, r"^\[[01., ]+\]$"))
        numbered = mask_of(pc.match_substring_regex(labels, r"^\d{1,3}(\.0)?$"))
        if numbered.any():
            numbered = numbered & ~found.any(mask_of(pc.match_substring_regex(found.labels, r"^\d+(\.0)?$")))
        indexed = (one_hot | numbered) & (ordered.counts > 0)
        if not indexed.any():
            return labels
        positions = columns.parsed_from(field, pc.if_else(indexed, labels, None), _position, pa.int64())
        named = ordered.label_at(pc.fill_null(positions, -1).to_numpy())
        columns.reject_cells(
            field, indexed & ~not_null(named), "is not a position among the options, counted from 0"
        )
        name = dotted(columns.layout.paths[field])
        self._findings.note(
            f"The numbers in {name!r} are read as positions among the options, counted from 0."
        )
        return pc.if_else(indexed, named, labels)

    def _with_levels(self, found: Distributions, rows: Mask, choice: pa.Array) -> Distributions:
        """Order numbered levels from the lowest up, whatever order a row wrote them in."""
        levels = _in_order({*self._levels, *pc.unique(found.only(rows).labels).to_pylist()})
        rows = rows & (not_null(choice) | found.reported())
        if not levels and (rows & (found.counts == 0)).any():
            remedy = map_remedy("To give their order", "options")
            self._findings.note(
                "The file does not rank the score's levels, so the first to appear is the lowest.", remedy
            )
        if not levels or not rows.any():
            return found
        declared = pa.array([levels], pa.list_(pa.string())).take(
            pa.array(np.zeros(len(rows), int), mask=~rows)
        )
        return found.in_order_of(Distributions.of_lists(declared, None))

    def _both_sides(
        self, columns: Columns, found: Distributions, choice: pa.Array, sure: Numbers, noul: Mask
    ) -> Distributions:
        """Work out P(true) and P(false) from either one, or from the chosen side's probability."""
        words = pc.utf8_lower(found.labels)
        true_entries, false_entries = (
            mask_of(pc.is_in(words, pa.array(spellings))) for spellings in (TRUE_WORDS, FALSE_WORDS)
        )
        unknown = ~true_entries & ~false_entries
        columns.reject(found.any(unknown), "A yes/no answer's labels must be true and false, or yes and no.")
        true, false = found.entries(true_entries).highest(), found.entries(false_entries).highest()
        chose_false = mask_of(pc.equal(choice, "false")) & (not self._states_true_side)
        true = np.where(np.isnan(true) & ~chose_false, sure, true)
        false = np.where(np.isnan(false) & chose_false, sure, false)
        true, false = (
            np.where(np.isnan(a), np.round(1 - b, 12), a) for a, b in ((true, false), (false, true))
        )
        labels = [pa.repeat(side, len(noul)) for side in ("true", "false")]
        return Distributions.of_columns(labels, [true, false]).only(noul & ~np.isnan(true))

    def _score(self, columns: Columns, found: Distributions, rated: Mask) -> Numbers:
        score = columns.number("score", _score_cell)
        if self._score_range:
            low, high = self._score_range
            columns.reject_cells("score", (score < low) | (score > high), f"is not from {low:g} to {high:g}")
            return (score - low) / (high - low)
        if rated.any() and not columns.layout.export:
            # System One gives the expected level, from 0 to k - 1. The distribution shows which scale this is.
            steps = np.maximum(found.counts - 1, 1)
            level = found.total(found.positions) / np.maximum(found.total(), ROUNDING)
            is_level = np.where(found.reported(), abs(score - level) < abs(score - level / steps), False)
            score = np.where(rated & is_level, score / steps, score)
        outside = (score < -ROUNDING) | (score > 1 + ROUNDING)
        remedy = Remedy("To give its scale", option="score_range", value="LOW:HIGH")
        columns.reject_cells("score", outside, "is not from 0 to 1", remedy)
        return score if columns.layout.export else np.clip(score, 0, 1)


def _error(columns: Columns) -> pa.Array:
    text, layout = columns.text("error"), columns.layout
    if layout.export:
        return text
    if text.null_count < len(text):
        text = pc.if_else(pc.is_in(_folded(text), _NO_ERROR), None, text)
    if layout.failures:
        said = pc.binary_join_element_wise("The model gave no label: ", columns.text("choice"), "")
        text = pc.coalesce(text, pc.if_else(_gave_no_label(columns), said, None))
    if layout.has("choice") and layout.has("status"):
        failed = mask_of(
            pc.is_in(_folded(columns.text("status")), pa.array([*first_values.FAILED, "failed"]))
        )
        text = pc.coalesce(
            text,
            pc.if_else(failed & ~not_null(columns.resolved_label("choice")), columns.text("status"), None),
        )
    if not layout.has("score") or layout.has("choice") or layout.has_distribution:
        return text
    # A grader that failed leaves 0, NaN or nothing. Beside a real score, a status is the agent's.
    score, status = columns.number("score", _score_cell), columns.text("status")
    failed = ~(score > 0) & mask_of(pc.is_in(_folded(status), pa.array(first_values.FAILED)))
    unscored = np.isnan(score) & (not_null(columns.raw("score")) | not_null(status))
    stated = pc.if_else(failed, pc.coalesce(columns.text("reason"), status), None)
    return pc.coalesce(text, stated, pc.if_else(unscored, "The grader gave no score.", None))


def _gave_no_label(columns: Columns) -> Mask:
    choice = pc.utf8_trim_whitespace(columns.text("choice"))
    return mask_of(pc.is_in(choice, pa.array(sorted(columns.layout.failures), pa.string())))


def _folded(text: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_trim_whitespace(text))


def _position(text: str) -> int:
    if not text.startswith("["):
        return int(float(text))
    marks = cells.structure(text)
    if marks.count(1) != 1:
        raise ValueError("must mark exactly one option with a 1")
    return int(marks.index(1))


def _score_cell(text: str) -> float | None:
    return float(side == "true") if (side := side_of(text)) else cells.share(text)


def _in_order(levels: set[str]) -> list[str]:
    numbers = {level: first_values.as_number(level) for level in levels}
    if None in numbers.values() or len(levels) > MAX_LABELS:
        return []
    return sorted(levels, key=lambda level: numbers[level] or 0)


def _numbered_levels(table: Table, layout: Layout) -> list[str]:
    """Return the numbered levels, in order, that a score without probabilities uses in the file."""
    if layout.has_distribution or layout.has("kind") or not layout.has("choice"):
        return []
    seen: set[str] = set()
    for parts in table.scan([layout.paths[name] for name in ("choice", "gold") if layout.has(name)]):
        seen |= {
            level.strip()
            for part in parts
            for level in pc.unique(part.drop_null())[: MAX_LABELS + 1].to_pylist()
        }
    return _in_order(seen - {""})


def _states_true_side(table: Table, layout: Layout, findings: Findings) -> bool:
    """Whether a yes/no answer's only number is P(true): it is low where the answer is false."""
    field = next((name for name in ("top_probability", "confidence") if layout.has(name)), None)
    if field is None or not layout.has("choice") or layout.has_distribution:
        return False
    low = high = 0
    for choices, numbers in table.scan([layout.paths["choice"], layout.paths[field]]):
        false = pc.is_in(_folded(choices), pa.array(FALSE_WORDS))
        for number in map(first_values.as_number, numbers.filter(false)[:1_000].to_pylist()):
            low += number is not None and number < 0.5
            high += number is not None and number > 0.5
    meaning = "the probability of true" if low > high else "the probability of the answer given"
    findings.note(f"{quote_cell(dotted(layout.paths[field]))} is read as {meaning}.")
    return low > high
