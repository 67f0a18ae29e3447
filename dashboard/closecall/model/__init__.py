"""Private. The types of the product and their rules. Imports nothing else of ours."""
