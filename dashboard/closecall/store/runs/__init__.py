"""Queries on runs, live deployments and connections."""
