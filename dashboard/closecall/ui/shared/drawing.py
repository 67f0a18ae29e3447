"""Loads our browser components, and shows distributions and conversations with them."""

from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import streamlit as st

from closecall.model.classifiers import NEUTRAL
from closecall.model.definitions import Kind
from closecall.model.results import Answer, Result
from closecall.model.traces import Trace
from closecall.store.classifiers.labels import label_colors
from closecall.ui.shared.session import store

SHARED = Path(__file__).parent


@cache
def component(name: str, *extras: str) -> Any:
    """FOLDER/NAME.js, .css and .html, after draw.js, draw.css and any extra scripts and sheets."""

    def joined(*files: str) -> str:
        paths = (SHARED.parent / file for file in files)
        return "\n".join(path.read_text("utf-8") for path in paths if path.exists())

    return st.components.v2.component(
        f"closecall_{Path(name).name}",
        html=joined(f"{name}.html") or '<div class="root"></div>',
        css=joined("shared/draw.css", *(file for file in extras if file.endswith(".css")), f"{name}.css"),
        js=joined("shared/draw.js", *(file for file in extras if file.endswith(".js")), f"{name}.js"),
    )


# A smaller gap than this is rounding, not a label that went unreported.
_ROUNDING = 0.015


def distribution_data(
    answer: Result | Answer, colors: Mapping[str, str], limit: int, kind: Kind = "choice"
) -> list[dict[str, Any]]:
    """The likeliest labels, then the rest as "other". A score's levels keep their order."""
    ranked = sorted(answer.probabilities.items(), key=lambda item: (-item[1], item[0] != answer.choice))
    shown = ranked if len(ranked) <= limit else [item for item in ranked[:limit] if item[1] > 0]
    if kind == "score" and len(ranked) <= limit:
        shown = list(answer.probabilities.items())
    parts = [
        {"label": label, "p": p, "color": colors.get(label, NEUTRAL), "chosen": label == answer.choice}
        for label, p in shown
    ]
    for before, part in pairwise(parts):
        if part["color"] == before["color"]:  # There are more labels than colours.
            part["color"] = f"color-mix(in srgb, {part['color']} 45%, white)"
    rest = 1 - sum(p for _, p in shown)
    if parts and rest > _ROUNDING:
        name = "the rest" if any(label.casefold() == "other" for label in answer.probabilities) else "other"
        parts.append({"label": name, "p": rest, "color": NEUTRAL, "rest": True})
    return parts


def conversation_data(trace: Trace) -> list[dict[str, Any]]:
    return [message.model_dump(exclude_defaults=True) for message in trace.conversation]


def show_distribution(
    answer: Result | Answer,
    key: str,
    kind: Kind = "choice",
    limit: int = 8,
    marks: Mapping[str, str] | None = None,
) -> None:
    """A bar for each label. `marks` puts a word, such as "expected", beside a label."""
    parts = distribution_data(answer, label_colors(store()), limit, kind)
    noted = [part | {"mark": None if "rest" in part else (marks or {}).get(part["label"])} for part in parts]
    _view()(key=key, data={"distribution": noted, "choice": answer.choice})


def show_conversation(trace: Trace, key: str, max_height: int | None = None) -> None:
    _view()(key=key, data={"conversation": conversation_data(trace), "maxHeight": max_height})


def _view() -> Any:
    return component("shared/view", "shared/conversation.js")
