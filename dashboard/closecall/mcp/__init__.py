"""The door for coding agents: a few tools over the Model Context Protocol."""
