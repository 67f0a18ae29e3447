"""Suites: a gate for continuous integration."""

from closecall.workflows.suites.checking import check

__all__ = ["check"]
