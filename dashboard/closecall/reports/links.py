"""A link, and its last pull, in words."""

from datetime import timedelta

from closecall.model.links import Link, SavedLink

_UNITS = {"d": timedelta(days=1), "h": timedelta(hours=1), "min": timedelta(minutes=1)}


def period(every: timedelta) -> str:
    """As it would be typed."""
    unit = next((unit for unit, length in _UNITS.items() if not every % length), "min")
    return f"{every // _UNITS[unit]}{unit}"


def describe_link(link: Link) -> str:
    project = "" if link.to == "langfuse" else f" project {link.project or 'default'}"
    repeat = f", every {period(link.every)} while the server runs" if link.every else ""
    return f"{link.title}{project} at {link.url}, into the dataset {link.dataset}{repeat}"


def describe_last_pull(link: SavedLink) -> str:
    if link.tried_at is None:
        return "Not pulled yet."
    when = f"{link.tried_at.day} {link.tried_at:%b %Y, %H:%M} UTC"
    return f"{'Failed on ' if link.failed else ''}{when}: {link.outcome or 'Started, and has not ended.'}"
