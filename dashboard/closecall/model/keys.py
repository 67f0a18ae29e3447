"""Keys from names. Databases hold the keys made here, so a name's key must never change."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

from closecall.model.definitions import KEY_PATTERN
from closecall.model.errors import InputError


def key_from(name: str) -> str:
    """A valid key that reads like the name. One that loses letters gets a digest of them."""
    if KEY_PATTERN.fullmatch(name):
        return name
    letters = _unaccented(name)
    key = re.sub(r"[^a-z0-9_-]+", "_", letters).strip("_-")
    if key and len(key) <= 100 and not any(c.isalnum() and not c.isascii() for c in letters):
        return key
    return f"{key[:90] or 'classifier'}_{hashlib.sha256(letters.encode()).hexdigest()[:6]}"


def are_alike(one: str, other: str) -> bool:
    """Whether two names differ only in case, accents and what separates their words."""
    return len({re.sub(r"[\s_-]+", "", _unaccented(name)) for name in (one, other)}) == 1


def refuse_shared_keys(names: Iterable[str]) -> None:
    """A key drops punctuation, which is all that tells `C++` from `C#`."""
    first: dict[str, str] = {}
    for name in dict.fromkeys(filter(None, names)):
        key = key_from(name)
        if not are_alike(first.setdefault(key, name), name):
            raise InputError(f"{first[key]!r} and {name!r} would both get the key {key}. Rename one of them.")


def _unaccented(name: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(c))
