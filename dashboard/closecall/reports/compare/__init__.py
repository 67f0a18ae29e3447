"""A comparison's charts, and its report as one HTML file."""
