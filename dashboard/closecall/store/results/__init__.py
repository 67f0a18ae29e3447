"""Queries that list, count and store results."""
