"""One cell's text as a value. Each parser raises ValueError with words that follow the quoted cell."""

import ast
import json
import re
import unicodedata
from typing import Any

from closecall.model.values import read_number, side_of

NOTHING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n"})

_DECORATION = re.compile(r"[\s$'’]|usd|us(?=\$)|ms$", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def is_nothing(text: str) -> bool:
    return text.strip().casefold() in NOTHING


def is_leftover(text: str) -> bool:
    """What programs write for an empty or failed cell. Unlike `NA` and `none`, nobody names a label so."""
    return re.fullmatch(r"[-–—]|nan|NaN|NaT|<NA>|\\N|#(N/A|NAME\?|[A-Z/0]+!)", text) is not None


def number(text: str, decimal_mark: str | None = None) -> float | None:
    """Reads `0,85`, `85%`, `$1,200.50` and the like. `decimal_mark` settles `1,234`."""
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
    """JSON, or a dict or list as Python prints it, which is how pandas writes one into a CSV."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text.strip())
    if re.fullmatch(r"\[[-+\d.e\s]+\]", text):  # NumPy prints no commas.
        text = "[" + ",".join(text[1:-1].split()) + "]"
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError("is not valid JSON") from None


def label_text(value: Any) -> str:
    """A JSON value that is used as a label."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def share(text: str) -> float | None:
    """A probability, in which a lone comma or point can only be the decimal mark."""
    return number(text, "," if "," in text else ".")
