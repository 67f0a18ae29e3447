"""How close `closecall run` stays to a provider's rate limit: python benchmarks/rate_limit.py [TRACES]

The provider is the tests' fake, with 300 ms latency and 1,200 requests in any 60 seconds.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from closecall.model.definitions import Definition
from closecall.model.filters import ResultFilter
from closecall.store.project import ProjectStore
from closecall.store.results import count_results
from closecall.workflows.definitions import save_definitions
from fake_provider import FakeProvider
from seeding import seed

LIMIT = 1_200
KEYS = [f"question_{number}" for number in range(5)]


def main(traces: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        FakeProvider(latency=0.3, requests_per_minute=LIMIT) as provider,
    ):
        store = ProjectStore(Path(folder) / "bench.duckdb")
        seed(
            store,
            [
                {"id": str(n), "input": f"Bag {n} is late. " * 30, "output": "Sorry. " * 70}
                for n in range(traces)
            ],
        )
        options = dict.fromkeys(["late", "lost", "damaged", "other"])
        save_definitions(store, [Definition(key=key, prompt=f"{key}?", options=options) for key in KEYS])
        command = [sys.executable, "-m", "closecall", "run", *KEYS, "--yes", "--db", str(store.path)]
        subprocess.run(command, env=os.environ | provider.env, check=True, capture_output=True)
        stored = count_results(store, ResultFilter(outcomes=["classified"]))

    accepted = sorted(arrived for arrived, status in provider.log if status == 200)
    seconds = accepted[-1] - accepted[0]
    rate = (len(accepted) - 1) / seconds * 60
    print(f"{traces:,} traces and {len(KEYS)} classifiers: {stored:,} answers in {seconds:.0f} s")
    print(f"Requests for each trace: {len(provider.requests) / traces:.2f}")
    print(f"Requests a minute: {rate:,.0f}, or {rate / LIMIT:.1%} of the limit")
    print(f"Answered 429: {provider.statuses[429]}")


if __name__ == "__main__":
    # Two minutes' worth, so that the limit is really met.
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2 * LIMIT)
