"""Speed and memory, beside their targets and beside bare DuckDB. `make bench` runs them."""

import sys
from pathlib import Path

# The server, the browser and the fake provider are the tests' own.
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
