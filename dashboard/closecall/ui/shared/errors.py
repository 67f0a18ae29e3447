"""Shows an error, with its remedies worded as a control on this page or a page to open."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import streamlit as st

from closecall.model.errors import ClosecallError, ProductionError, Remedy, on_command_line
from closecall.ui.shared.text import message

# What to do on this page instead of an option or a command: {"skip_bad": "tick Skip bad rows"}.
Controls = Mapping[str, str]

_COMMANDS = {
    "Calibrate": ("calibrate", "floor"),
    "Classifiers": ("add", "classifiers", "live", "modes", "relabel", "run", "runs"),
    "Compare": ("builtin", "compare"),
    "Data": ("backup", "import", "imports"),
    "Review": ("sample", "samples"),
    "Settings": ("alerts", "connect", "connections", "link", "links", "pull"),
}


def on_page(remedy: Remedy, controls: Controls | None = None) -> str:
    name = (remedy.command or remedy.option or "").partition(" ")[0]
    if controls and name in controls:
        return controls[name]
    pages = (page for page, commands in _COMMANDS.items() if remedy.command and name in commands)
    return next((f"open the {page} page" for page in pages), on_command_line(remedy))


def error_markdown(error: ClosecallError, controls: Controls | None = None) -> str:
    """For a toast, a caption or any other element that takes Markdown."""
    return message(error.told(lambda remedy: on_page(remedy, controls)))


@contextmanager
def showing_errors(controls: Controls | None = None) -> Iterator[None]:
    """Pages are wrapped in this already. Use it in fragments and dialogs, and to carry on after a failure."""
    try:
        yield
    except ClosecallError as error:
        st.error(error_markdown(error, controls), icon=":material/error:")


def confirmed(pressed: bool, key: str, change: Callable[[bool], object]) -> None:
    """Make a change when its button is pressed. If production uses what it changes, say so and ask again first.

    `change` is told whether the person has agreed to that.
    """
    agreed = bool(st.session_state.get(key))
    if pressed or agreed:
        with showing_errors():
            try:
                change(agreed)
            except ProductionError as error:
                st.warning(message(error.message), icon=":material/warning:")
                st.button("Change production anyway", key, icon=":material/priority_high:")
