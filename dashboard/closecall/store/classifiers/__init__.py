"""Queries on classifiers, their versions and their labels."""
