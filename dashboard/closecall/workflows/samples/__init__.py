"""Samples: starting them, working through them, and choosing the labels that may answer a question."""
