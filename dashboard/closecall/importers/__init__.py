"""Turns files and records into traces, results, labels and definitions. It stores nothing."""
