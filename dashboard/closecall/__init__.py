"""Closecall."""
