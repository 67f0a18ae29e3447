"""Times that people type as arguments."""

import re
from datetime import datetime, timedelta

from closecall.model.base import as_utc, now
from closecall.model.errors import InputError

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_moment(text: str) -> datetime:
    """An ISO date or time (UTC unless it names an offset), or an age such as `7d`."""
    try:
        if age := re.fullmatch(r"(\d+) ?([mhdw])(?: ago)?", text.strip()):
            return now() - timedelta(**{_UNITS[age[2]]: int(age[1])})
        return as_utc(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        raise InputError(
            f"{text} is not a time. Write 2026-12-01, 2026-12-01T09:30Z, or an age such as 12h or 7d."
        ) from None
