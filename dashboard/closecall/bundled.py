"""Finds the demo and the theme: inside an installed wheel, or at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

DATA = _ROOT / "data"
THEME = _ROOT / ".streamlit" / "config.toml"
