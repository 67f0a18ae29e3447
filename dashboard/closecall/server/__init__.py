"""The one process: access rules, Streamlit and background jobs. It mounts the `api` and `ui` doors."""
