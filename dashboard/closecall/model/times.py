"""Durations and times that people type as arguments."""

import re
from datetime import datetime, timedelta
from typing import Annotated

from dateutil.relativedelta import relativedelta

from closecall.model.base import UtcTime, as_utc, now, read_with
from closecall.model.errors import InputError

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
