"""Private. The dashboard."""
