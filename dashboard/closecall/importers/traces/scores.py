"""Another tool's named scores, as results."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from closecall.importers.traces.found import Found, attempt, checked_id, checked_label
from closecall.model.keys import key_from, refuse_shared_keys
from closecall.model.numbers import counted

_HIGHEST_RATING = 100


@dataclass(frozen=True)
class Score:
    line: int
    trace_id: str | None
    name: str
    value: bool | float | str | None
    columns: dict[str, Any] = field(default_factory=dict)  # Further columns of its result.


def results_of(scores: list[Score], dataset: str) -> Iterator[Found]:
    """Several scores of one name on one trace are its trials, in the order given."""
    refuse_shared_keys(score.name for score in scores)
    numbers = [(score.name, score.value) for score in scores if isinstance(score.value, float)]
    # Nothing says where a scale ends, so ratings such as 1 to 5 are kept as labels and not rescaled.
    ratings = {name for name, value in numbers if not 0 <= value <= 1}
    measures = {name for name, value in numbers if name in ratings and not _is_rating(value)}
    trials: Counter[tuple[str, str]] = Counter()
    left_out: Counter[tuple[str, str]] = Counter()

    def result(score: Score, value: bool | float | str) -> list[Found]:
        trace_id, key = checked_id(score.trace_id), key_from(score.name)
        row = {"line": score.line, "dataset": dataset, "trace_id": trace_id, "classifier": key}
        row |= {"trial": trials[trace_id, key], **_answer(value, score.name in ratings), **score.columns}
        trials[trace_id, key] += 1
        return [Found(score.line, result=row)]

    # These are sound records in their own tool, so they do not stop the import.
    for score in scores:
        if score.trace_id is None:
            left_out[score.name, "no trace is named"] += 1
        elif score.value is None:
            left_out[score.name, "there is no number or label"] += 1
        elif score.name in measures:
            left_out[score.name, "the values go outside 0 to 1 and are not whole-number ratings"] += 1
        else:
            yield from attempt(score.line, result, score, score.value)
    for (name, cause), count in left_out.items():
        yield Found(0, note=f"Left out {counted(count, 'score')} called {name[:40]!r}: {cause}.")


def _is_rating(value: float) -> bool:
    return value.is_integer() and abs(value) <= _HIGHEST_RATING


def _answer(value: bool | float | str, is_rating: bool) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"kind": "noul", "choice": str(value).lower(), "score": float(value)}
    if isinstance(value, str):
        return {"kind": "choice", "choice": checked_label(value)}
    return {"kind": "choice", "choice": str(int(value))} if is_rating else {"kind": "score", "score": value}
