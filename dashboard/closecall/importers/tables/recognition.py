"""Infers which column holds each field, from the user's mapping or else from names and values."""

import difflib
import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings, NotRecognisedError, map_remedy
from closecall.importers.names import NAMES, normalize_name
from closecall.importers.tables import cells, first_values
from closecall.importers.tables.checks import LayoutChecker
from closecall.importers.tables.columns import Columns, Conventions, not_null
from closecall.importers.tables.layouts import EXPORTS, LABEL_FIELDS, TEXT_FIELDS, Layout, export_of
from closecall.importers.tables.leftovers import (
    check_reviewer_column,
    choose_metadata,
    drop_per_reviewer_columns,
)
from closecall.importers.tables.probabilities import TRUE_SIDE_NAMES, entries_in, read_probabilities, scale_of
from closecall.importers.tables.table import ColumnPath, Table, dotted
from closecall.importers.tables.trace_columns import holds_json
from closecall.model.definitions import listed
from closecall.model.errors import InputError, Remedy
from closecall.model.imports import ImportOptions
from closecall.model.values import side_of

_EXPORT_FIELDS = {"trace_id": "id", "timestamp": "time", "label": "gold"}
_PROBABILITY_WORD = "(p|probs?|proba|probability|scores?|conf|confidence)"
_SAYS_PROBABILITY = re.compile(f"^{_PROBABILITY_WORD}[_. :-]+(?=.)|(?<=.)[_. :-]+{_PROBABILITY_WORD}$", re.I)

_MODELS_OWN = ("jev", "model", "reported", "native", "api", "typesafe", "stated", "self")
_CONTAINERS = {"result", "response", "answer", "prediction", "output", "usage", "classification", "request"}
_CONTAINERS |= {"completion", "reply", "finalanswer", "dataset"}
_ANSWER_FIELDS = {"confidence", "top_probability", "probabilities", "score", "reason", "error", "model"}
_ANSWER_FIELDS |= {"duration_ms", "cost"}
_RESULT_ONLY = {*_ANSWER_FIELDS, "classifier", "kind", "options", "min_confidence", "trial", "expected"}
_RESULT_ONLY |= {"input_tokens", "output_tokens", "turns_omitted", "turns_cut"}


def infer_columns(table: Table, options: ImportOptions, findings: Findings) -> Layout:
    """Return a layout that has been checked against the file's values, or refuse the file."""
    layout = guess_columns(table, options, findings)
    if layout.export:
        return layout
    check_reviewer_column(table, layout, bool(options.mapping.get("reviewer")))
    _check_usable(layout, options)
    layout.json_text = frozenset(
        f for f in ("input", "output") if layout.has(f) and holds_json(table.sample(layout.paths[f]))
    )
    ids = table.sample(layout.paths["id"]) if layout.has("id") else []
    if ids and all(re.fullmatch(r"\d+\.0", text) for text in ids):
        findings.note(f"Ids are text, so {ids[0]} will not join with {ids[0][:-2]} in another file.")
    LayoutChecker(table, layout, options, findings).run()
    choose_metadata(table, layout, findings)
    drop_per_reviewer_columns(table, layout, findings)
    return layout


def guess_columns(table: Table, options: ImportOptions, findings: Findings) -> Layout:
    """Map the columns that the user named, and those whose name and first values suit a field."""
    layout = _own_export(table)
    layout.by_label = _several_columns(table, options.mapping.get("probabilities", ""))
    chosen = {
        name: _find(table, column)
        for name, column in options.mapping.items()
        if column and not (name == "probabilities" and layout.by_label)
    }
    if layout.export:
        layout.paths = {k: v for k, v in layout.paths.items() if k not in options.mapping} | chosen
        return layout

    layout.paths = dict(chosen)
    candidates = _candidates(table)
    prefix = _second_answer_prefix(layout, candidates)
    for name in NAMES:
        if name not in options.mapping:
            start = prefix if name in _ANSWER_FIELDS else ""
            _take_first(table, layout, candidates, name, [start + known for known in NAMES[name]])
    if not prefix and "probabilities" not in options.mapping:
        _take_probability_columns(table, layout, candidates)
        _take_unnamed_distribution(table, layout, options, findings)
    index = (table.columns[0],)
    is_index = re.fullmatch(r"column 1|Unnamed: ?0", index[0]) and first_values.counts(table.sample(index))
    if is_index and "id" not in options.mapping and not layout.has("id", *TEXT_FIELDS):
        layout.paths["id"] = index  # As pandas writes its index. Text makes a better id, if there is any.
    _Ambiguities(table, layout, options, findings, {} if prefix else candidates).resolve()

    if not layout.has_results:
        kept = {*chosen, "duration_ms", *(["expected"] if options.expected_as_gold else [])}
        layout.paths = {k: v for k, v in layout.paths.items() if k not in _RESULT_ONLY or k in kept}
    return layout


