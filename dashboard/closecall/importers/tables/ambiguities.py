"""Columns whose name alone does not say what they hold. Each decision is told to the user."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from closecall.importers.findings import Findings
from closecall.importers.names import NAMES, plain
from closecall.importers.tables import first_values
from closecall.importers.tables.columns import Columns, Habits
from closecall.importers.tables.layouts import TEXT_FIELDS, Layout
from closecall.importers.tables.probabilities import TRUE_SIDE_NAMES, read_probabilities
from closecall.importers.tables.table import Place, Table, spelled
from closecall.model.imports import ImportOptions

_MODELS_OWN = ("jev", "model", "reported", "native", "api", "typesafe", "stated", "self")


def settle(
    table: Table, layout: Layout, options: ImportOptions, findings: Findings, candidates: dict[str, Place]
) -> None:
    judge = _Judge(table, layout, options, findings, candidates)
    judge.one_or_many_probabilities()
    judge.other_tools_names()
    judge.label()
    judge.score()
    judge.confidence()
    judge.question()
    judge.dataset()


@dataclass
class _Judge:
    table: Table
    layout: Layout
    options: ImportOptions
    findings: Findings
    candidates: dict[str, Place]

    def one_or_many_probabilities(self) -> None:
        if self._guessed("top_probability") and first_values.structured(self._sample("top_probability")):
            self._move("top_probability", "probabilities")
        elif (
            self._guessed("probabilities")
            and self.layout.has("choice")
            and first_values.numeric(self._sample("probabilities"))
            and plain(self._name("probabilities")) not in TRUE_SIDE_NAMES
        ):
            self._move("probabilities", "top_probability")

    def other_tools_names(self) -> None:
        names = self.candidates.keys()
        if {"name", "choice", "probabilities"} <= names and names & {"expected", "minconfidence"}:  # Anpord.
            self._take("classifier", self.candidates["name"])
        if "system" in names and self.layout.has("messages"):  # Anthropic keeps it beside the messages.
            self._take("system", self.candidates["system"])
        if {"targetid", "verdict"} <= names and self._guessed("choice"):  # A person's verdicts, from Neens.
            self._move("choice", "gold")
        if self._rated() and not self.layout.has("choice", "label"):
            for name in names & {"answer", "result"}:
                values = self.table.sample(self.candidates[name])
                if first_values.mostly(values, lambda value: len(value) < 40 and value[0] not in "{["):
                    if self._guessed("output") and self.layout.places["output"] == self.candidates[name]:
                        del self.layout.places["output"]
                    self._take("choice", self.candidates[name])

    def label(self) -> None:
        """`label` is the truth, unless the numbers beside it can only be about it."""
        if not self.layout.has("label"):
            return
        name, values = self._name("label"), self._sample("label")
        if self.layout.has("choice"):
            overlaps = {v.strip() for v in values} & {v.strip() for v in self._sample("choice")}
            meaning = "gold" if plain(name) == "label" or overlaps else None
        elif self.layout.has_distribution:
            meaning = "choice" if self._is_likeliest("label") else "gold"
        elif self.layout.has("score", "top_probability") and self._label_is_truth_of_a_probability():
            meaning = "gold"
        elif self._rated() or self.layout.has("score"):
            meaning = "choice" if plain(name) == "label" or self._rated() else None
        elif self.layout.has("gold"):
            meaning = "choice" if plain(name) == "label" else None
        else:
            meaning = "gold" if plain(name) in ("label", "class", "intent") or not self._has_text() else None
        place = self.layout.places.pop("label")
        if meaning and self._take(meaning, place):
            what, other = ("true label", "choice") if meaning == "gold" else ("classifier's answer", "gold")
            if not self.layout.has(other):
                self.findings.note(f"Took {name!r} as the {what}. If it is not, add --map {other}={name}.")

    def _label_is_truth_of_a_probability(self) -> bool:
        """A two-sided label beside a number that is often under a half, so cannot be the winner's."""
        field = "score" if self.layout.has("score") else "top_probability"
        numbers = [first_values.as_number(value) for value in self._sample(field)]
        low = any(number is not None and number < 0.5 for number in numbers)
        judged = self.layout.has("reason", "gold", "confidence")
        return low and not judged and first_values.two_sided(self._sample("label"))

    def score(self) -> None:
        """`score` is a rating, unless it stands beside a two-sided truth or a chosen label."""
        places, kind = self.layout.places, self.options.kind
        may_be_noul = (
            kind == "noul" or self.layout.has("kind") or first_values.two_sided(self._sample("gold"))
        )
        answered = self.layout.has("choice") or self.layout.has_distribution
        if self.layout.has("top_probability") and may_be_noul and not answered:
            self._move("top_probability", "probabilities")
        if (
            not self._guessed("score")
            or self.layout.has("kind")
            or kind == "score"
            or self.options.score_range
        ):
            return
        name = self._name("score")
        in_range = first_values.mostly(
            self._sample("score"), lambda value: 0 <= (first_values.as_number(value) or 0) <= 1
        )
        if self.layout.has_distribution or (not in_range and (self._has_text() or self.layout.has("choice"))):
            del places["score"]
            hint = "" if in_range else " and --score-range LOW:HIGH"
            self.findings.note(f"Left {name!r} out. To take it as the score, add --map score={name}{hint}.")
        elif not self.layout.has("choice"):
            if in_range and (kind == "noul" or first_values.two_sided(self._sample("gold"))):
                self._move("score", "probabilities")
                self.findings.note(f"Took {name!r} as P(true). To take it as a rating, add --kind score.")
        elif not self._rated() and not self.layout.has("reason") and self._move("score", "top_probability"):
            self.findings.note(
                f"Took {name!r} as the probability of the chosen label. If it is not, add --map score={name}."
            )

    def confidence(self) -> None:
        """`confidence` may only repeat the top probability, with the model's own beside it."""
        if not self.layout.has_results:
            return
        others = {
            name: place
            for name, place in self.candidates.items()
            if name.endswith(("confidence", "conf"))
            and not name.startswith(("min", "low", "gold", "human"))
            and place not in self.layout.used
            and first_values.numeric(self.table.sample(place))
        }
        own = next((place for name, place in others.items() if name.startswith(_MODELS_OWN)), None)
        if "confidence" in self.options.mapping:
            usual = next((others[name] for name in NAMES["confidence"] if name in others), None)
            if usual and plain(self._name("confidence")).startswith(_MODELS_OWN):
                self._take_top_probability(usual)
        elif not self.layout.has("confidence"):
            if others:
                self._take("confidence", own or next(iter(others.values())))
                self._say_which_confidence(others)
        elif own and (not self.layout.has_distribution or self._is_top_probability("confidence")):
            usual, self.layout.places["confidence"] = self.layout.places["confidence"], own
            self._take_top_probability(usual)
            self.findings.note(
                f"Took {spelled(own)!r} as the confidence, and {spelled(usual)!r} for the top probability. "
                f"To use that instead, add --map confidence={spelled(usual)}."
            )
        else:
            self._say_which_confidence(others)

    def _take_top_probability(self, place: Place) -> None:
        if not self.layout.has_distribution:
            self._take("top_probability", place)

    def _say_which_confidence(self, others: dict[str, Place]) -> None:
        rest = [spelled(place) for place in others.values() if place not in self.layout.used]
        if rest:
            self.findings.note(
                f"Took {self._name('confidence')!r} as the confidence, not {' or '.join(map(repr, rest))}. "
                f"To change that, add --map confidence={rest[0]}."
            )

    def question(self) -> None:
        """`question` is what the user asked, or the name of what the classifier was asked."""
        if place := self.candidates.get("question"):
            values = self.table.sample(place)
            if first_values.mostly(
                values, lambda value: len(value) <= 100 and " " not in value.strip() and value.isascii()
            ):
                self._take("question", place)
            else:
                self._take("input", place)

    def dataset(self) -> None:
        """Other people's `dataset` columns name a source, and the labels for it rarely repeat it."""
        if "dataset" in self.candidates and not self.layout.has("dataset") and not self.options.dataset:
            name = spelled(self.candidates["dataset"])
            self.findings.note(
                f"To put each row in the dataset that {name!r} names, add --map dataset={name}."
            )

    def _head(self) -> Columns:
        return Columns(self.table.head, self.layout, Habits())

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

    def _rated(self) -> bool:
        return self.layout.has("confidence", "top_probability") or self.layout.has_distribution

    def _has_text(self) -> bool:
        return self.layout.has(*TEXT_FIELDS)

    def _guessed(self, field: str) -> bool:
        return self.layout.has(field) and field not in self.options.mapping

    def _name(self, field: str) -> str:
        return spelled(self.layout.places.get(field, ()))

    def _sample(self, field: str) -> list[str]:
        return self.table.sample(self.layout.places[field]) if self.layout.has(field) else []

    def _take(self, field: str, place: Place) -> bool:
        if self.layout.has(field) or field in self.options.mapping or place in self.layout.used:
            return False
        self.layout.places[field] = place
        return True

    def _move(self, source: str, target: str) -> bool:
        if self.layout.has(target) or target in self.options.mapping:
            return False
        self.layout.places[target] = self.layout.places.pop(source)
        return True
