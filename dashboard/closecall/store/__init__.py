"""Every SQL statement, as operations grouped by feature. It may use `model` and `stats`."""
