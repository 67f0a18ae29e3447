"""Splits evidence that is too long for one request into excerpts that end on turn boundaries."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from closecall.engines.evidence import Evidence
from closecall.engines.labels import confidence_of, no_match_label, offered_labels
from closecall.model.definitions import NO_MATCH, Definition
from closecall.model.results import Answer, score_of

MAX_EXCERPTS = 8
# Real text takes 3.6 bytes a token or more, so this errs on the side of fitting.
BYTES_PER_TOKEN = 3

_SHORTEST_TEXT = 40
_CUT_MARK = " [... cut ...] "
_FRAME = 100  # Room for the state's own keys and the note that says which turns these are.


@dataclass(frozen=True)
class Excerpt:
    state: dict[str, Any]
    turns: range
    cut: frozenset[int | str]  # The turns and fields that lost their middle.


def size_of(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace"))


def excerpts_of(evidence: Evidence, room: int, start: int = 0, most: int = MAX_EXCERPTS) -> list[Excerpt]:
    """Excerpts of at most `room` bytes, from turn `start` on. Past `most`, the middle ones are left out."""
    sizes = [size_of(turn) for turn in evidence.turns]
    room -= _FRAME
    field_room = max(room // 2, room - sum(sizes))
    fields = _fit_fields(evidence.fields, field_room)
    cut_fields = {name for name in fields if fields[name] != evidence.fields[name]}
    if not evidence.turns:
        return [Excerpt(fields, range(0), frozenset(cut_fields))]

    room -= size_of(fields)
    spans = _spans(sizes, start, room)
    if len(spans) > most:
        # How a conversation opens and how it ends say the most about it.
        spans = spans[: most // 2] + spans[most // 2 - most :]
    excerpts = []
    for span in spans:
        cut = {index for index in span if sizes[index] > room}
        messages: list[Any] = []
        for index in span:
            turn = _fit(evidence.turns[index], room) if index in cut else evidence.turns[index]
            messages += [turn] if isinstance(turn, str) else turn
        state = {**fields, "messages": messages}
        if len(span) < len(sizes):
            state["excerpt"] = f"turns {span.start + 1} to {span.stop} of {len(sizes)}"
        excerpts.append(Excerpt(state, span, frozenset(cut | cut_fields)))
    return excerpts


def _spans(sizes: list[int], start: int, room: int) -> list[range]:
    spans, used = [], 0
    for index in range(start, len(sizes)):
        if used and used + sizes[index] > room:
            spans.append(range(start, index))
            start, used = index, 0
        used += sizes[index]
    return [*spans, range(start, len(sizes))]


def _fit_fields(fields: dict[str, Any], room: int) -> dict[str, Any]:
    """Short fields stay whole, and the long ones share what is left."""
    if size_of(fields) <= room:
        return fields
    fitted = {}
    for place, name in enumerate(sorted(fields, key=lambda name: size_of(fields[name]))):
        fitted[name] = _fit(fields[name], room // (len(fields) - place) - size_of({name: ""}))
        room -= size_of({name: fitted[name]})
    return {name: fitted[name] for name in fields}


def _fit(value: Any, room: int) -> Any:
    """Cut the middle out of the longest texts until the value fits."""
    if size_of(value) <= room:
        return value
    if not isinstance(value, str) and size_of(_capped(value, _SHORTEST_TEXT)) > room:
        value = json.dumps(value, ensure_ascii=False, default=str)  # Too many parts to keep its shape.
    lengths = range(_SHORTEST_TEXT, max(room, _SHORTEST_TEXT + 1))
    fitting = bisect_right(lengths, room, key=lambda length: size_of(_capped(value, length)))
    return _capped(value, lengths[max(fitting - 1, 0)])


def _capped(value: Any, length: int) -> Any:
    if isinstance(value, dict):
        return {name: _capped(inner, length) for name, inner in value.items()}
    if isinstance(value, list):
        return [_capped(inner, length) for inner in value]
    if isinstance(value, str) and len(value) > length:
        side = (length - len(_CUT_MARK)) // 2
        return value[:side] + _CUT_MARK + value[-side:]
    return value


def combine(definition: Definition, answers: Sequence[Answer], lengths: Sequence[int]) -> Answer:
    """A noul is as true as its truest excerpt. Other kinds take the mean, weighted by length."""
    if failed := [answer for answer in answers if answer.error is not None]:
        return failed[0]
    if len(answers) == 1:
        return answers[0]
    if definition.kind == "noul":
        return max(answers, key=lambda answer: score_of(definition, answer, None) or 0.0)

    weighted = list(zip(answers, lengths, strict=True))
    if definition.kind == "choice":
        # Excerpts in which nothing happened must not outvote the one in which something did.
        nothing = no_match_label(definition) or NO_MATCH
        weighted = [pair for pair in weighted if pair[0].choice != nothing] or weighted
    if len(weighted) == 1:
        return weighted[0][0]
    return _mean(definition, weighted)


def _mean(definition: Definition, weighted: list[tuple[Answer, int]]) -> Answer:
    total = sum(length for _, length in weighted)
    measured = all(answer.probabilities for answer, _ in weighted)
    shares = dict.fromkeys(offered_labels(definition), 0.0)
    for answer, length in weighted:
        for label, share in (answer.probabilities if measured else {str(answer.choice): 1.0}).items():
            shares[label] += share * length / total
    choice = max(shares, key=shares.__getitem__)
    # Votes between bare labels are no probabilities.
    probabilities = {label: min(1.0, round(share, 6)) for label, share in shares.items()} if measured else {}
    score = None
    if definition.kind == "score":
        score = (
            sum((score_of(definition, answer, None) or 0.0) * length for answer, length in weighted) / total
        )
    spokesman, _ = max(weighted, key=lambda pair: (pair[0].choice == choice, pair[1]))
    return spokesman.but(
        choice=choice,
        probabilities=probabilities,
        probability_source=spokesman.probability_source if measured else None,
        confidence=confidence_of(definition, probabilities, choice),
        score=score,
    )
