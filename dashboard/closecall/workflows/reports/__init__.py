"""Private. Reports to share, each one self-contained HTML file."""
