"""Private. Asks a model about a trace."""
