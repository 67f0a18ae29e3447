"""The counts that a floor is chosen from. They only read."""
