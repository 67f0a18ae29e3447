"""Comparing two classifiers, and the verdict on switching."""
