"""Suites: a gate for continuous integration."""
