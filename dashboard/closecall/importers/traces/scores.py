"""Another tool's named scores, as results."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from closecall.importers.traces.found import Found, attempt, checked_id, checked_label
from closecall.model.errors import InputError


@dataclass(frozen=True)
class Score:
    line: int
    trace_id: str | None
    name: str
    value: bool | float | str | None
    columns: dict[str, Any] = field(default_factory=dict)  # Further columns of its result.


def classifier_key(name: str) -> str:
    key = re.sub(r"[^a-z0-9_-]+", "_", name.lower()).strip("_-")[:100]
    if not key:
        raise InputError(f"the score name {name[:40]!r} has no letter from a to z or digit; rename it")
    return key


def results_of(scores: list[Score], dataset: str) -> Iterator[Found]:
    """Several scores of one name on one trace are its trials, in the order given."""
    # Nothing says where a scale ends, so ratings such as 1 to 5 are kept as labels and not rescaled.
    ratings = {score.name for score in scores if isinstance(score.value, float) and not 0 <= score.value <= 1}
    trials: Counter[tuple[str, str]] = Counter()

    def result(score: Score) -> list[Found]:
        trace_id, key = checked_id(score.trace_id), classifier_key(score.name)
        row = {"line": score.line, "dataset": dataset, "trace_id": trace_id, "classifier": key}
        row |= {"trial": trials[trace_id, key], **_answer(score, score.name in ratings), **score.columns}
        trials[trace_id, key] += 1
        return [Found(score.line, result=row)]

    for score in scores:
        yield from attempt(score.line, result, score)


def _answer(score: Score, is_rating: bool) -> dict[str, Any]:
    value = score.value
    if isinstance(value, bool):
        return {"kind": "noul", "choice": str(value).lower(), "score": float(value)}
    if isinstance(value, str):
        return {"kind": "choice", "choice": checked_label(value)}
    if value is None:
        raise InputError(f"the score {score.name[:40]!r} has no value")
    if not is_rating:
        return {"kind": "score", "score": value}
    if not value.is_integer() or abs(value) > 100:
        raise InputError(f"the score {score.name[:40]!r} goes outside 0 to 1; rescale it and import it again")
    return {"kind": "choice", "choice": str(int(value))}
