"""How close `closecall run` stays to whichever of Jev's two limits binds. The provider is the tests' fake."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, closecall
from benchmarks.workspace import Workspace
from closecall.model.definitions import Definition
from closecall.model.results import ResultFilter
from closecall.store.engine.project import ProjectStore
from closecall.store.results.stored import count_results
from closecall.workflows.classifiers.definitions import save_definitions
from support.fake_provider import FakeProvider
from support.seeding import seed

# Jev's limits, each counted over any one second.
REQUESTS_PER_SECOND = 80
TOKENS_PER_SECOND = 100_000
SECONDS = 60
KEYS = [f"question_{number}" for number in range(5)]


def provider() -> FakeProvider:
    return FakeProvider(
        latency=0.3,
        requests_per_minute=60 * REQUESTS_PER_SECOND,
        tokens_per_second=TOKENS_PER_SECOND,
        window=1,
    )


def define_classifiers(project: Path) -> None:
    options = dict.fromkeys(["late", "lost", "damaged", "other"])
    definitions = [Definition(key=key, prompt=f"{key}?", options=options) for key in KEYS]
    save_definitions(ProjectStore(project), definitions)


def measure(workspace: Workspace) -> Iterator[Figure]:
    yield from _measure(workspace, "80 requests a second, on short traces", 30, REQUESTS_PER_SECOND)
    yield from _measure(workspace, "100,000 tokens a second, on long traces", 900, 25)


def _measure(workspace: Workspace, limit: str, sentences: int, traces_per_second: int) -> Iterator[Figure]:
    traces = max(round(SECONDS * traces_per_second * workspace.scale), 20)
    store = ProjectStore(workspace.empty())
    text = {"input": "My bag is late. " * sentences, "output": "Sorry. " * 70}
    seed(store, [text | {"id": str(number)} for number in range(traces)])
    define_classifiers(store.path)
    with provider() as fake:
        closecall("run", *KEYS, "--yes", "--db", store.path, env=fake.env)
    unanswered = traces * len(KEYS) - count_results(store, ResultFilter(outcomes=["classified"]))

    moments, tokens = zip(*fake.tokens, strict=True)
    allowed = max((len(moments) - 1) / REQUESTS_PER_SECOND, sum(tokens[:-1]) / TOKENS_PER_SECOND)
    yield Figure(f"Run: share of {limit}", 100 * allowed / (moments[-1] - moments[0]), "%", least=95)
    yield Figure("  requests refused with 429", fake.statuses[429], "")
    yield Figure("  answers missing at the end", unanswered, "", most=0)
    yield Figure("  requests for each trace, with five classifiers", len(moments) / traces, "", most=1)
