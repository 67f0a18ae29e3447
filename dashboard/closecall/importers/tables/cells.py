"""Parses one cell's text. Each parser raises ValueError with words that follow the quoted cell."""

import ast
import json
import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from dateutil import parser

from closecall.model.base import as_utc
from closecall.model.errors import Remedy
from closecall.model.values import read_number, side_of

NOTHING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"})

_DECORATION = re.compile(r"[\s$'’]|usd|us(?=\$)|ms$", re.IGNORECASE)
_PLAIN_SHARE = re.compile(r"[01]\.[0-9]+")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def is_nothing(text: str) -> bool:
    return text.strip().casefold() in NOTHING


def is_leftover(text: str) -> bool:
    """Whether a program wrote this for an empty or failed cell. `NA` and `none` may be real labels."""
    return re.fullmatch(r"[-–—]|nan|NaN|NaT|<NA>|\\N|#(N/A|NAME\?|[A-Z/0]+!)", text) is not None


def number(text: str, decimal_mark: str | None = None) -> float | None:
    """Parse `0,85`, `85%`, `$1,200.50` and the like. `decimal_mark` says how to read `1,234`."""
    if is_nothing(text):
        return None
    digits = _DECORATION.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-")
    percent = digits.endswith("%")
    if grouped := _GROUPED.fullmatch(digits.removesuffix("%")):
        mark = grouped[1]
        if grouped[2] or (not percent and decimal_mark not in (None, mark)):
            digits = digits.replace(mark, "")
        elif mark == "," and decimal_mark is None and not percent:
            whole, fraction = digits.replace(",", ""), digits.replace(",", ".")
            raise ValueError(f"could be {whole} or {fraction}; write it one of those ways")
    elif "," in digits and "." in digits:
        digits = digits.replace("," if digits.rfind(",") < digits.rfind(".") else ".", "")
    if (value := read_number(digits.replace(",", "."))) is None:
        raise ValueError("is not a number")
    return value


def side(text: str) -> str | None:
    if (found := side_of(text)) or is_nothing(text):
        return found
    raise ValueError("is neither true nor false")


def structure(text: str) -> Any:
    """Parse JSON, or a dict or list as Python prints it, which is how pandas writes one into a CSV."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text.strip())
    if re.fullmatch(r"\[[-+\d.e\s]+\]", text):  # NumPy prints no commas.
        text = "[" + ",".join(text[1:-1].split()) + "]"
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("is not valid JSON") from None


def label_text(value: Any) -> str:
    """Return the text of a JSON value that is used as a label."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def share(text: str) -> float | None:
    """Parse a probability, in which a lone comma or point can only be the decimal mark."""
    if _PLAIN_SHARE.fullmatch(text):
        return float(text)
    return number(text, "," if "," in text else ".")


DAY_AND_MONTH = r"^\s*(?P<first>\d{1,2})(?P<mark>[/.-]) ?(?P<second>\d{1,2})[/.-] ?\d{2,4}\b"

EPOCH, _EXCEL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1899, 12, 30, tzinfo=UTC)
# Abbreviations with one meaning. IST and CST, for example, have several.
_ZONE_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "EST": -5}
_ZONE_HOURS |= {"EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_NOT_A_TIME = "is not a date; write it like 2026-03-31 14:05:00"


class DateOrderError(ValueError):
    remedies = (Remedy("If it is the day", option="day_first"), Remedy("If the month", option="month_first"))


class _UnknownZone(Exception):
    pass


def moment(text: str, day_first: bool | None) -> datetime | None:
    """Parse a date or time as people write one. Without a zone, it is in UTC."""
    if is_nothing(text):
        return None
    text = " ".join(text.split())
    compact = re.fullmatch(r"(19|20)\d{6}(\d{6})?", text)
    if not compact and re.fullmatch(r"[\d.,]+([eE]\+?\d+)?", text) and text.count(".") < 2:
        return _from_number(text)
    with suppress(ValueError):
        return as_utc(datetime.fromisoformat(f"{text[:8]}T{text[8:]}".rstrip("T") if compact else text))
    if match := re.match(DAY_AND_MONTH, text):
        first, second = int(match["first"]), int(match["second"])
        if day_first is None and first != second and max(first, second) <= 12 and match["mark"] != ".":
            raise DateOrderError("could have the day or the month first")
        day_first = (first > 12 or match["mark"] == ".") if day_first is None else day_first
        if (second if day_first else first) > 12:
            raise ValueError(f"is not a date with the {'day' if day_first else 'month'} first")
    return _from_words(text, day_first=bool(match and day_first))


def _from_number(text: str) -> datetime:
    """Parse a count since 1970, in seconds down to nanoseconds, or Excel's count of days."""
    value = int(text) if text.isdecimal() else number(text) or 0
    if 20_000 <= value < 80_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(value * 86_400))
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= value // per_second < 10**10:
            return EPOCH + timedelta(microseconds=round(value * 10**6 // per_second))
    raise ValueError(_NOT_A_TIME)


def _from_words(text: str, day_first: bool) -> datetime:
    # dateutil reads GMT+2 as POSIX does, two hours behind, which is not what people mean.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", re.sub(r" \(.*\)$", "", text))
    try:
        # Two defaults show whether any part of the date was left for dateutil to make up.
        one, other = (
            as_utc(parser.parse(text, dayfirst=day_first, default=default, tzinfos=_offset))
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except _UnknownZone:
        raise ValueError("has a time zone that is not clear; write an offset such as +05:30") from None
    except (ValueError, ArithmeticError):
        raise ValueError(_NOT_A_TIME) from None
    if one != other:
        raise ValueError(_NOT_A_TIME)
    return one


def _offset(name: str | None, seconds: int | None) -> int | None:
    if seconds is not None or name is None:
        return seconds
    if name not in _ZONE_HOURS:
        raise _UnknownZone
    return _ZONE_HOURS[name] * 3600
