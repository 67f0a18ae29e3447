"""Lists a table's fields by path, nested ones too, and suggests a mapping from what they hold."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from closecall.importers.files.chunks import Record
from closecall.importers.names import names_for, normalize_name, words_in
from closecall.importers.tables import cells, first_values
from closecall.importers.tables.layouts import TEXT_FIELDS, Layout
from closecall.importers.tables.probabilities import entries_in, scale_of
from closecall.importers.tables.table import dotted
from closecall.importers.traces.values import is_blank, structure
from closecall.model.base import shorten

# By path, the value in each of the first rows as text, or None where a row has none.
Examples = dict[str, list[str | None]]

_MOST_PATHS = 300
_MOST_LISTED = 40
_DEEPEST = 6
_ENOUGH_ROWS = 4  # With fewer, a label need not repeat.
_SAYS_ANSWER = re.compile(r"\b(pred\w*|guess\w*|verdict|chosen|classif\w*|suggest\w*)\b")
_SAYS_MODEL = re.compile(r"\b(model|llm|gpt|ai|bot|judge\w*)\b")
_SAYS_GOLD = re.compile(
    r"\b(gold\w*|true|truth|actual|human|target|correct|reference|annotat\w*|manual|real)\b"
)
_SAYS_SCORE = re.compile(r"\b(scores?|rating|grade|prob\w*|conf|confidence|certainty|likelihood)\b")
_SAYS_LABEL = re.compile(r"\b(label|class|intent|category|topic|answer|value)$")
_NO_SCORE = re.compile(r"\b(temp\w*|top p|cost|price|usd|latency|duration|time|sec\w*|weight|share|rate)\b")
_NO_LABEL = re.compile(
    r"\b(is \w+|(in)?correct|acc|passed|version|index|tokens|status|filter|role|type|score|rating)$"
)


def examples_in(records: Iterable[Record]) -> Examples:
    rows = [dict(_leaves((), record)) for record in records]
    paths = list(dict.fromkeys(path for row in rows for path in row))[:_MOST_PATHS]
    return {path: [row.get(path) for row in rows] for path in paths}


def _leaves(path: tuple[str, ...], value: Any) -> Iterator[tuple[str, str]]:
    """Yield each value that could be a field. A list of objects is shown by its first."""
    value = structure(value) if len(path) == 1 else value
    if is_blank(value) or value in ([], {}) or (path and path[0].startswith(" ")):
        return
    text = (
        ""
        if not path
        else value
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
    )
    is_whole = len(path) >= _DEEPEST or (
        bool(path) and isinstance(value, dict | list) and _is_distribution([text])
    )
    if isinstance(value, Mapping) and not is_whole:
        for key, inner in value.items():
            yield from _leaves((*path, str(key)), inner)
    elif isinstance(value, list) and isinstance(value[0], Mapping) and not is_whole:
        if "role" in value[0]:
            yield dotted(path), text
        yield from _leaves((*path, "0"), value[0])
    else:
        yield dotted(path), text


def first_example(values: list[str | None]) -> str:
    return shorten(" ".join(next(filter(None, values), "(empty)").split()), 50)


def listing(examples: Examples) -> str:
    """Return a line for each field, with its path and an example value."""
    shown = list(examples.items())[:_MOST_LISTED]
    width = min(max((len(path) for path, _ in shown), default=0), 40)
    lines = [f"  {shorten(path, 100):<{width}}  {first_example(values)}" for path, values in shown]
    return "\n".join(lines + [f"  and {len(examples) - len(shown)} more"] * (len(examples) > len(shown)))


@dataclass
class Suggestion:
    mapping: dict[str, str] = field(default_factory=dict)
    score_range: str | None = None
    doubt: str = ""  # What the user should check, because the file does not say.
    is_clear: bool = False  # The file plainly holds answers, by their names or their shape.

    @property
    def answer(self) -> str | None:
        """The path of the answers that it found, if it found any."""
        return next(
            (self.mapping[name] for name in ("choice", "probabilities", "score") if name in self.mapping),
            None,
        )


def suggest(examples: Examples, layout: Layout, stated: Mapping[str, str], wants_answers: bool) -> Suggestion:
    """Suggest a path for each field that `layout` lacks. The caller checks it by reading the rows."""
    used = tuple(dotted(path) for path in layout.used)
    free = {
        path: filled
        for path, values in examples.items()
        if not any(f"{path}.".startswith(f"{one}.") for one in used)
        and (filled := [value for value in values if value and not cells.is_nothing(value)])
    }
    guesser = _Guesser(examples, free, {name: dotted(path) for name, path in layout.paths.items()}, stated)
    guesser.find_trace()
    if not layout.has_results and not stated.keys() & {"choice", "probabilities", "score"}:
        guesser.find_distribution()
        guesser.find_labels(wants_answers)
        guesser.find_numbers()
    return guesser.found


@dataclass
class _Guesser:
    examples: Examples
    free: dict[str, list[str]]  # The filled values of each path that no field has taken.
    known: dict[str, str]
    stated: Mapping[str, str]
    found: Suggestion = field(default_factory=Suggestion)

    def _take(self, name: str, paths: Iterable[str]) -> bool:
        if name not in self.known and name not in self.stated and (path := next(iter(paths), None)):
            self.found.mapping[name] = self.known[name] = path
            del self.free[path]
            return True
        return False

    def find_trace(self) -> None:
        unique = [
            path
            for path, values in self.free.items()
            if len(set(values)) == len(self.examples[path])
            and not any(re.search(r"[\s\[{]|\.\d", v) for v in values)
        ]
        first = next(iter(self.examples), None)
        self._take("id", (p for p in unique if p == first or re.search(r"\b(id|key|uuid|ref)$", words_in(p))))
        if self.known.keys() & TEXT_FIELDS:
            return
        if self._take(
            "messages", (p for p, values in self.free.items() if re.match(r'\[\{.*"role"', values[0]))
        ):
            return
        texts = [path for path, values in self.free.items() if _is_text(values)]
        texts.sort(key=lambda path: -len(set(self.free[path])))
        outputs = [path for path in texts if _ends_in(path, names_for("output"))]
        inputs = [path for path in texts if _ends_in(path, names_for("input") | {"question"})]
        self._take("input", inputs or (path for path in texts if path not in outputs))
        self._take("output", outputs)

    def find_distribution(self) -> None:
        paths = [path for path, values in self.free.items() if _is_distribution(values)]
        if not self._take("probabilities", sorted(paths, key=lambda path: len(self.free[path][0]))):
            return
        self.found.is_clear = True
        entries = entries_in(next(filter(None, self.examples[self.known["probabilities"]])))
        if entries[0][0] is None:
            lists = {path: structure(values[0]) for path, values in self.free.items()}
            named = [path for path, one in lists.items() if _are_names(one, len(entries))]
            self._take("options", sorted(named, key=lambda path: lists[path][0].isdecimal()))

    def find_labels(self, wants_answers: bool) -> None:
        labels = [
            p for p, values in self.free.items() if _is_label(values) and not _NO_LABEL.search(words_in(p))
        ]
        has_own_text = self.known.keys() & TEXT_FIELDS and not self.found.mapping.keys() & TEXT_FIELDS
        self._take("gold", (path for path in labels if _SAYS_GOLD.search(words_in(path))))
        labels = [path for path in labels if path in self.free and not _SAYS_GOLD.search(words_in(path))]
        if "probabilities" in self.known:
            self._take("gold", (path for path in labels if _ends_in(path, names_for("label") | {"answer"})))
            return
        suited = [
            p for p in labels if self._suits_gold(p) and not _ends_in(p, names_for("model", "classifier"))
        ]
        named = (
            p
            for p in suited
            if _SAYS_ANSWER.search(words_in(p)) or _ends_in(p, names_for("choice") - {"decision"})
        )
        self.found.is_clear = self._take("choice", named)
        if wants_answers or "gold" in self.known or not has_own_text:
            self._take("choice", (path for path in suited if _SAYS_MODEL.search(words_in(path))))
        # A label with a number of its own is some classifier's answer, so it is never the truth.
        numbers = self._scores()
        rated = [path for path in suited if any(_stem(path) == _stem(number) for number in numbers)]
        self.found.is_clear |= self._take("choice", rated)
        labels = [path for path in labels if path in self.free and path not in rated]
        for name, other in (("choice", "gold"), ("gold", "choice")):
            if other in self.known:
                self._take(
                    name, (p for p in labels if p in self.free and self._is_rival(p, self.known[other]))
                )
        pair = next(((a, b) for a in labels for b in labels if a != b and self._is_rival(a, b)), None)
        if pair and not self.known.keys() & {"choice", "gold"}:
            self._take("choice", pair[:1])
            self._take("gold", pair[1:])
            self.found.doubt = (
                f"The file does not say which of {pair[0]!r} and {pair[1]!r} is the classifier's answer. "
                f"If {pair[0]!r} is the true label, swap the two."
            )
        elif "choice" not in self.known:
            unnamed = [path for path in labels if path in suited and len(self.free[path]) >= _ENOUGH_ROWS]
            likely = [path for path in labels if path in suited and _SAYS_LABEL.search(words_in(path))]
            self._guess_lone_label(likely, unnamed, numbers, wants_answers, bool(has_own_text))

    def _guess_lone_label(
        self, likely: list[str], unnamed: list[str], numbers: list[str], wants_answers: bool, has_text: bool
    ) -> None:
        """Take a label that nothing else explains. Numbers are scores only if they can rate no such label."""
        # A confidence is always a confidence in some label, whatever that label's column is called.
        if any("conf" in words_in(number) for number in numbers):
            name, paths = "choice", likely or unnamed
        elif "gold" in self.known or (has_text and not wants_answers):
            return
        else:
            name = "choice" if wants_answers or numbers else "gold"
            paths = likely if numbers else likely or unnamed
        if self._take(name, paths):
            meant = (
                "the true label, map it as gold" if name == "choice" else "a model's answer, map it as choice"
            )
            self.found.is_clear |= bool(numbers) and name == "choice" and has_text
            self.found.doubt = f"If {self.known[name]!r} is {meant} instead."

    def find_numbers(self) -> None:
        if "probabilities" in self.known:
            return
        scores = self._scores()
        named = [path for path in scores if _SAYS_SCORE.search(words_in(path))]
        if "choice" in self.known:
            named = [path for path in named if _stem(path) == _stem(self.known["choice"])] or named
            self._take("confidence", (path for path in named if "conf" in words_in(path)))
            self._take(
                "top_probability", [] if "confidence" in self.known else named or scores[: len(scores) == 1]
            )
        elif scores:
            self.found.mapping["score"] = ",".join(scores)
            self.found.is_clear = bool(named) or len(scores) > 1
        else:
            self._find_rating()

    def _find_rating(self) -> None:
        ratings = {
            path: [number for number in map(first_values.as_number, values) if number is not None]
            for path, values in self.free.items()
            if _SAYS_SCORE.search(words_in(path)) and first_values.numeric(values)
        }
        every = [number for numbers in ratings.values() for number in numbers]
        for low, high in ((0, 1), (1, 5), (0, 5), (0, 10), (0, 100)) if every else ():
            if low <= min(every) and max(every) <= high:
                self.found.mapping["score"], self.found.score_range = ",".join(ratings), f"{low}:{high}"
                self.found.is_clear = any(_SAYS_MODEL.search(words_in(path)) for path in ratings)
                self.found.doubt = f"Check that the scores' scale runs from {low} to {high}."
                return

    def _scores(self) -> list[str]:
        return [path for path, values in self.free.items() if may_be_score(path, values)]

    def _suits_gold(self, path: str) -> bool:
        """Whether answers share a label with the gold labels, if there are any."""
        gold = self.examples.get(self.known.get("gold", ""))
        return gold is None or bool(set(self.free[path]) & set(gold))

    def _is_rival(self, path: str, other: str) -> bool:
        """Whether two fields use the same labels, and one is not a mere copy, which would score 100%."""
        pairs = [
            (a, b) for a, b in zip(self.examples[path], self.examples.get(other, []), strict=False) if a and b
        ]
        ours, theirs = {a for a, _ in pairs}, {b for _, b in pairs}
        is_copy = all(a == b for a, b in pairs)
        return 2 * len(ours & theirs) >= max(len(ours), 1) and not is_copy


def may_be_score(path: str, values: list[str]) -> bool:
    """Whether a field holds varied numbers from 0 to 1, and its name does not say that they are something else."""
    is_varied = len(set(values)) > 1 or len(values) == 1
    return is_varied and first_values.shares(values) and not _NO_SCORE.search(words_in(path))


def _stem(path: str) -> str:
    """Return whose a label or a number is: `jev` for both `jev_label` and `jev_confidence`."""
    words = _SAYS_SCORE.sub("", _SAYS_ANSWER.sub("", _SAYS_LABEL.sub("", words_in(path))))
    return " ".join(words.split()) or path


def _ends_in(path: str, names: set[str]) -> bool:
    return normalize_name(path.rpartition(".")[2]) in names


def _is_text(values: list[str]) -> bool:
    is_prose = first_values.mostly(values, lambda value: len(value.split()) > 2 or len(value.encode()) > 40)
    return is_prose and not first_values.structured(values) and 2 * len(set(values)) > len(values)


def _is_label(values: list[str]) -> bool:
    is_short = all(len(value) <= 60 and value[0] not in "[{" for value in values)
    is_measure = any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*(e-?\d+)?", value) for value in values)
    repeats = len(values) < _ENOUGH_ROWS or len(set(values)) < len(values)
    is_varied = len(values) < _ENOUGH_ROWS or len(set(values)) > 1
    return is_short and not is_measure and repeats and is_varied and not _is_text(values)


def _are_names(value: Any, count: int) -> bool:
    return isinstance(value, list) and len(value) == count and all(isinstance(one, str) for one in value)


def _is_distribution(values: list[str]) -> bool:
    """Whether each value holds several numbers that share out 1 or 100, or are logarithms."""
    with suppress(ValueError):
        rows = [[number or 0 for _, number in entries_in(value)] for value in values[:20] if value[0] in "[{"]
        if rows and min(map(len, rows)) > 1:
            whole = {"share": 1, "percent": 100}.get(scale_of(rows))
            return whole is None or all(abs(sum(row) / whole - 1) < 0.05 for row in rows)
    return False
