"""For `streamlit run dashboard/app.py`. `closecall serve` starts the same application."""

import os

import streamlit as st

from closecall.server.app import create_app
from closecall.store.location import database_path

app: st.App = create_app(
    database_path(),
    os.environ.get("CLOSECALL_API_KEY") or None,
    lambda: f"http://127.0.0.1:{st.get_option('server.port')}",
)
