"""Bytes to rows: finds a file's format and reads it in chunks. It gives no column a meaning."""
