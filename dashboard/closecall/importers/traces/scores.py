"""Converts another tool's named scores: a machine's into results, and a person's into gold labels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from closecall.importers.tables.cells import EPOCH
from closecall.importers.traces.found import ReadItem, checked_id, checked_label, gold_label, read_or_reject
from closecall.importers.traces.messages import filled
from closecall.importers.traces.values import Fields, as_number
from closecall.model.definitions import key_from, refuse_shared_keys
from closecall.model.errors import InputError
from closecall.model.values import counted

_HIGHEST_RATING = 100


@dataclass(frozen=True)
class Score:
    line: int
    trace_id: str | None
    name: str
    value: bool | float | str | None
    columns: dict[str, Any] = field(default_factory=dict)  # Further columns of its result.
    id: str | None = None
    time: datetime | None = None
    by_person: bool = False
    reviewer: str | None = None


def annotation(line: int, trace_id: str | None, fields: Fields) -> Score:
    """Build a score from the fields that Phoenix and OpenInference share: a name, and a label or number."""
    result = fields | fields.part("result")
    by_person = fields.text("annotatorkind").upper() == "HUMAN"
    label, number = result.id("label", "resultlabel"), as_number(result.first("score", "resultscore"))
    return Score(
        line,
        trace_id,
        fields.text("annotationname", "name"),
        label or rating(number, by_person),
        filled(reason=result.text("explanation", "resultexplanation")),
        fields.id("id"),
        fields.time("updatedat", "createdat"),
        by_person,
        fields.id("userid", "identifier"),
    )


def rating(number: float | None, by_person: bool) -> float | str | None:
    """Turn a person's whole number, such as a thumb up, into a label. Any other number is unchanged."""
    return str(int(number)) if by_person and number is not None and _is_rating(number) else number


def probability(value: Any) -> float:
    number = as_number(value)
    if number is None or not 0 <= number <= 1:
        raise InputError("a confidence or probability in the score's metadata is not between 0 and 1")
    return number


def results_of(given: list[Score], dataset: str) -> Iterator[ReadItem]:
    """Convert scores to results and labels. Scores of one name on one trace are trials, oldest first."""
    refuse_shared_keys(score.name for score in given)
    distinct = {score.id or at: score for at, score in enumerate(given)}
    scores = []
    for score in sorted(distinct.values(), key=lambda score: score.time or EPOCH):
        if score.by_person and score.trace_id and isinstance(score.value, bool | str):
            yield from read_or_reject(score.line, _label, score, dataset)
        else:
            scores.append(replace(score, name=f"{score.name} annotation") if score.by_person else score)
    numbers = [(s.name, s.value) for s in scores if isinstance(s.value, float) and "kind" not in s.columns]
    # Nothing says where a scale ends, so ratings such as 1 to 5 are kept as labels and not rescaled.
    ratings = {name for name, value in numbers if not 0 <= value <= 1}
    measures = {name for name, value in numbers if name in ratings and not _is_rating(value)}
    trials: Counter[tuple[str, str]] = Counter()
    left_out: Counter[tuple[str, str]] = Counter()

    def result(score: Score, value: bool | float | str) -> list[ReadItem]:
        trace_id, key = checked_id(score.trace_id), key_from(score.name)
        row = {"line": score.line, "dataset": dataset, "trace_id": trace_id, "classifier": key}
        row |= {"trial": trials[trace_id, key], **_answer(value, score.name in ratings), **score.columns}
        trials[trace_id, key] += 1
        return [ReadItem(score.line, result=row)]

    # These are sound records in their own tool, so they do not stop the import.
    for score in scores:
        if score.trace_id is None:
            left_out[score.name, "no trace is named"] += 1
        elif score.value is None:
            left_out[score.name, "there is no number or label"] += 1
        elif score.name in measures:
            left_out[score.name, "the values go outside 0 to 1 and are not whole-number ratings"] += 1
        else:
            yield from read_or_reject(score.line, result, score, score.value)
    for (name, cause), count in left_out.items():
        yield ReadItem(0, note=f"Left out {counted(count, 'score')} called {name[:40]!r}: {cause}.")


def latest_scores(items: Iterable[ReadItem], kinds: dict[str, str]) -> Iterator[ReadItem]:
    """Keep only a trace's latest score of each name, and fit it to the stored classifiers' `kinds`."""
    latest: dict[tuple[str, str], ReadItem] = {}
    for found in items:
        if found.result is None:
            yield found
            continue
        result: dict[str, Any] = found.result | {"trial": 0}
        kind = kinds.setdefault(result["classifier"], result["kind"])
        if (kind, result["kind"]) == ("choice", "score") and result["score"] in (0, 1):  # A rating's lowest.
            result |= {"kind": kind, "choice": str(int(result["score"])), "score": None}
        elif kind != result["kind"]:  # A classifier has one kind, and there is nobody to ask.
            result["classifier"] += f"_{result['kind']}"
        latest[result["trace_id"], result["classifier"]] = replace(found, result=result)
    yield from latest.values()


def _label(score: Score, dataset: str) -> list[ReadItem]:
    label = str(score.value).lower() if isinstance(score.value, bool) else str(score.value)
    columns: dict[str, Any] = {"question": key_from(score.name), "picked": True}
    if score.reviewer:
        columns |= {"reviewer": score.reviewer, "created_at": score.time, "note": score.columns.get("reason")}
    return [gold_label(score.line, dataset, checked_id(score.trace_id), label, **columns)]


def _is_rating(value: float) -> bool:
    return value.is_integer() and abs(value) <= _HIGHEST_RATING


def _answer(value: bool | float | str, is_rating: bool) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"kind": "noul", "choice": str(value).lower(), "score": float(value)}
    if isinstance(value, str):
        return {"kind": "choice", "choice": checked_label(value)}
    return {"kind": "choice", "choice": str(int(value))} if is_rating else {"kind": "score", "score": value}