def _own_export(table: Table) -> Layout:
    export = export_of(table.columns)
    if export is None:
        return Layout()
    paths = {_EXPORT_FIELDS.get(name, name): table.find(name) for name in " ".join(EXPORTS[export]).split()}
    paths.pop("low_confidence", None)  # Worked out at query time.
    return Layout({name: path for name, path in paths.items() if path}, export=export)


def _find(table: Table, column: str) -> ColumnPath:
    if path := table.find(column):
        return path
    close = difflib.get_close_matches(column, table.columns, 1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    no_header = [Remedy("If its first line is data", option="no_header")] * column.isdecimal()
    names = (name[:60] + ("" if table.sample((name,)) else " (empty)") for name in table.visible_columns)
    message = f"The file has no column or path {column!r}.{hint} Its columns are: {listed(names, 40)}."
    raise InputError(message, *no_header)


def _several_columns(table: Table, pattern: str) -> dict[str, ColumnPath]:
    """Find a column for each label from `score_*`, where the star is the label, or `bags,seats`."""
    start, star, end = pattern.partition("*")
    if pattern in table.columns or not (star or "," in pattern):
        return {}
    if not star:
        names = [name.strip() for name in pattern.split(",")]
        labels = [_SAYS_PROBABILITY.sub("", name, 1) for name in names]
        if len(set(labels) - set(names)) < len(names):  # Unless each has such a word, it is part of a label.
            labels = names
        return {label: _find(table, name) for label, name in zip(labels, names, strict=True)}
    matches = (re.fullmatch(f"{re.escape(start)}(.+){re.escape(end)}", name) for name in table.columns)
    return {match[1]: (match[0],) for match in matches if match}


def _candidates(table: Table) -> dict[str, ColumnPath]:
    """Index by normalized name the columns, then the keys of objects such as `result` and `usage`."""
    found: dict[str, ColumnPath] = {}
    for name in table.visible_columns:
        found.setdefault(normalize_name(name), (name,))
    for name in table.columns:
        container, _, key = name.rpartition(".")  # As pandas flattens them.
        if normalize_name(container) in _CONTAINERS:
            found.setdefault(normalize_name(key), (name,))
        for key in table.keys_at((name,)) if normalize_name(name) in _CONTAINERS else ():
            inside_answer = normalize_name(key) == "label" and normalize_name(name) not in (
                "request",
                "dataset",
            )
            found.setdefault("predictedlabel" if inside_answer else normalize_name(key), (name, key))
    return found


def _second_answer_prefix(layout: Layout, candidates: dict[str, ColumnPath]) -> str:
    """Return the prefix of a second answer's columns: `b` if `b_predicted` is mapped beside `predicted`."""
    mapped = layout.paths.get("choice")
    usual = next((candidates[name] for name in NAMES["choice"] if name in candidates), None)
    if mapped is None or usual in (None, *layout.used) or len(mapped) > 1:
        return ""
    name = normalize_name(mapped[0])
    return next((name.removesuffix(end) for end in NAMES["choice"] if name.endswith(end) and name != end), "")


def _take_first(
    table: Table, layout: Layout, found: dict[str, ColumnPath], field: str, names: list[str]
) -> None:
    paths = [found[name] for name in names if name in found and found[name] not in layout.used]
    for path in sorted(paths, key=len):
        values = table.sample(path)
        if values and first_values.fits(field, normalize_name(path[-1]), values):
            layout.paths[field] = path
            return


def _take_probability_columns(table: Table, layout: Layout, candidates: dict[str, ColumnPath]) -> None:
    """Find ranked columns such as `top1, p1, top2, p2`, or a `p_<label>` for each label."""
    for rank in range(1, 256):
        labels = (
            f"{word}{rank}{end}" for word in ("top", "label", "pred", "choice") for end in ("", "label")
        )
        numbers = [f"{word}{rank}" for word in ("p", "prob", "probability", "score", "conf")]
        numbers += [f"top{rank}{end}" for end in ("p", "prob", "probability", "score")]
        label = next((candidates[name] for name in labels if name in candidates), None)
        number = next((candidates[name] for name in numbers if name in candidates), None)
        if label is None or number is None or layout.has("probabilities"):
            break
        layout.ranked.append((label, number))
    if layout.ranked:
        return

    groups: dict[str, dict[str, ColumnPath]] = {}
    spoken_for = layout.used - {layout.paths.get("probabilities")}
    for name in table.columns:
        match = re.fullmatch(
            r"(p|probs?|proba|probability|probabilities)(?:[_. :-]+(.+)|[(\[](.+)[)\]])", name, re.I
        )
        if match and (name,) not in spoken_for and first_values.numeric(table.sample((name,)) or ["0"]):
            groups.setdefault(match[1].lower(), {})[match[2] or match[3]] = (name,)
    group = max(groups.values(), key=len, default={})
    single = layout.paths.get("probabilities")
    if len(group) >= 2 and single in (None, *group.values()):
        layout.paths.pop("probabilities", None)
        seen = _labels_seen(table, layout)
        layout.by_label = {_spelled_as_in_rows(label, seen): path for label, path in group.items()}


def _take_unnamed_distribution(
    table: Table, layout: Layout, options: ImportOptions, findings: Findings
) -> None:
    """Find probabilities by their shape: lists of labels with numbers, or columns that share out 1."""
    if layout.has_distribution:
        return
    guessed = {path: field for field, path in layout.paths.items() if field not in options.mapping}
    holders = {"choice", "label", "options", "output", "top_probability"}
    free = [(n,) for n in table.columns if (n,) not in layout.used or guessed.get((n,)) in holders]
    lists = [path for path in free if _holds_labelled_numbers(table.sample(path)[:20])]
    if len(lists) == 1:
        layout.paths = {field: path for field, path in layout.paths.items() if path != lists[0]}
        layout.paths["probabilities"] = lists[0]
        return
    names = [
        path[0] for path in free if path not in layout.used and first_values.numeric(table.sample(path)[:20])
    ]
    groups: dict[str, list[str]] = {}
    for name in names:
        for gap in re.finditer(r"[_. :/(\[-]+", name):
            groups.setdefault(name[: gap.end()] + "*", []).append(name)
            groups.setdefault("*" + name[gap.start() :], []).append(name)
    seen = _labels_seen(table, layout)
    groups["*"] = [name for name in names if _spelled_as_in_rows(name, seen) in seen]
    head = Columns(table.head.first(200), layout, Conventions(typed_by_hand=True))
    for pattern, group in sorted(groups.items(), key=lambda item: (-len(item[1]), -len(item[0]))):
        if len(group) < 2:
            return
        start, _, end = pattern.partition("*")
        labels = [
            _spelled_as_in_rows(name.removeprefix(start).removesuffix(end).strip(")]"), seen)
            for name in group
        ]
        numbers = np.column_stack([head.number((name,), cells.share) for name in group])
        numbers = numbers[~np.isnan(numbers).all(axis=1)]
        totals = np.nansum(numbers, axis=1)
        whole = 100 if len(totals) and np.median(totals) > 10 else 1
        shares_out = (
            len(totals)
            and np.mean(np.abs(totals / whole - 1) < 0.03) >= 0.9
            and np.nansum(numbers / whole % 1)
        )
        is_log = re.search("log.?(prob|lik|its?)", pattern, re.IGNORECASE)
        fits = (
            not seen or seen & set(labels) or all(map(str.isdecimal, labels)) or all(map(str.isdecimal, seen))
        )
        if (shares_out or is_log) and fits and len(set(labels)) == len(labels):
            layout.by_label = {label: (name,) for label, name in zip(labels, group, strict=True)}
            remedy = map_remedy("If they are not", "probabilities", "")
            findings.note(
                f"{listed(map(repr, group), 4)} are read as the probabilities of the labels.", remedy
            )
            return


def _holds_labelled_numbers(values: list[str]) -> bool:
    """Whether a column holds lists such as [{"tag": "bags", "value": 0.9}], which add up to 1 at most."""
    try:
        rows = [entries_in(value) for value in values if re.match(r"\s*\[\s*[{\[(]", value)]
    except ValueError:
        return False
    numbers = [[number or 0 for _, number in row] for row in rows]
    whole = 100 if scale_of(numbers) == "percent" else 1
    are_named = all(label is not None for row in rows for label, _ in row)
    are_shares = any(n / whole % 1 for row in numbers for n in row) and max(map(sum, numbers)) <= whole * 1.05
    return 2 * len(rows) > len(values) and are_named and are_shares


def _labels_seen(table: Table, layout: Layout) -> set[str]:
    paths = (layout.paths[name] for name in (*LABEL_FIELDS, "label") if layout.has(name))
    return {value.strip() for path in paths for value in table.sample(path)}


def _spelled_as_in_rows(label: str, seen: set[str]) -> str:
    """Spell a header's label as the rows do, so that `P_BILLING` means `billing`."""
    same = [value for value in seen if normalize_name(value) == normalize_name(label)]
    if label in seen or len(same) == 1:
        return label if label in seen else same[0]
    return label.lower() if seen and all(value == value.lower() for value in seen) else label


def _check_usable(layout: Layout, options: ImportOptions) -> None:
    if options.expected_as_gold and not layout.has("expected"):
        raise InputError(
            "The file has no `expected` column to take as gold.", map_remedy("To name one", "expected")
        )
    if layout.has_results or layout.has(*TEXT_FIELDS):
        return
    if not layout.has("gold", "expected"):
        raise NotRecognisedError("No column looks like text, an answer or a gold label.")
    if not layout.has("id"):
        raise NotRecognisedError("The file has gold labels, but no id or text to join them on.")


@dataclass
class _Ambiguities:
    """Decides about columns whose name does not say what they hold, and tells the user each time."""

    table: Table
    layout: Layout
    options: ImportOptions
    findings: Findings
    candidates: dict[str, ColumnPath]

    def resolve(self) -> None:
        self.one_or_many_probabilities()
        self.token_counts()
        self.other_tools_names()
        self.label()
        self.score()
        self.confidence()
        self.lone_label_probability()
        self.failures()
        self.question()
        self.dataset()

    def one_or_many_probabilities(self) -> None:
        if self._guessed("top_probability") and first_values.structured(self._sample("top_probability")):
            self._move("top_probability", "probabilities")
        elif (
            self._guessed("probabilities")
            and self.layout.has("choice")
            and first_values.numeric(self._sample("probabilities"))
            and normalize_name(self._name("probabilities")) not in TRUE_SIDE_NAMES
        ):
            self._move("probabilities", "top_probability")

    def token_counts(self) -> None:
        """Drop an `output` of whole numbers if it counts tokens. It may also be the answer to a sum."""
        if not self._guessed("output") or not first_values.counts(self._sample("output")):
            return
        path = self.layout.paths.pop("output")
        others = {name: other for name, other in self.candidates.items() if other != path}
        _take_first(self.table, self.layout, others, "output", NAMES["output"])
        inputs = [self.table.sample(others[name]) for name in NAMES["input"] if name in others]
        if not any(values and first_values.counts(values) for values in inputs):
            self._take("output", path)

    def other_tools_names(self) -> None:
        names = self.candidates.keys()
        if {"name", "choice", "probabilities"} <= names and names & {"expected", "minconfidence"}:  # Anpord.
            self._take("classifier", self.candidates["name"])
        if "system" in names and self.layout.has("messages"):  # Anthropic keeps it beside the messages.
            self._take("system", self.candidates["system"])
        if {"targetid", "verdict"} <= names and self._guessed("choice"):  # A person's verdicts, from Neens.
            self._move("choice", "gold")
        if self._has_certainty() and not self.layout.has("choice", "label"):
            for name in names & {"answer", "result"}:
                values = self.table.sample(self.candidates[name])
                if first_values.mostly(values, lambda value: len(value) < 40 and value[0] not in "{["):
                    if self._guessed("output") and self.layout.paths["output"] == self.candidates[name]:
                        del self.layout.paths["output"]
                    self._take("choice", self.candidates[name])

    def label(self) -> None:
        """Take `label` as the gold label, unless the numbers beside it show that it is the answer."""
        if not self.layout.has("label"):
            return
        name, values = self._name("label"), self._sample("label")
        if self.layout.has("choice"):
            overlaps = {v.strip() for v in values} & {v.strip() for v in self._sample("choice")}
            meaning = "gold" if normalize_name(name) == "label" or overlaps else None
        elif self.layout.has_distribution:
            meaning = "choice" if self._is_likeliest("label") else "gold"
        elif self.layout.has("score", "top_probability") and self._label_is_truth_of_a_probability():
            meaning = "gold"
        elif self._has_certainty() or self.layout.has("score"):
            meaning = "choice" if normalize_name(name) == "label" or self._has_certainty() else None
        elif self.layout.has("gold"):
            meaning = "choice" if normalize_name(name) == "label" else None
        else:
            meaning = (
                "gold"
                if normalize_name(name) in ("label", "class", "intent") or not self._has_text()
                else None
            )
        path = self.layout.paths.pop("label")
        if meaning and self._take(meaning, path):
            meanings = {"gold": "true label", "choice": "classifier's answer"}
            other = "choice" if meaning == "gold" else "gold"
            if not self.layout.has(other):
                remedy = map_remedy(f"If it is the {meanings[other]}", other, name)
                self.findings.note(f"{name!r} is read as the {meanings[meaning]}.", remedy)

    def _label_is_truth_of_a_probability(self) -> bool:
        """Whether a yes/no label has a number under a half, which no chosen label would."""
        field = "score" if self.layout.has("score") else "top_probability"
        numbers = [first_values.as_number(value) for value in self._sample(field)]
        low = any(number is not None and number < 0.5 for number in numbers)
        judged = self.layout.has("reason", "gold", "confidence")
        return low and not judged and first_values.two_sided(self._sample("label"))

    def score(self) -> None:
        """Take `score` as a rating, or as a probability if it is beside a yes/no gold label or a choice."""
        paths, kind = self.layout.paths, self.options.kind
        may_be_noul = (
            kind == "noul" or self.layout.has("kind") or first_values.two_sided(self._sample("gold"))
        )
        answered = self.layout.has("choice") or self.layout.has_distribution
        if self.layout.has("top_probability") and may_be_noul and not answered:
            self._move("top_probability", "probabilities")
        is_stated = self.layout.has("kind") or kind == "score" or self.options.score_range
        if is_stated or not self._guessed("score"):
            return
        name = self._name("score")
        in_range = first_values.mostly(
            self._sample("score"), lambda value: 0 <= (first_values.as_number(value) or 0) <= 1
        )
        if self.layout.has_distribution or (not in_range and (self._has_text() or self.layout.has("choice"))):
            del paths["score"]
            scale = [] if in_range else [Remedy("To give its scale", option="score_range", value="LOW:HIGH")]
            self.findings.note(
                f"{name!r} is not imported.", map_remedy("To take it as the score", "score", name), *scale
            )
        elif not self.layout.has("choice"):
            if in_range and (kind == "noul" or first_values.two_sided(self._sample("gold"))):
                self._move("score", "probabilities")
                remedy = Remedy("To take it as a rating", option="kind", value="score")
                self.findings.note(f"{name!r} is read as the probability of true.", remedy)
        elif not self._has_certainty() and not self.layout.has("reason"):
            self._move("score", "top_probability")

    def confidence(self) -> None:
        """Choose among confidence columns. `confidence` may only repeat the top probability."""
        if not self.layout.has_results:
            return
        others = {
            name: path
            for name, path in self.candidates.items()
            if name.endswith(("confidence", "conf"))
            and not name.startswith(("min", "low", "gold", "human"))
            and path not in self.layout.used
            and first_values.numeric(self.table.sample(path))
        }
        own = next((path for name, path in others.items() if name.startswith(_MODELS_OWN)), None)
        if "confidence" in self.options.mapping:
            usual = next((others[name] for name in NAMES["confidence"] if name in others), None)
            if usual and normalize_name(self._name("confidence")).startswith(_MODELS_OWN):
                self._take_top_probability(usual)
        elif not self.layout.has("confidence"):
            if others:
                self._take("confidence", own or next(iter(others.values())))
                self._say_which_confidence(others)
        elif own and (not self.layout.has_distribution or self._is_top_probability("confidence")):
            usual, self.layout.paths["confidence"] = self.layout.paths["confidence"], own
            self._take_top_probability(usual)
            self.findings.note(
                f"Floors will apply to {dotted(own)!r}, the model's own confidence. "
                f"{dotted(usual)!r} seems to be the probability of the chosen label.",
                map_remedy(f"To use {dotted(usual)!r} instead", "confidence", dotted(usual)),
            )
        else:
            self._say_which_confidence(others)

    def _take_top_probability(self, path: ColumnPath) -> None:
        if not self.layout.has_distribution:
            self._take("top_probability", path)

    def _say_which_confidence(self, others: dict[str, ColumnPath]) -> None:
        rest = [dotted(path) for path in others.values() if path not in self.layout.used]
        if rest:
            self.findings.note(
                f"{self._name('confidence')!r} is read as the confidence, not {' or '.join(map(repr, rest))}.",
                map_remedy("To change that", "confidence", rest[0]),
            )

    def lone_label_probability(self) -> None:
        """Take a lone `p_spam` beside a choice as its number. `LayoutChecker` infers its side."""
        if not self._has_certainty():
            for label in set(self._sample("choice")):
                for name in (
                    f"{start}{normalize_name(label)}" for start in ("p", "prob", "proba", "probability")
                ):
                    if name in self.candidates and len(set(self._sample("choice"))) == 2:
                        self._take("top_probability", self.candidates[name])

    def failures(self) -> None:
        """Find what marks a failed call. An `error` of 0 or 1 beside an answer only says that it was wrong."""
        if (
            self._guessed("error")
            and self.layout.has("choice")
            and all(side_of(v) or re.fullmatch(r"-?\d?\.\d+|-?\d|[+*xX]", v) for v in self._sample("error"))
        ):
            head = self._head()
            flagged = np.array(
                [side_of(cell) != "false" for cell in head.text("error").fill_null("0").to_pylist()]
            )
            if np.any(flagged & not_null(head.label("choice"))):
                name = dotted(self.layout.paths.pop("error"))
                remedy = map_remedy("If it does", "error", name)
                self.findings.note(
                    f"{name!r} does not mean a failed call, since those rows have answers.", remedy
                )
        if self.layout.has("choice") and (
            status := next((n for n in self.candidates if n.endswith("status")), None)
        ):
            head = self._head()
            is_failure = [
                str(cell).lower() in (*first_values.FAILED, "failed")
                for cell in head.text(self.candidates[status]).to_pylist()
            ]
            if np.any(np.array(is_failure) & ~not_null(head.label("choice"))):
                self._take("status", self.candidates[status])
        for name in self.candidates.keys() & {"status", "state", "outcome", "result"}:
            values = {value.strip().lower() for value in self.table.sample(self.candidates[name])}
            is_bare = not self.layout.has("choice") and not self.layout.has_distribution
            is_verdict = values & set(first_values.FAILED) or values <= {"pass", "fail", "passed", "failed"}
            if values and is_verdict and is_bare and self.layout.has("score"):
                self._take("status", self.candidates[name])

    def question(self) -> None:
        """Take `question` as the user's text, or as the question's key if its values are single words."""
        if path := self.candidates.get("question"):
            values = self.table.sample(path)
            if first_values.mostly(
                values, lambda value: len(value) <= 100 and " " not in value.strip() and value.isascii()
            ):
                self._take("question", path)
            else:
                self._take("input", path)

    def dataset(self) -> None:
        """Say that a `dataset` column was not used. It names a source, which files of labels rarely repeat."""
        if "dataset" in self.candidates and not self.layout.has("dataset") and not self.options.dataset:
            name = dotted(self.candidates["dataset"])
            remedy = map_remedy("To put each row in the dataset that it names", "dataset", name)
            self.findings.note(f"All rows go into one dataset, whatever {name!r} says.", remedy)

    def _head(self) -> Columns:
        return Columns(self.table.head, self.layout, Conventions())

    def _is_likeliest(self, field: str) -> bool:
        head = self._head()
        written, likeliest = head.label(field), read_probabilities(head).likeliest()
        if first_values.numeric(self._sample("probabilities")):
            return False
        return bool(pc.all(pc.equal(written, likeliest.cast(pa.string()))).as_py())

    def _is_top_probability(self, field: str) -> bool:
        head = self._head()
        gaps = np.abs(head.share(field) - read_probabilities(head).highest())
        return bool(np.mean(~(gaps > 0.0001)) > 0.95)

    def _has_certainty(self) -> bool:
        return self.layout.has("confidence", "top_probability") or self.layout.has_distribution

    def _has_text(self) -> bool:
        return self.layout.has(*TEXT_FIELDS)

    def _guessed(self, field: str) -> bool:
        return self.layout.has(field) and field not in self.options.mapping

    def _name(self, field: str) -> str:
        return dotted(self.layout.paths.get(field, ()))

    def _sample(self, field: str) -> list[str]:
        return self.table.sample(self.layout.paths[field]) if self.layout.has(field) else []

    def _take(self, field: str, path: ColumnPath) -> bool:
        if self.layout.has(field) or field in self.options.mapping or path in self.layout.used:
            return False
        self.layout.paths[field] = path
        return True

    def _move(self, source: str, target: str) -> None:
        if not self.layout.has(target) and target not in self.options.mapping:
            self.layout.paths[target] = self.layout.paths.pop(source)
