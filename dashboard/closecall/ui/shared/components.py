"""Loads our browser components, whose files lie in the folder of the page that uses them."""

from functools import cache
from pathlib import Path
from typing import Any

import streamlit as st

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
