"""A calibration's charts, and its report as one HTML file."""
