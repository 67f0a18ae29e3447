"""Private. The operations that the dashboard, API, command line and client share."""
