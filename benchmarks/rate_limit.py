"""How close `closecall run` stays to a provider's rate limit. The provider is the tests' fake."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, closecall
from benchmarks.workspace import Workspace
from closecall.model.definitions import Definition
from closecall.model.filters import ResultFilter
from closecall.store.engine.project import ProjectStore
from closecall.store.results.stored import count_results
from closecall.workflows.classifiers.definitions import save_definitions
from support.fake_provider import FakeProvider
from support.seeding import seed

LIMIT = 1_200  # Requests in any 60 seconds.
KEYS = [f"question_{number}" for number in range(5)]


def provider() -> FakeProvider:
    return FakeProvider(latency=0.3, requests_per_minute=LIMIT)


def define_classifiers(project: Path) -> None:
    options = dict.fromkeys(["late", "lost", "damaged", "other"])
    definitions = [Definition(key=key, prompt=f"{key}?", options=options) for key in KEYS]
    save_definitions(ProjectStore(project), definitions)


def measure(workspace: Workspace) -> Iterator[Figure]:
    # Two minutes' worth, so that the limit is really met.
    traces = max(round(2 * LIMIT * workspace.scale), 20)
    store = ProjectStore(workspace.empty())
    text = {"input": "My bag is late. " * 30, "output": "Sorry. " * 70}
    seed(store, [text | {"id": str(number)} for number in range(traces)])
    define_classifiers(store.path)
    with provider() as fake:
        closecall("run", *KEYS, "--yes", "--db", store.path, env=fake.env)
    unanswered = traces * len(KEYS) - count_results(store, ResultFilter(outcomes=["classified"]))

    accepted = sorted(arrived for arrived, status in fake.log if status == 200)
    rate = (len(accepted) - 1) / (accepted[-1] - accepted[0]) * 60
    yield Figure("Run: share of a limit of 1,200 requests a minute", 100 * rate / LIMIT, "%", least=95)
    yield Figure("  requests refused with 429", fake.statuses[429], "")
    yield Figure("  answers missing at the end", unanswered, "", most=0)
    yield Figure("  requests for each trace, with five classifiers", len(accepted) / traces, "", most=1)
