"""Options as the editor shows them: `label: description`, one on each line."""

import re
from collections.abc import Mapping


def lines_of(options: Mapping[str, str | None]) -> str:
    return "\n".join(_line(label, description) for label, description in options.items())


def options_in(text: str, before: Mapping[str, str | None]) -> list[dict[str, str | None]]:
    """A line that was not edited gives back its option exactly, even one with a colon or a line break."""
    unchanged = {_line(*option): option for option in before.items()}
    options = []
    for line in filter(None, (line.strip() for line in text.split("\n"))):
        label, *description = unchanged.get(line) or re.split(r"\t+|:(?:\s+|$)", line, maxsplit=1)
        options.append({"name": (label or "").strip(), "description": next(iter(description), None)})
    return options


def _line(label: str, description: str | None) -> str:
    return " ".join((f"{label}: {description}" if description else label).split())
