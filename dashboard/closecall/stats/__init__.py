"""Arrays in, numbers out. It may use `model`, and never a database."""
