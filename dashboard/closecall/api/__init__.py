"""The HTTP door: routes that parse a request, call a workflow or a store read, and answer with JSON."""
