"""The command-line door: commands that parse flags, call an action, and print."""
