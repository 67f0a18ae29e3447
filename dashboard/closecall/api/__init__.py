"""The HTTP door: a route for each action, and by hand batches, OTLP, the Neens routes and storage."""
