"""What is allowed in a definition, but will probably cost its author accuracy or comparability."""

import re
from difflib import SequenceMatcher
from itertools import combinations

from closecall.model.connections import alias_warning
from closecall.model.definitions import Definition

_PAIRS_NAMED = 5


def warnings_for(definition: Definition) -> list[str]:
    warnings = []
    if pairs := close_labels(definition.options):
        named = "; ".join(f"{first} and {second}" for first, second in pairs[:_PAIRS_NAMED])
        more = f"; and {len(pairs) - _PAIRS_NAMED} more pairs" if len(pairs) > _PAIRS_NAMED else ""
        warnings.append(
            f"These labels are close and lack descriptions: {named}{more}. "
            "The model will split its probability between them, so say what tells them apart."
        )
    if moving := alias_warning(definition.model):
        warnings.append(moving)
    if definition.prompt.count("?") > 1:
        warnings.append(
            "The prompt seems to ask more than one question. "
            "A classifier gives one answer, so give each question its own."
        )
    return warnings


def close_labels(options: dict[str, str | None]) -> list[tuple[str, str]]:
    """Pairs of labels that read alike, where at least one has no description."""
    words = {label: re.findall(r"[^\W_]+", label.casefold()) for label in options}
    return [
        (first, second)
        for first, second in combinations(options, 2)
        if not (options[first] and options[second]) and _alike(words[first], words[second])
    ]


def _alike(first: list[str], second: list[str]) -> bool:
    if not first or not second:
        return False
    one, other = set(first), set(second)
    # "not_urgent" is the opposite of "urgent", and "tier_1" is plainly not "tier_2".
    if any(word in ("no", "non", "not") or word.isdigit() for word in one ^ other):
        return False
    if one <= other or other <= one:
        return True
    matcher = SequenceMatcher(None, " ".join(first), " ".join(second))
    return matcher.real_quick_ratio() > 0.85 and matcher.quick_ratio() > 0.85 and matcher.ratio() > 0.85
