"""Dates and times as people write them. One without a zone is in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

from closecall.importers.tables.cells import is_nothing, number
from closecall.model.base import as_utc
from closecall.model.errors import Remedy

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
    """Seconds down to nanoseconds since 1970, or Excel's count of days."""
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
