"""How numbers are written for people. What is undefined is a dash, never 0."""

import math

MISSING = "–"
# Files hold 0.8099999999999999 for 0.81, so a value this far under a floor passes it.
FLOOR_SLACK = 1e-9


def percent(share: float | None, digits: int = 1) -> str:
    return MISSING if share is None else f"{share * 100:.{digits}f}%"


def decimal(value: float | None, digits: int = 2) -> str:
    return MISSING if value is None else f"{value:.{digits}f}"


def rounded_down(sureness: float | None, digits: int = 2) -> str:
    """For a confidence, which must never look as if it had reached a floor that it is under."""
    scale = 10**digits
    return (
        MISSING if sureness is None else decimal(math.floor((sureness + FLOOR_SLACK) * scale) / scale, digits)
    )


def floor_text(floor: float | None) -> str:
    """With every digit that it has."""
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
