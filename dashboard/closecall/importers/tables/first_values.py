"""Tests of what a column holds, judged by its first values."""

import re
from collections import Counter
from collections.abc import Callable

from closecall.importers.names import names_for
from closecall.importers.tables import cells
from closecall.importers.traces.values import names_of
from closecall.model.values import side_of

KINDS = {"choice": "choice", "noul": "noul", "score": "score"}
KINDS |= {"boolean": "noul", "bool": "noul", "binary": "noul", "categorical": "choice", "ordinal": "score"}

FAILED = ("error", "errored", "exception", "timeout", "timed out", "timed_out", "crashed")

_JUDGED = 200
_OF_AN_ANSWER = names_for("choice", "confidence", "probabilities", "top_probability") | {"label", "state"}

# Names that hold text only some of the time: `user` may as well be a user's id.
_SOMETIMES_TEXT = {"user", "agent", "assistant", "state", "request", "ticket"}
_TAKES_STRUCTURE = {"messages", "metadata", "probabilities", "options", "top_probability", "gold", "error"}
_TAKES_STRUCTURE |= {"input", "output"}


def mostly(values: list[str], test: Callable[[str], object]) -> bool:
    """Whether at least half of the filled values pass, so that one bad cell cannot change a column's meaning."""
    filled = {value: n for value, n in Counter(values[:_JUDGED]).items() if not cells.is_nothing(value)}
    return 2 * sum(n for value, n in filled.items() if test(value)) >= max(sum(filled.values()), 1)


def as_number(text: str | None) -> float | None:
    try:
        return None if text is None else cells.share(text)
    except ValueError:
        return None


def numeric(values: list[str]) -> bool:
    return mostly(values, lambda value: as_number(value) is not None)


def counts(values: list[str]) -> bool:
    return all(re.fullmatch(r"\d{1,7}(\.0)?", value.strip()) for value in values[:_JUDGED])


def shares(values: list[str]) -> bool:
    """Whether a column holds numbers from 0 to 1, and not only 0 and 1."""
    numbers = [number for number in map(as_number, values[:_JUDGED]) if number is not None]
    return numeric(values) and all(0 <= n <= 1.001 for n in numbers) and any(n % 1 for n in numbers)


def structured(values: list[str]) -> bool:
    return mostly(values, lambda value: value.lstrip().startswith(("{", "[")))


def two_sided(values: list[str]) -> bool:
    return mostly(values, side_of)


def fits(field: str, name: str, values: list[str]) -> bool:
    """Whether a column with a field's usual name also holds what that field would."""
    objects = mostly(values, lambda value: re.match(r"""\s*\{\s*["'}]""", value))
    match field:
        case "input" | "output":
            if objects and (field == "output" or name == "request"):
                return not mostly(values, lambda value: names_of(value) & _OF_AN_ANSWER)
            if name in ("input", "prompt") and counts(values):
                return False
            return name not in _SOMETIMES_TEXT or mostly(values, lambda value: " " in value.strip())
        case "messages" | "options":
            return structured(values) or (field == "options" and mostly(values, re.compile("[|;,]").search))
        case "probabilities":
            if mostly(values, re.compile(r"""\s*\{\s*(["']).*?\1\s*:\s*\{""").match):
                return False
            return structured(values) or (
                not re.fullmatch(r"top\d+", name) and mostly(values, re.compile(r"\d").search)
            )
        case "metadata":
            return objects
        case "kind":
            return mostly(values, lambda value: value.strip().casefold() in KINDS)
        case "time":
            return not mostly(values, _is_a_duration)
        case "score":
            return numeric(values) or two_sided(values)
        case "trial" | "min_confidence" | "cost" | "input_tokens" | "output_tokens" | "duration_ms":
            return numeric(values)
        case "gold":
            return not objects
    return field in _TAKES_STRUCTURE or not objects


def _is_a_duration(value: str) -> bool:
    number = as_number(value)
    short = number is not None and number < 10**7 and not 36_000 < number < 60_000  # Excel's days.
    return short or bool(re.fullmatch(r"\d+:\d\d(:[\d.]+)?( ?[AP]M)?|[\d.]+ ?s", value.strip()))
