"""Queries on trends and alerts."""
