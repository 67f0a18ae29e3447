"""Types and their rules, and the one parser of each kind of typed value. Imports nothing else of ours."""
