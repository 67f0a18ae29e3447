"""Keeps users' text literal in the many Streamlit elements that render Markdown."""

import re

KIND_NAMES = {"choice": "Choice", "noul": "Yes/no", "score": "Score"}

_PUNCTUATION = re.compile(r"([!-/:-@\[-`{-~])")
# Streamlit turns these into arrows, icons and links even when escaped. A word joiner inside stops it.
_CONVERTED = re.compile(
    r"(?<=[-<>~])(?=[>=])|(?<=<)(?=-)|(?<=-)(?=-(?:\s|$))|(?<=:)(?=[\w+/-]+:|//)|(?<=www)(?=\.)|(?<=\w)(?=@\S+\.)",
    re.IGNORECASE,
)


def plain(text: object) -> str:
    """Markdown that shows exactly this text."""
    escaped = _PUNCTUATION.sub(r"\\\1", _CONVERTED.sub("\N{WORD JOINER}", str(text)))
    return "  \n".join(line.strip() for line in escaped.splitlines())


def code(text: object) -> str:
    """A code span that shows exactly this text, on one line."""
    line = " ".join(str(text).split()) or " "
    fence = "`" * (max(map(len, re.findall(r"`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"


def message(text: str) -> str:
    """As `plain`, but what stands between backticks is set as code."""
    parts = re.split(r"`([^`\n]+)`", text)
    return " ".join(code(part) if index % 2 else plain(part) for index, part in enumerate(parts))
