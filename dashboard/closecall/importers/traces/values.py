"""Reading single values that may be parsed JSON or the text of a spreadsheet cell."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from closecall.importers.names import normalize_name
from closecall.importers.tables import cells
from closecall.importers.tables.cells import moment
from closecall.model.errors import InputError
from closecall.model.limits import MAX_NESTING
from closecall.model.values import read_number, side_of

_INLINE_MEDIA = re.compile(
    r"data:(\w{1,20})/[\w.+-]{1,100};base64,[\w+/=-]+|@@@langfuseMedia:type=(\w{1,20})/[^@]{0,300}@@@"
)


class Fields(dict[str, Any]):
    """An object's fields. Each method reads the first of the named ones that is filled."""

    def __or__(self, other: Mapping[str, Any], /) -> "Fields":  # type: ignore[override]
        return Fields({**self, **other})

    def first(self, *names: str) -> Any:
        for name in names:
            if not is_blank(value := self.get(name)):
                return value
        return None

    def text(self, *names: str) -> str:
        return as_text(self.first(*names))

    def id(self, *names: str) -> str | None:
        return as_id(self.first(*names))

    def time(self, *names: str) -> datetime | None:
        return as_time(self.first(*names))

    def items_in(self, *names: str) -> list[Any]:
        return as_list(self.first(*names))

    def part(self, *names: str) -> "Fields":
        return fields_of(self.first(*names))


def fields_of(value: Any) -> Fields:
    """Return an object's filled fields, with traceId, trace_id and "Trace ID" all named `traceid`."""
    return Fields(
        {normalize_name(key): item for key, item in as_mapping(value).items() if not is_blank(item)}
    )


def names_of(value: Any) -> set[str]:
    """Return an object's normalized field names, including those of blank fields."""
    return {normalize_name(key) for key in as_mapping(value)}


def is_blank(value: Any) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def decoded(value: Any) -> Any:
    """Parse a value if it is JSON text, and otherwise return it unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", '"'):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def structure(value: Any) -> Any:
    """Parse a list or object from JSON text, or from the Python that pandas writes into a CSV."""
    value = decoded(value)
    if isinstance(value, str) and value.startswith(("[{'", "{'", "['")):
        with suppress(ValueError):
            return cells.structure(value)
    return value


def as_mapping(value: Any) -> Mapping[str, Any]:
    if isinstance(value, dict):
        return value
    value = structure(value)
    return value if isinstance(value, Mapping) else {}


def as_list(value: Any) -> list[Any]:
    value = structure(value)
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    """Return text that is safe to store: objects as JSON, and inline media as a placeholder."""
    if not isinstance(value, str):
        if is_blank(value):
            return ""
        return json.dumps(storable(value), ensure_ascii=False)
    text = value
    if ";base64," in text or "@@@" in text:
        text = _INLINE_MEDIA.sub(lambda found: placeholder(found[1] or found[2]), text)
    # A tool that cuts text short can leave half an emoji, which UTF-8 cannot hold.
    return text if text.isascii() else text.encode(errors="replace").decode()


def placeholder(media_type: str) -> str:
    return f"[{media_type}]" if media_type in ("image", "audio", "video") else "[file]"


def storable(value: Any, depth: int = 0) -> Any:
    """Convert a value to plain JSON data that is safe to store."""
    if isinstance(value, str):
        return as_text(value)
    if depth > MAX_NESTING:
        raise InputError(f"a value is nested more than {MAX_NESTING} levels deep")
    if isinstance(value, Mapping):
        if value.get("type") in ("base64", "image", "audio") and isinstance(value.get("data"), str):
            return placeholder(str(value.get("media_type") or value["type"]).partition("/")[0])
        return {as_text(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int) else as_text(str(value))


def as_id(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return as_text(value).strip() or None
    if isinstance(value, float) and value.is_integer():  # Spreadsheets store 7 as 7.0.
        value = int(value)
    if isinstance(value, Mapping | list):
        return None
    return as_text(storable(value)).strip() or None


def as_number(value: Any) -> float | None:
    if isinstance(value, bool):
        return float(value)
    return read_number(value) if isinstance(value, str | int | float) else None


def as_flag(value: Any) -> bool:
    return side_of(value) == "true"


def as_time(value: Any) -> datetime | None:
    if is_blank(value) or value in (0, "0"):
        return None
    try:
        return moment(str(value), day_first=None)
    except (ValueError, ArithmeticError) as error:
        fault = str(error).partition(";")[0] if isinstance(error, ValueError) else "is not a date"
        raise InputError(f"{as_text(value)[:40]!r} {fault}; write it like 2026-03-31T14:05:00Z") from None
