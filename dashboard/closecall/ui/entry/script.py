"""Streamlit runs this on every click. It has its own folder, since that goes on the import path."""

from closecall.ui.shared.shell import show

show()
