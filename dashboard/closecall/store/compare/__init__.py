"""Queries that pair two versions' answers, and their label maps."""
