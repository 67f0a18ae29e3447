"""Stores an import, all of it or none. It writes traces, versions, results and labels, and reads no file."""
