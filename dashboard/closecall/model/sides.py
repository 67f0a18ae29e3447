"""The words that people write for true and false. Python and SQL both read them from here."""

TRUE_WORDS = ("true", "yes", "y", "t", "1", "1.0", "pass", "passed", "wahr", "vrai")
FALSE_WORDS = ("false", "no", "n", "f", "0", "0.0", "fail", "failed", "falsch", "faux")
SIDES = dict.fromkeys(TRUE_WORDS, "true") | dict.fromkeys(FALSE_WORDS, "false")


def side_of(written: object) -> str | None:
    """The noul's label that a word stands for, if any."""
    return SIDES.get(str(written).strip().lower())
