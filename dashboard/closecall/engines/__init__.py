"""Asks a model about a trace, over HTTP or in this process. It stores nothing."""
