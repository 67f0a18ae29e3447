"""The command-line door: commands that parse flags, call a workflow or a store read, and print."""
