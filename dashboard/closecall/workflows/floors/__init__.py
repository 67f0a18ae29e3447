"""Choosing, applying and rechecking a floor, and a version's accuracy."""
