"""For `streamlit run dashboard/app.py`. `closecall serve` starts the same application."""

import os

import streamlit as st
from starlette.applications import Starlette
from starlette.routing import Mount

from closecall.server.app import create_app
from closecall.store.engine.location import database_path

dashboard = create_app(
    database_path(),
    os.environ.get("CLOSECALL_API_KEY") or None,
    lambda: f"http://127.0.0.1:{st.get_option('server.port')}",
)
# Streamlit serves a file as an application only if it finds such a constructor in the source.
app = Starlette(routes=[Mount("/", dashboard)], lifespan=dashboard.lifespan())
