"""Private. The command line; its commands and flags are public."""
