"""Helpers, fakes and example data that tests and benchmarks share."""
