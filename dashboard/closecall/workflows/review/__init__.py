"""Dealing traces out to reviewers, and saving and exporting their labels."""
