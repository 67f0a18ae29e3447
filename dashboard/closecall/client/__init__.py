"""Private. The Python client; `closecall` exports its public names."""
