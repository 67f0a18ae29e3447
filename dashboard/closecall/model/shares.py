"""Shares and plain numbers as people type them: `0.05`, `0,05` or `5%`."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from closecall.model.base import Probability, read_with
from closecall.model.errors import InputError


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
