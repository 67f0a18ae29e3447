"""Text that would do harm as it is: half of a character in JSON, and a formula in CSV."""

import re

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)", re.IGNORECASE)

# A spreadsheet that splits on semicolons or tabs ignores our quotes, so a cell may start inside our text.
_CELL_START = r"(^|[;\t\r\n])"
# The apostrophe is here so that importing can take exactly one off again.
_FORMULA = "([ \"\v\f\xa0\u3000\ufeff]*[-=+@－＝＋＠'])"
# Patterns and replacements, in order, that keep a cell text, and those that undo them. Python and DuckDB read both.
SPREADSHEET_GUARDS = [(_CELL_START + _FORMULA, r"\1'\2"), (r"^([\t\r\n])", r"'\1")]
SPREADSHEET_ESCAPES = [(r"^'([\t\r\n])", r"\1"), (f"{_CELL_START}'{_FORMULA}", r"\1\2")]


def without_half_characters(json_text: str) -> str:
    """A logger that cuts text short can leave half of an emoji's escape, which no database can hold."""
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _ESCAPE.sub(lambda match: r"\ufffd" if match["half"] else match[0], json_text)


def as_spreadsheet_text(text: str) -> str:
    for pattern, replacement in SPREADSHEET_GUARDS:
        text = re.sub(pattern, replacement, text)
    return text
