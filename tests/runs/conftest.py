import pytest

from closecall.model.connections import Connection
from closecall.store.engine.project import ProjectStore
from closecall.workflows.classifiers.definitions import save_definitions
from closecall.workflows.runs.connections import save_connection
from support.bills import assert_bills_agree
from support.engine_helpers import DESK, MET, RUDE
from support.seeding import seed


@pytest.fixture
def provider(provider, db):
    """Every test here ends by checking our ledger against what the provider would bill."""
    yield provider
    if provider.requests:
        assert_bills_agree(ProjectStore(db), provider)


@pytest.fixture
def connect(provider):
    """Saves a connection to the fake, with a stored key and no rate limit to speak of."""

    def save(store, name="fake", key=None, **fields):
        fields = {"url": provider.url, "model": "jev-1.13.0", "requests_per_minute": 10**6} | fields
        return save_connection(store, Connection(name=name, **fields), key or provider.key)

    return save


@pytest.fixture
def add_traces():
    def add(store, numbers, **fields):
        texts = ("My baggage is lost", "Change my seating")
        seed(
            store,
            [{"id": f"t{n}", "input": f"{texts[n % 2]} #{n}.", "output": "Done"} | fields for n in numbers],
        )

    return add


@pytest.fixture
def prepare(connect, add_traces):
    """Traces, a connection, and the classifiers desk, rude and met."""

    def fill(store, traces=10, **connection):
        with store.hold():
            add_traces(store, range(traces))
            connect(store, **connection)
            save_definitions(store, [DESK, RUDE, MET])

    return fill
