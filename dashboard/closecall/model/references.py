"""How a classifier is named: `KEY`, or `KEY@2` for one version."""

from typing import NamedTuple

from closecall.model.errors import InputError


class Reference(NamedTuple):
    key: str
    number: int | None

    @property
    def is_pinned(self) -> bool:
        return self.number is not None


def parse_reference(written: str) -> Reference:
    key, at, number = (part.strip() for part in written.partition("@"))
    if at and not (number.isascii() and number.isdigit() and len(number) < 10):
        raise InputError(f"{written} does not name a version. Write its number, as in {key}@2.")
    return Reference(key, int(number) if at else None)
