"""Loads our browser components from `assets/`."""

from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

ASSETS = Path(__file__).with_name("assets")


@cache
def component(name: str, *extra_scripts: str) -> Any:
    """NAME.js and NAME.css, after draw.js and draw.css, whose functions and classes they may use."""

    def joined(*files: str) -> str:
        return "\n".join((ASSETS / file).read_text("utf-8") for file in files if (ASSETS / file).exists())

    return st.components.v2.component(
        f"closecall_{name}",
        html=joined(f"{name}.html") or '<div class="root"></div>',
        css=joined("draw.css", f"{name}.css"),
        js=joined("draw.js", *extra_scripts, f"{name}.js"),
    )
