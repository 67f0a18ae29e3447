"""Colours with a fixed meaning. Each reads on both themes, and is always shown with its word."""

from collections import Counter, defaultdict
from collections.abc import Iterable

# The first seven are Okabe and Ito's colour-blind-safe hues, in shades that suit both backgrounds.
# The rest are the furthest from them under simulated colour blindness.
LABEL_COLORS = (
    "#2B7FD0",
    "#E69F00",
    "#12A27B",
    "#CC79A7",
    "#D55E00",
    "#6CC3F0",
    "#E8DC5A",
    "#AA2288",
    "#775533",
    "#88CC77",
)
ACCENT = "#3B6FE0"
NEUTRAL = "#9AA1AE"
WARNING = "#E69F00"
BAD = "#D9483B"


def assign_colors(labels: Iterable[tuple[str, str]]) -> dict[str, str]:
    """From (question, name), oldest first. A name has one colour, which later labels never change."""
    colors: dict[str, str] = {}
    used: dict[str, Counter[str]] = defaultdict(Counter)
    for question, name in labels:
        if name not in colors:
            colors[name] = min(LABEL_COLORS, key=used[question].__getitem__)
        used[question][colors[name]] += 1
    return colors
