"""Columns to meaning: which is the choice, the confidence or the gold label. It opens no file."""
