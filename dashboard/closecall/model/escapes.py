"""A logger that cuts text short can leave half of an emoji's escape in JSON, which no database can hold."""

import re

_ESCAPE = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)", re.IGNORECASE)


def without_half_characters(json_text: str) -> str:
    if "\\ud" not in json_text and "\\uD" not in json_text:
        return json_text
    return _ESCAPE.sub(lambda match: r"\ufffd" if match["half"] else match[0], json_text)
