"""Labels that are written as numbers. A results file and a file of gold labels both resolve them here."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from closecall.model.definitions import listed
from closecall.model.sides import side_of

# Rows, counted by what one column says and what another does.
Pairs = Counter[tuple[str, str]]
Reading = dict[str, str]

# A classifier is allowed to be wrong, so gold labels overrule the usual reading only by this many rows.
_LEAD_OF_GOLD = 5


def whole(label: str) -> str | None:
    """`1` for `1`, `1.0` and NumPy's `1.000e+00`. `007` is text, and `1.000` may be a thousand."""
    if re.fullmatch(r"-?\d[.,]\d+[eE]\+0[0-8]", label):
        label = str(float(label.replace(",", ".")))
    found = re.fullmatch(r"(0|-?[1-9]\d{0,8})([.,](?!000$)0+)?", label)
    return found[1] if found else None


def numbered(names: Sequence[str], first: int = 0) -> Reading:
    return {str(number): name for number, name in enumerate(names, first)}


def usual_numbering(names: Sequence[str]) -> Reading:
    """In the order listed, except that of two sides the true or positive one is 1."""
    is_true = len(names) == 2 and (side_of(names[0]) == "true" or names[0].lower() in ("positive", "pos"))
    return numbered(names[::-1] if is_true else names)


def numberings(usual: Reading, numbers: Collection[str], any_order: bool = True) -> list[Reading]:
    """The ways that people number these labels, the usual first, of those that have all of `numbers`."""
    names = list(usual.values())
    orders = [names, sorted(names), *([names[::-1]] if len(names) == 2 else [])] if any_order else [names]
    ways = [usual, *(numbered(order, first) for order in orders for first in (0, 1))]
    if len(numbers) == len(names):  # Such as -1 and 1.
        ways += [dict(zip(sorted(numbers, key=int), order, strict=True)) for order in orders]
    return [way for way in ways if way.keys() >= set(numbers)]


def agreeing(reading: Mapping[str, str], pairs: Pairs) -> int:
    return sum(count for (written, meant), count in pairs.items() if reading.get(written) == meant)


def best_supported(readings: Sequence[Reading], pairs: Pairs, by_gold: bool) -> Reading:
    """The first reading, unless the rows clearly agree better with another."""
    first, best = readings[0], max(readings, key=lambda reading: agreeing(reading, pairs))
    before, after = agreeing(first, pairs), agreeing(best, pairs)
    is_clear = after - before >= _LEAD_OF_GOLD and after >= 3 * before and after > pairs.total() / 2
    return best if is_clear or not by_gold else first


def told(numbering: Reading) -> str:
    return listed((f"{number} is {name!r}" for number, name in numbering.items()), 4)
