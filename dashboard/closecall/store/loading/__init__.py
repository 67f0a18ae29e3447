"""Stores an import: joins its rows to what is there, and commits all of it or none."""
