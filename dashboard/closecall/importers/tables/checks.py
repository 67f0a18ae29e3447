"""Holds a guessed layout against the file's own values: it takes the reading that they support, or refuses."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import names_for, squeezed
from closecall.importers.tables import cells
from closecall.importers.tables.columns import Columns, Conventions, Numbers, given, mask_of
from closecall.importers.tables.distributions import Distributions
from closecall.importers.tables.layouts import LABEL_FIELDS, Layout
from closecall.importers.tables.probabilities import read_options, read_probabilities
from closecall.importers.tables.table import Table, spelled
from closecall.model.definitions import (
    NOUL_LABELS,
    Pairs,
    Reading,
    agreeing,
    best_supported,
    listed,
    numbered,
    numbering_in_words,
    numberings,
    usual_numbering,
    whole,
)
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions
from closecall.model.limits import MAX_LABELS
from closecall.model.values import side_of

_ROWS = 500
_TELLING_ROWS = 8  # With fewer, a pattern may be chance.
_LABEL_ORDER = Remedy("To give the order yourself", option="label_order", value="A,B,C")


@dataclass
class Checks:
    table: Table
    layout: Layout
    options: ImportOptions
    findings: Findings

    def settle(self) -> None:
        self._settle_spellings()
        # A file that mixes kinds, and a noul, say what their numbers mean.
        if not self.layout.has("kind") and self.options.kind != "noul":
            self._settle_lone_number()
            self._name_positions()
            self._settle_numbering()
        name = spelled(self.layout.places.get("top_probability", ()))
        if squeezed(name).endswith("score") and "top_probability" not in self.options.mapping:
            remedy = map_remedy("If it is not", "score", name)
            self.findings.note(f"Took {name!r} as the probability of the chosen label.", remedy)
        if self.layout.has("choice") and self.layout.has_distribution and self.options.kind != "score":
            self._check_choice()

    @cached_property
    def _written(self) -> dict[str, set[str]]:
        """Each label column's values in the whole file, up to more than a classifier can have."""
        fields = [field for field in LABEL_FIELDS if self.layout.has(field)]
        found: dict[str, set[str]] = {field: set() for field in LABEL_FIELDS}
        for parts in self.table.scan([self.layout.places[field] for field in fields]) if fields else ():
            for field, part in zip(fields, parts, strict=True):
                values = pc.unique(part).drop_null()[: 2 * MAX_LABELS].to_pylist()
                found[field] |= {value.strip() for value in values} - {""}
        return found

    def _seen(self, *fields: str) -> set[str]:
        written = (label for field in fields for label in self._written[field])
        return {name for label in written if (name := self.layout.spellings.get(label, label))}

    @cached_property
    def _head(self) -> Columns:
        return Columns(self.table.head.first(_ROWS), self.layout, Conventions())

    @cached_property
    def _found(self) -> Distributions:
        return read_probabilities(self._head).in_order_of(read_options(self._head))

    @property
    def _offered(self) -> list[str]:
        return [name for name in pc.unique(self._found.labels).to_pylist() if name is not None]

    def _pairs(self, field: str) -> Pairs:
        """The first rows, by their label in this column and their likeliest one."""
        rows = zip(self._head.meant(field).to_pylist(), self._found.likeliest().to_pylist(), strict=True)
        return Counter(row for row in rows if None not in row)

    def _settle_spellings(self) -> None:
        """What a spreadsheet leaves in an empty cell is no label, and pandas adds `.0` beside one."""
        labels = set().union(*self._written.values())
        blanks = {label for label in labels if cells.is_leftover(label)} - ({"-"} if "+" in labels else set())
        decimals = {label for label in labels if whole(label) not in (None, label)}
        if not blanks and not decimals:
            return
        if blanks := blanks - set(self._offered):
            self.layout.spellings |= dict.fromkeys(blanks)
            self.findings.note(f"Took {listed(map(repr, sorted(blanks)))} for an empty cell, not a label.")
        if all(map(whole, labels - blanks)) and not decimals & set(self._offered):
            self.layout.spellings |= {label: whole(label) for label in decimals}

    def _settle_lone_number(self) -> None:
        """Between two labels the chosen one has at least a half, so a lower number is about the other."""
        layout = self.layout
        field = "top_probability" if layout.has("top_probability") else "confidence"
        labels = sorted(self._seen("choice", "gold"))
        if not layout.has(field) or not layout.has("choice") or layout.has_distribution or len(labels) != 2:
            return
        if {squeezed(label) for label in labels} == set(NOUL_LABELS) and not layout.has("confidence"):
            return
        name, numbers = spelled(layout.places[field]), self._numbers_by_choice(field, labels)
        every = np.concatenate(list(numbers.values()))
        low = int(np.sum(every < 0.5))
        if not low or field in self.options.mapping:
            return
        about = next((a for a, b in (labels, labels[::-1]) if _is_above(numbers[a], numbers[b])), None)
        is_two_sided = {side_of(label) for label in labels} == set(NOUL_LABELS)
        if field == "confidence":  # A model's own confidence may well be low.
            is_telling = min(map(len, numbers.values())) >= _TELLING_ROWS / 2
        else:
            is_telling = is_two_sided or len(every) >= _TELLING_ROWS or every.min() < 0.2
        if about and is_telling:
            layout.places["probabilities"] = layout.places.pop(field)
            layout.two_labels = {label: label == about for label in labels}
            self.findings.note(
                f"Took {name!r} as the probability of {about!r}, since it is low where the choice is the other.",
                map_remedy("If it is not", field, name),
            )
        elif field == "top_probability" and is_telling and low > len(every) / 4:
            if squeezed(name) in names_for("score") and "score" not in self.options.mapping:
                layout.places["score"] = layout.places.pop(field)
                return
            raise InputError(
                f"{name!r} cannot be the probability of the chosen label: there are two labels, and it is "
                f"under 0.5 in {low:,} of {len(every):,} rows. Nor does it follow either label.",
                map_remedy("If it is a confidence", "confidence", name),
                map_remedy("If the classifier has more labels", field, name),
                map_remedy("To leave it out", field, ""),
            )

    def _numbers_by_choice(self, field: str, labels: list[str]) -> dict[str, Numbers]:
        """From the whole file, which may be sorted by its choice."""
        parts: dict[str, list[Numbers]] = {label: [] for label in labels}
        for chunk in self.table.only([self.layout.places["choice"], self.layout.places[field]]):
            columns = Columns(chunk, self.layout, Conventions(typed_by_hand=True))
            choice, numbers = columns.meant("choice"), columns.number(field, cells.share)
            for label in labels:
                parts[label].append(numbers[mask_of(pc.equal(choice, label)) & ~np.isnan(numbers)])
        found = {label: np.concatenate(numbers) for label, numbers in parts.items()}
        scale = 100 if max(numbers.max(initial=0) for numbers in found.values()) > 10 else 1
        return {label: numbers / scale for label, numbers in found.items()}

    def _name_positions(self) -> None:
        """Probabilities that are only numbered get the labels that the other columns use."""
        layout, stated = self.layout, self.options.label_order
        if not layout.has_distribution or layout.has("options") or layout.two_labels:
            return
        positions, seen = self._offered, self._seen(*LABEL_FIELDS)
        if len(positions) < 2 or sorted(positions) != sorted(numbered(positions)):
            return
        positions = list(numbered(positions))
        if stated and len(stated) != len(positions):
            raise InputError(
                f"There are {len(positions)} probabilities, and {len(stated)} labels in the order."
            )
        field = "choice" if layout.has("choice") else "gold"
        pairs = Counter({(likeliest, label): rows for (label, likeliest), rows in self._pairs(field).items()})
        usual = numbered(positions)
        ways = [usual, {at: str(int(at) + 1) for at in positions}]
        if len(seen) == len(positions):  # In scikit-learn's order.
            ways.append(numbered(sorted(seen, key=int) if all(map(_is_whole, seen)) else sorted(seen)))
        if field == "choice":
            ways.append(_learned(pairs))
        ways = [way for way in ways if way.keys() == usual.keys() and set(way.values()) >= self._seen(field)]
        if stated:
            best = numbered(stated)
        elif (
            not ways
            or (best := best_supported(ways, pairs, field == "gold")) == usual
            or (field == "choice" and agreeing(best, pairs) <= pairs.total() / 2)
        ):
            return
        else:
            names, column = listed(map(repr, best.values()), 6), spelled(layout.places[field])
            self.findings.note(f"Took the probabilities to be for {names}, to fit {column!r}.", _LABEL_ORDER)
        layout.positions = best
        del self._found

    def _settle_numbering(self) -> None:
        """Where the labels have names, a number in a label column stands for one of them."""
        layout, stated = self.layout, self.options.label_order
        numbers = {number for label in self._seen(*LABEL_FIELDS) if (number := whole(label))}
        names = stated or self._declared_order(needed=bool(numbers))
        if not names or any(map(whole, names)):
            return
        layout.numbering = numbered(names) if stated else usual_numbering(names)
        if not numbers:
            return
        field = "choice" if any(map(whole, self._seen("choice"))) else "gold"
        pairs = Counter({(whole(n) or n, label): rows for (n, label), rows in self._pairs(field).items()})
        if field == "gold" and layout.has("choice") and not layout.has_distribution:
            pairs = Counter(zip(*(self._head.meant(f).to_pylist() for f in ("gold", "choice")), strict=True))
        ways = numberings(layout.numbering, numbers, any_order=not stated)
        if field == "choice" and not stated and (learned := _learned(pairs)).keys() >= numbers:
            ways.append(learned)
        if ways:
            layout.numbering = best_supported(ways, pairs, field == "gold")
        for label in set().union(*self._written.values()):
            if name := layout.numbering.get(whole(label) or ""):
                layout.spellings[label] = name
        if not stated:
            self.findings.note(
                f"Read the numbers as labels: {numbering_in_words(layout.numbering)}.", _LABEL_ORDER
            )

    def _declared_order(self, needed: bool) -> list[str]:
        """The labels, if every row lists the same ones in the same order."""
        layout = self.layout
        if layout.by_label or layout.positions:
            return self._offered
        if not layout.has("options"):
            return []
        orders = {tuple(labels) for labels in self._found.as_lists()[0].to_pylist() if labels}
        if needed and len(orders) == 1:
            for (texts,) in self.table.scan([layout.places["options"]]):
                columns = Columns.of_text("options", pc.unique(texts))
                orders |= {tuple(row) for row in read_options(columns).as_lists()[0].to_pylist() if row}
        if len(orders) > 1 and needed and not any(map(whole, self._offered)):
            self._check_own_orders(orders)
        return list(orders.pop()) if len(orders) == 1 else []

    def _check_own_orders(self, orders: set[tuple[str, ...]]) -> None:
        """A number may count along its row's own options, as in a quiz, but not along a ranking."""
        found = self._found
        steps = np.diff(found.values)[np.diff(found.rows) == 0]
        is_ranked = bool(np.all(steps <= 0) or np.all(steps >= 0))
        is_shuffled = len({frozenset(order) for order in orders}) < len(orders)
        field = next(field for field in LABEL_FIELDS if any(map(whole, self._seen(field))))
        if is_shuffled and not is_ranked and found.reported().any():
            written = self._head.number(field, lambda cell: float(whole(cell) or "nan"))
            named = found.label_at(np.nan_to_num(written, nan=-1).astype(int))
            is_ranked = bool(np.sum(mask_of(pc.equal(named, found.likeliest()))) <= np.sum(written >= 0) / 2)
        if is_ranked and (is_shuffled or found.size >= _TELLING_ROWS):
            raise InputError(
                f"{spelled(self.layout.places[field])!r} holds numbers, but the order of "
                f"{spelled(self.layout.places['options'])!r} differs by row, so a number names no label.",
                Remedy("To give the order that they count in", option="label_order", value="A,B,C"),
                map_remedy("To leave it out", field, ""),
            )

    def _check_choice(self) -> None:
        """A threshold or a tie may put a choice second now and then, but not in most rows."""
        found, choice = self._found, self._head.meant("choice")
        if all(map(side_of, self._offered)) and all(map(side_of, self._seen("choice"))):
            self._check_side(found, choice)
            return
        rows = given(choice) & found.reported() & ~found.any(~given(found.labels))
        if self.layout.has("options") and not self.layout.numbering:  # Each row counts along its own.
            rows &= ~mask_of(pc.utf8_is_digit(choice))
        chosen = found.matches(choice) | found.matches(pc.utf8_trim_whitespace(choice))
        name = spelled(self.layout.places.get("probabilities", ()))
        if (
            squeezed(name) == "scores"
            and "probabilities" not in self.options.mapping
            and rows.any()
            and not chosen.any()
        ):
            del self.layout.places["probabilities"]  # They are metrics, and none is a label.
            return
        agreed = found.any(chosen & (found.values >= found.highest()[found.rows]))
        if np.sum(rows) >= 3 and np.sum(rows & agreed) < np.sum(rows) / 2:
            self._refuse_choice(
                f"is the likeliest label in only {np.sum(rows & agreed)} of {np.sum(rows)} rows"
            )

    def _check_side(self, found: Distributions, choice: pa.Array) -> None:
        """Any threshold is allowed, but P(true) must be higher where the choice is true."""
        true = found.entries(np.array([side_of(name) == "true" for name in found.labels.to_pylist()], bool))
        sides, numbers = np.array([side_of(name) or "" for name in choice.to_pylist()]), true.highest()
        yes, no = (numbers[(sides == side) & ~np.isnan(numbers)] for side in NOUL_LABELS)
        if min(len(yes), len(no)) >= 2 and _is_above(no, yes):
            self._refuse_choice("is true just where the probability of true is low")

    def _refuse_choice(self, cause: str) -> None:
        name = spelled(self.layout.places["choice"])
        fault = f"{name!r} {cause}, so it and {self.layout.mapping['probabilities']!r} are not one answer."
        if "choice" in self.options.mapping:
            self.findings.note(f"{fault} It is stored as you mapped it.")
            return
        raise InputError(
            fault,
            map_remedy("To take the likeliest label as the choice", "choice", ""),
            map_remedy("To leave the probabilities out", "probabilities", ""),
            map_remedy("To keep both", "choice", name),
        )


def _is_above(high: Numbers, low: Numbers) -> bool:
    """Whether a threshold parts the two, with most of the second under a half. A few rows may stray."""
    if not len(low) or np.median(low) >= 0.5:
        return False
    return not len(high) or bool(np.quantile(high, 0.02) >= np.quantile(low, 0.98) and high.max() > low.max())


def _is_whole(label: str) -> bool:
    return whole(label) == label


def _learned(pairs: Pairs) -> Reading:
    """Each value of the first column, to the value of the second that most often stands beside it."""
    found: Reading = {}
    for (written, meant), _ in pairs.most_common():
        if written not in found and meant not in found.values():
            found[written] = meant
    return dict(sorted(found.items(), key=lambda pair: (len(pair[0]), pair[0])))
