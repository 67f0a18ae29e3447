"""Private. One process that serves the dashboard, the API and background work."""
