"""Numbers, shares, times and text, as people type them and as they are written for people."""

import math
import re
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated

from dateutil.relativedelta import relativedelta
from pydantic import Field

from closecall.model.base import Probability, UtcTime, as_utc, now, read_with
from closecall.model.errors import InputError

MISSING = "–"
# Files hold 0.8099999999999999 for 0.81, so a value this far under a floor passes it.
FLOOR_SLACK = 1e-9
SMALLEST_TARGET = 1e-6


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{share * 100:.{digits}f}%"


def whole_percent(share: float) -> str:
    """Round a share to a whole percentage, but never so that it looks certain or impossible."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{int(100 * share + 0.5)}%"


def decimal(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:.{digits}f}"


def rounded_down(sureness: float | None, digits: int = 2) -> str:
    """Format a confidence rounded down, so that it never seems to reach a floor that it is under."""
    scale = 10**digits
    return (
        MISSING if sureness is None else decimal(math.floor((sureness + FLOOR_SLACK) * scale) / scale, digits)
    )


def floor_text(floor: float | None) -> str:
    """Format a floor with every digit that it has."""
    return decimal(floor) if floor is None or round(floor, 2) == floor else f"{floor:.9g}"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return MISSING
    if 0 < amount < 0.0001:
        return "under $0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return MISSING
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    return f"{milliseconds / 1000:.1f} s" if milliseconds < 120_000 else f"{milliseconds / 60_000:,.0f} min"


def read_number(written: float | str) -> float | None:
    """None if it is not a finite number, or is like `1,500`, which could be either of two."""
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", str(written).strip()):
        return None
    text = str(written).strip().replace(",", ".")
    try:
        # Decimal, so that 2.9% is exactly the double that 0.029 is.
        number = Decimal(text.removesuffix("%").strip()).scaleb(-2 if text.endswith("%") else 0)
    except ArithmeticError:
        return None
    return float(number) if number.is_finite() and number.adjusted() < 308 and "_" not in text else None


def parse_share(written: float | str, what: str, example: str = "0.8 or 80%") -> float:
    share = read_number(written)
    if share is None or not 0 <= share <= 1:
        raise InputError(f"{written} is not {what}. Give a number from 0 to 1, such as {example}.")
    return share


# A field that a person may fill in.
TypedShare = Annotated[
    Probability, read_with(lambda text: parse_share(text, "a share")), Field(description="0.8 or 80%.")
]


_UNITS = {
    name: unit
    for names, unit in {
        "s sec second": relativedelta(seconds=1),
        "m min minute": relativedelta(minutes=1),
        "h hr hour": relativedelta(hours=1),
        "d day": relativedelta(days=1),
        "w wk week": relativedelta(weeks=1),
        "mo month": relativedelta(months=1),
        "y yr year": relativedelta(years=1),
    }.items()
    for name in names.split()
}
# Not `6M`, which is months in some tools and minutes in others, nor `6ms`.
_DURATION = re.compile(r"([0-9]{1,9}) ?(?!(?-i:M)\b|ms)([a-z]+?)s?(?: ago)?", re.IGNORECASE)


def parse_duration(text: str) -> timedelta:
    """Months and years are the calendar's, counted back from now."""
    found, present = _DURATION.fullmatch(text.strip()), now()
    try:
        if found:
            return present - (present - _UNITS[found[2].lower()] * int(found[1]))
    except (KeyError, ValueError, OverflowError):
        pass
    raise InputError(f"{text} is not a length of time. Write it like 30min, 12h, 7d, 2w, 6mo or 1y.")


def written_duration(seconds: float) -> str:
    units = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
    return next(
        f"{round(seconds) // size}{unit}" for unit, size in units.items() if round(seconds) % size == 0
    )


def parse_moment(written: str | datetime) -> datetime:
    """An ISO date or time (UTC unless it names an offset), or an age such as `7d`."""
    if isinstance(written, datetime):
        return as_utc(written)
    text = written.strip()
    try:
        return (
            now() - parse_duration(text)
            if _DURATION.fullmatch(text)
            else as_utc(datetime.fromisoformat(text))
        )
    except (ValueError, InputError):
        raise InputError(
            f"{text} is not a time. Write 2026-12-01, 2026-12-01T09:30Z, or an age such as 12h, 7d or 6mo."
        ) from None


# A field that a person may fill in.
TypedTime = Annotated[UtcTime, read_with(parse_moment)]


def parse_cut_off(text: str) -> datetime:
    """The time before which things are deleted, where a slip cannot be taken back."""
    if (found := _DURATION.fullmatch(text.strip())) and found[2] == "m":
        raise InputError(f"{text} could be minutes or months. Write {found[1]}min or {found[1]}mo.")
    return parse_moment(text)


TRUE_WORDS = ("true", "yes", "y", "t", "1", "1.0", "pass", "passed", "wahr", "vrai")
FALSE_WORDS = ("false", "no", "n", "f", "0", "0.0", "fail", "failed", "falsch", "faux")
SIDES = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")


def side_of(written: object) -> str | None:
    """The noul's label that a word stands for, if any."""
    return SIDES.get(str(written).strip().lower())


_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)", re.IGNORECASE)

# A spreadsheet that splits on semicolons or tabs ignores our quotes, so a cell may start inside our text.
_CELL_START = r"(^|[;\t\r\n])"
# The apostrophe is here so that importing can take exactly one off again.
_FORMULA = "([ \"\v\f\xa0\u3000\ufeff]*[-=+@－＝＋＠'])"
# Patterns and replacements, in order, that keep a cell text, and those that undo them. Python and DuckDB read both.
SPREADSHEET_GUARDS = [(_CELL_START + _FORMULA, r"\1'\2"), (r"^([\t\r\n])", r"'\1")]
SPREADSHEET_ESCAPES = [(r"^'([\t\r\n])", r"\1"), (f"{_CELL_START}'{_FORMULA}", r"\1\2")]


def without_half_characters(json_text: str) -> str:
    """A logger that cuts text short can leave half of an emoji's escape, which no database can hold."""
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _ESCAPE.sub(lambda match: r"\ufffd" if match["half"] else match[0], json_text)


def as_spreadsheet_text(text: str) -> str:
    for pattern, replacement in SPREADSHEET_GUARDS:
        text = re.sub(pattern, replacement, text)
    return text


def exact_percent(share: float) -> str:
    """For a target or a confidence level, which must not be rounded."""
    return f"{share * 100:.6g}%"


def about(estimate: float) -> int:
    """Two significant digits."""
    return math.ceil(float(f"{estimate:.2g}"))


def read_max_error(written: float | str) -> float:
    number = read_number(written)
    if number is None or not SMALLEST_TARGET <= number < 1:
        raise InputError(
            f"{written} is not a target error. Give a share above 0 and below 1, such as 0.05 or 5%."
        )
    return number


def read_floor(written: float | str | None) -> float | None:
    return None if written is None else parse_share(written, "a floor")


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


def period(first: datetime, last: datetime) -> str:
    """Word a span of days, naming a month or a year that both ends share only once."""
    if first.date() == last.date():
        return f"on {day(last)}"
    shown = 3 if first.year != last.year else 2 if first.month != last.month else 1
    return f"from {' '.join(day(first).split()[:shown])} to {day(last)}"
