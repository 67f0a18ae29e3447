"""Private. The HTTP API; its routes are public."""
