"""Sending less to review: learning from labels, measuring the gain, and ranking what else could help."""
