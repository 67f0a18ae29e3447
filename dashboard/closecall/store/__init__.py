"""Private. The DuckDB database: its migrations and every statement run against it."""
