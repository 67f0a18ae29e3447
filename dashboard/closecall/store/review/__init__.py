"""Queries on review queues, and on the labels that people give."""
