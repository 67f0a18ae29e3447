"""A floor in production: one trace in, and `accept` or `review` out. It may use runs and floors."""
