"""Keeps credentials out of definitions, which are stored, exported and shown to everyone."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

ADVICE = "remove it, since definitions are stored and shared. Keys belong to a connection"

_FIELD = re.compile(r"(api|access|secret|private)key|secret|password|credential|authorization|token$|^auth$")

# A key's body has a digit and a long unbroken run, which hyphenated prose such as "sk-learn-2-errors" lacks.
_BODY = r"(?=[\w.+/=-]{0,200}\d)(?=[\w.+/=-]{0,200}?[A-Za-z0-9]{12})"
_VALUE = re.compile(
    rf"""
    (?<![\w-]) (?: sk[-_] | tsk?[-_] | gsk_ | hf_ | gh[pousr]_ | github_pat_ | xox[abps]- | AIza ) {_BODY}
    | \bAKIA[0-9A-Z]{{16}}\b
    | \beyJ[\w-]{{10,500}}\.eyJ
    | (?i: \bbearer\s{{1,5}} | (?:api[ _-]?key|secret|password|token) ["']? \s? [:=] \s? ["']? ) {_BODY}
    | ://[^\s/:@]{{1,200}}:[^\s/@]{{1,200}}@
    | -----BEGIN[A-Z ]{{1,20}}PRIVATE[ ]KEY
    """,
    re.VERBOSE,
)


def looks_like_credential(text: str) -> bool:
    return _VALUE.search(text) is not None


def refuse_credentials(fields: Mapping[Any, Any]) -> None:
    """Raise a ValueError that names the field and never repeats the value."""
    for field, value in fields.items():
        if looks_like_credential(str(field)):
            raise ValueError(f"a field's name looks like a credential; {ADVICE}")
        named = _FIELD.search(re.sub(r"[\W_]", "", str(field).lower()))
        if named or any(map(looks_like_credential, _texts(value))):
            raise ValueError(f"{field}: this looks like a credential; {ADVICE}")


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value
