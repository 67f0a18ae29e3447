"""How an operation runs: the file, its locks and format, and forwarding to a server. It knows no feature."""
