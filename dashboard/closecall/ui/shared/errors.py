"""Shows an error, with its remedies worded as a control on this page or a page to open."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import streamlit as st

from closecall.model.errors import ClosecallError, Remedy, on_command_line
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
