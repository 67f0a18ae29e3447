"""Checks a guessed layout against the file's values, and takes the reading that they support or refuses."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, map_remedy
from closecall.importers.names import names_for, normalize_name
from closecall.importers.tables import cells
from closecall.importers.tables.columns import Columns, Conventions, Numbers, mask_of, not_null
from closecall.importers.tables.layouts import LABEL_FIELDS, Layout
from closecall.importers.tables.probabilities import Distributions, read_options, read_probabilities, scale_of
from closecall.importers.tables.table import Table, dotted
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
_ENOUGH_ROWS = 8  # With fewer, a pattern may be chance.
_UNPARSED = re.compile(
    r"(not|un)[ _-]?pars|pars(e|ing)[ _-]?(error|fail)|error:|\{\W{1,3}error\W", re.IGNORECASE
)
_FAILED = re.compile(r"\W*(\w+_)?(ERROR|FAILED|TIMEOUT|INVALID)(_\w+)?\W*")
_NUMBERED_LABEL = re.compile(r"(?:label|class)[ _-]?(0|[1-9]\d{0,2})", re.IGNORECASE)
_LIST_OF_ONE = re.compile(r"""\[\s*(?:(["'])([^"'\\]+)\1\s*)?\]""")
_ACCOUNTING = re.compile(r"\(([1-9][\d.,]*)\)|([1-9][\d.,]*)[-−–]")
_FASTTEXT = "__label__"
_LABEL_ORDER = Remedy("To give the order yourself", option="label_order", value="A,B,C")


@dataclass
class LayoutChecker:
    table: Table
    layout: Layout
    options: ImportOptions
    findings: Findings

    def run(self) -> None:
        self._infer_scale()
        self._infer_spellings()
        self._infer_negatives()
        self._infer_placeholders()
        # A file that mixes kinds, and a noul, say what their numbers mean.
        if not self.layout.has("kind") and self.options.kind != "noul":
            self._infer_lone_number()
            self._name_positions()
            self._infer_numbering()
            self._match_prefixed_labels()
        name = dotted(self.layout.paths.get("top_probability", ()))
        if normalize_name(name).endswith("score") and "top_probability" not in self.options.mapping:
            remedy = map_remedy("If it is a score instead", "score", name)
            self.findings.note(f"{name!r} is read as the probability of the chosen label.", remedy)
        if self.layout.has("choice") and self.layout.has_distribution and self.options.kind != "score":
            self._check_choice()

    @cached_property
    def _written(self) -> dict[str, set[str]]:
        """Each label column's distinct values in the whole file, up to twice the limit on labels."""
        fields = [field for field in LABEL_FIELDS if self.layout.has(field)]
        found: dict[str, set[str]] = {field: set() for field in LABEL_FIELDS}
        for parts in self.table.scan([self.layout.paths[field] for field in fields]) if fields else ():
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
        """Count the first rows by their label in this column and their likeliest label."""
        rows = zip(
            self._head.resolved_label(field).to_pylist(), self._found.likeliest().to_pylist(), strict=True
        )
        return Counter(row for row in rows if None not in row)

    def _infer_scale(self) -> None:
        layout = self.layout
        if not layout.has_distribution:
            return
        rows = [[n for n in row or () if n is not None] for row in self._found.as_lists()[1].to_pylist()]
        name = layout.mapping["probabilities"]
        layout.scale = "log" if "logit" in name.lower() else scale_of(rows)
        if layout.scale != "share":
            how = (
                "percentages"
                if layout.scale == "percent"
                else "logarithms, and each row is scaled to add up to 1"
            )
            self.findings.note(f"The numbers in {name!r} are read as {how}.")
            del self._found

    def _infer_placeholders(self) -> None:
        """Treat a choice such as NOT_PARSABLE as an error, and -1 among labels from 0 as no label."""
        layout, choices, gold = self.layout, self._seen("choice"), self._seen("gold", "expected")
        declared = {*self._offered, *(self.options.label_order or ())}
        shouts = (
            {label for label in choices if label.isupper()} if not all(map(str.isupper, choices)) else set()
        )
        layout.failures = {
            label
            for label in choices - gold - declared
            if _UNPARSED.match(label) or (label in shouts and _FAILED.fullmatch(label))
        }
        choices, gold = ({whole(label) or label for label in side} for side in (choices, gold))
        numbers = {int(label) for label in choices | gold if whole(label)}
        for stand_in in {"-1", "-100"} & (choices | gold) - declared:
            others = numbers - {-1, -100}
            # -1, 0 and 1 may be three sentiments, unless only one of the two columns ever has -1.
            is_one_sided = bool(choices and gold) and stand_in not in choices & gold
            is_spare = max(others, default=0) > 1 or (0 in others and (is_one_sided or stand_in == "-100"))
            order = Remedy(
                "If it is a label", option="label_order", value=",".join(map(str, sorted(numbers)))
            )
            if min(others, default=0) >= 0 and (is_spare or self.options.label_order):
                forms = {
                    one for one in self._all_written if whole(layout.spellings.get(one) or one) == stand_in
                }
                layout.failures |= forms & self._written["choice"]
                layout.spellings |= dict.fromkeys(forms)
                self.findings.note(f"{stand_in} is read as meaning that a row has no label.", order)
            elif others == {0, 1} and stand_in not in choices:
                order = Remedy("If it means that a row has no label", option="label_order", value="0,1")
                self.findings.note(f"{stand_in} is read as a label.", order)
        layout.spellings |= dict.fromkeys(layout.failures)

    def _match_prefixed_labels(self) -> None:
        """Pair `LABEL_1` with 1, in this file or another, and drop fastText's `__label__`."""
        layout = self.layout
        offered = {layout.spellings.get(label) or label for label in self._offered}
        for label in self._all_written | offered:
            if label.startswith(_FASTTEXT) and label != _FASTTEXT:
                layout.spellings[label] = layout.positions[label] = label.removeprefix(_FASTTEXT)
        names = {
            label
            for label in self._seen(*LABEL_FIELDS) | self._written["choice"] - layout.failures | offered
            if not whole(label)
        }
        prefixed = {found[1]: found[0] for found in map(_NUMBERED_LABEL.fullmatch, sorted(names)) if found}
        if not prefixed or (len(prefixed) < len(names) and not self.options.label_order):
            if layout.positions:
                vars(self).pop("_found", None)
            return
        prefix = next(iter(prefixed.values())).rstrip("0123456789")
        numbers = {*prefixed, *filter(None, map(whole, self._all_written))}
        usual = {number: prefix + number for number in sorted(numbers, key=int)}
        layout.numbering = layout.numbering if self.options.label_order else usual
        for label in self._all_written | offered:
            found = _NUMBERED_LABEL.fullmatch(label)
            name = layout.numbering.get(found[1] if found else whole(label) or "")
            if name and name != label and layout.spellings.get(label, label):
                layout.spellings[label] = name
                layout.positions |= {label: name} if label in offered else {}
                self.findings.note(
                    f"{prefix + '1'!r} and 1 are read as the same label, and so on for other numbers."
                )
        if layout.positions:
            vars(self).pop("_found", None)

    @property
    def _all_written(self) -> set[str]:
        return set().union(*self._written.values())

    def _infer_spellings(self) -> None:
        """Treat placeholders such as `#N/A` as blanks, and pandas' `1.0` as `1`."""
        labels = self._all_written
        for label in labels - set(self._offered):  # A tool that allows several labels writes a list of one.
            if alone := _LIST_OF_ONE.fullmatch(label):
                self.layout.spellings[label] = alone[2]
        blanks = {label for label in labels if cells.is_leftover(label)} - ({"-"} if "+" in labels else set())
        decimals = {label for label in labels if whole(label) not in (None, label)}
        if not blanks and not decimals:
            return
        if blanks := blanks - set(self._offered):
            self.layout.spellings |= dict.fromkeys(blanks)
            self.findings.note(
                f"A cell with {listed(map(repr, sorted(blanks)))} is read as empty, not as a label."
            )
        if all(map(whole, labels - blanks)) and not decimals & set(self._offered):
            self.layout.spellings |= {label: whole(label) for label in decimals}

    def _infer_negatives(self) -> None:
        """Read a spreadsheet's `(1)` and `1-` as -1, in a column of whole numbers in a file that has a 0."""
        # Without a 0 they may be the options (1), (2) and (3), or a school grade.
        if "0" not in map(whole, self._all_written):
            return
        for field in LABEL_FIELDS:
            words = {label for label in self._seen(field) if not whole(label)}
            negatives = {
                label: whole(f"-{found[1] or found[2]}")
                for label in words - set(self._offered)
                if (found := _ACCOUNTING.fullmatch(label))
            }
            if all(map(negatives.get, words)):
                self.layout.spellings |= negatives

    def _infer_lone_number(self) -> None:
        """Infer which of two labels a file's only number is the probability of."""
        # The chosen one of two labels has at least a half, so a lower number is about the other.
        layout = self.layout
        field = "top_probability" if layout.has("top_probability") else "confidence"
        labels = sorted(self._seen("choice", "gold"))
        if not layout.has(field) or not layout.has("choice") or layout.has_distribution or len(labels) != 2:
            return
        if {normalize_name(label) for label in labels} == set(NOUL_LABELS) and not layout.has("confidence"):
            return
        name, numbers = dotted(layout.paths[field]), self._numbers_by_choice(field, labels)
        every = np.concatenate(list(numbers.values()))
        low = int(np.sum(every < 0.5))
        if not low or field in self.options.mapping:
            return
        about = next((a for a, b in (labels, labels[::-1]) if _is_above(numbers[a], numbers[b])), None)
        is_two_sided = {side_of(label) for label in labels} == set(NOUL_LABELS)
        if field == "confidence":  # A model's own confidence may well be low.
            is_conclusive = min(map(len, numbers.values())) >= _ENOUGH_ROWS / 2
        else:
            is_conclusive = is_two_sided or len(every) >= _ENOUGH_ROWS or every.min() < 0.2
        if about and is_conclusive:
            layout.paths["probabilities"] = layout.paths.pop(field)
            layout.two_labels = {label: label == about for label in labels}
            self.findings.note(
                f"{name!r} is read as the probability of {about!r}, since it is low for the other label.",
                map_remedy("If it is about the chosen label", field, name),
            )
        elif field == "top_probability" and is_conclusive and low > len(every) / 4:
            if normalize_name(name) in names_for("score") and "score" not in self.options.mapping:
                layout.paths["score"] = layout.paths.pop(field)
                return
            raise InputError(
                f"{name!r} cannot be the probability of the chosen label: there are two labels, and it is "
                f"under 0.5 in {low:,} of {len(every):,} rows. Nor does it follow either label.",
                map_remedy("If it is a confidence", "confidence", name),
                map_remedy("If the classifier has more labels", field, name),
                map_remedy("To leave it out", field, ""),
            )

    def _numbers_by_choice(self, field: str, labels: list[str]) -> dict[str, Numbers]:
        """Collect a column's numbers for each choice, from the whole file, since it may be sorted."""
        parts: dict[str, list[Numbers]] = {label: [] for label in labels}
        for chunk in self.table.only([self.layout.paths["choice"], self.layout.paths[field]]):
            columns = Columns(chunk, self.layout, Conventions(typed_by_hand=True))
            choice, numbers = columns.resolved_label("choice"), columns.number(field, cells.share)
            for label in labels:
                parts[label].append(numbers[mask_of(pc.equal(choice, label)) & ~np.isnan(numbers)])
        found = {label: np.concatenate(numbers) for label, numbers in parts.items()}
        scale = 100 if max(numbers.max(initial=0) for numbers in found.values()) > 10 else 1
        return {label: numbers / scale for label, numbers in found.items()}

    def _name_positions(self) -> None:
        """Name probabilities that are only numbered, with the labels that the other columns use."""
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
            ways.append(_commonest_pairing(pairs))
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
            names, column = listed(map(repr, best.values()), 6), dotted(layout.paths[field])
            self.findings.note(
                f"The probabilities name no labels. They are read as {names}, which fits {column!r}.",
                _LABEL_ORDER,
            )
        layout.positions = best
        del self._found

    def _infer_numbering(self) -> None:
        """Infer which named label each number in a label column stands for."""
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
            pairs = Counter(
                zip(*(self._head.resolved_label(f).to_pylist() for f in ("gold", "choice")), strict=True)
            )
        ways = numberings(layout.numbering, numbers, any_order=not stated)
        if field == "choice" and not stated and (learned := _commonest_pairing(pairs)).keys() >= numbers:
            ways.append(learned)
        if ways:
            layout.numbering = best_supported(ways, pairs, field == "gold")
        for label in self._all_written:
            if (name := layout.numbering.get(whole(label) or "")) and layout.spellings.get(label, label):
                layout.spellings[label] = name
        if not stated:
            self.findings.note(
                f"The numbers are read as labels: {numbering_in_words(layout.numbering)}.", _LABEL_ORDER
            )

    def _declared_order(self, needed: bool) -> list[str]:
        """Return the labels in order, if every row lists the same ones in the same order."""
        layout = self.layout
        if layout.by_label or layout.positions:
            return self._offered
        if not layout.has("options"):
            return []
        orders = {tuple(labels) for labels in self._found.as_lists()[0].to_pylist() if labels}
        if needed and len(orders) == 1:
            for (texts,) in self.table.scan([layout.paths["options"]]):
                columns = Columns.of_text("options", pc.unique(texts))
                orders |= {tuple(row) for row in read_options(columns).as_lists()[0].to_pylist() if row}
        if len(orders) > 1 and needed and not any(map(whole, self._offered)):
            self._check_own_orders(orders)
        return list(orders.pop()) if len(orders) == 1 else []

    def _check_own_orders(self, orders: set[tuple[str, ...]]) -> None:
        """Refuse numbered labels if each row's options are a ranking. A quiz's own order is fine."""
        found = self._found
        steps = np.diff(found.values)[np.diff(found.rows) == 0]
        is_ranked = bool(np.all(steps <= 0) or np.all(steps >= 0))
        is_shuffled = len({frozenset(order) for order in orders}) < len(orders)
        field = next(field for field in LABEL_FIELDS if any(map(whole, self._seen(field))))
        if is_shuffled and not is_ranked and found.reported().any():
            written = self._head.number(field, lambda cell: float(whole(cell) or "nan"))
            named = found.label_at(np.nan_to_num(written, nan=-1).astype(int))
            is_ranked = bool(np.sum(mask_of(pc.equal(named, found.likeliest()))) <= np.sum(written >= 0) / 2)
        if is_ranked and (is_shuffled or found.size >= _ENOUGH_ROWS):
            raise InputError(
                f"{dotted(self.layout.paths[field])!r} holds numbers, but the order of "
                f"{dotted(self.layout.paths['options'])!r} differs by row, so a number names no label.",
                Remedy("To give the order that they count in", option="label_order", value="A,B,C"),
                map_remedy("To leave it out", field, ""),
            )

    def _check_choice(self) -> None:
        """Refuse a choice that is seldom the likeliest label. Thresholds and ties explain only a few."""
        found, choice = self._found, self._head.resolved_label("choice")
        if all(map(side_of, self._offered)) and all(map(side_of, self._seen("choice"))):
            self._check_side(found, choice)
            return
        rows = not_null(choice) & found.reported() & ~found.any(~not_null(found.labels))
        if self.layout.has("options") and not self.layout.numbering:  # Each row counts along its own.
            rows &= ~mask_of(pc.utf8_is_digit(choice))
        chosen = found.matches(choice) | found.matches(pc.utf8_trim_whitespace(choice))
        name = dotted(self.layout.paths.get("probabilities", ()))
        if (
            normalize_name(name) == "scores"
            and "probabilities" not in self.options.mapping
            and rows.any()
            and not chosen.any()
        ):
            del self.layout.paths["probabilities"]  # They are metrics, and none is a label.
            return
        agreed = found.any(chosen & (found.values >= found.highest()[found.rows]))
        if np.sum(rows) >= 3 and np.sum(rows & agreed) < np.sum(rows) / 2:
            self._refuse_choice(
                f"is the likeliest label in only {np.sum(rows & agreed)} of {np.sum(rows)} rows"
            )

    def _check_side(self, found: Distributions, choice: pa.Array) -> None:
        """Refuse a yes/no choice that is true where P(true) is low. Any threshold is allowed."""
        true = found.entries(np.array([side_of(name) == "true" for name in found.labels.to_pylist()], bool))
        sides, numbers = np.array([side_of(name) or "" for name in choice.to_pylist()]), true.highest()
        yes, no = (numbers[(sides == side) & ~np.isnan(numbers)] for side in NOUL_LABELS)
        if min(len(yes), len(no)) >= 2 and _is_above(no, yes):
            self._refuse_choice("is true just where the probability of true is low")

    def _refuse_choice(self, cause: str) -> None:
        name = dotted(self.layout.paths["choice"])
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
    """Whether a threshold separates `high` from `low`, and `low` is mostly under a half."""
    if not len(low) or np.median(low) >= 0.5:
        return False
    return not len(high) or bool(np.quantile(high, 0.02) >= np.quantile(low, 0.98) and high.max() > low.max())


def _is_whole(label: str) -> bool:
    return whole(label) == label


def _commonest_pairing(pairs: Pairs) -> Reading:
    """Map each value of the first column to the value of the second that is most often beside it."""
    found: Reading = {}
    for (written, meant), _ in pairs.most_common():
        if written not in found and meant not in found.values():
            found[written] = meant
    return dict(sorted(found.items(), key=lambda pair: (len(pair[0]), pair[0])))
