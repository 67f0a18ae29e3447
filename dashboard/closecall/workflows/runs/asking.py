"""The one way to put questions to a model, for runs, the editor, suites and the API."""

import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from closecall.engines.chat import ChatEngine
from closecall.engines.decisions import DecisionsEngine
from closecall.engines.evidence import Evidence, evidence_of
from closecall.engines.failures import StoppedError
from closecall.engines.remote import RemoteEngine
from closecall.engines.transport import Clock, Transport
from closecall.model.base import Model
from closecall.model.catalog import Version
from closecall.model.connections import AccessError, Estimate
from closecall.model.definitions import Definition
from closecall.model.errors import InputError, Remedy
from closecall.model.filters import TraceFilter
from closecall.model.numbers import duration
from closecall.model.results import Answer, Outcome, outcome_of, score_of
from closecall.model.traces import Trace
from closecall.store.classifiers.taxonomy import resolve
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.runs.work import recent_trace_keys
from closecall.workflows.runs.connections import (
    ADD_CONNECTION,
    NoConnectionError,
    Route,
    chat_connection,
    find_connection,
    key_of,
    route_for,
)

if TYPE_CHECKING:
    from closecall.engines.local import LocalClassifier

MAX_TRIED = 100
_DRAFT_TIMEOUT_MS = 120_000


class _Request(NamedTuple):
    engine: RemoteEngine
    evidence: Evidence
    places: list[int]


class Asker:
    """Made by `open_asker`, and safe to share between threads. `only` picks definitions by position."""

    def __init__(
        self, store: Store, asked: Sequence[Definition | Version], connection: str | None, stack: ExitStack
    ) -> None:
        self.definitions = [one.asked if isinstance(one, Version) else resolve(store, one) for one in asked]
        # None for the local engine.
        self.routes = [
            None if definition.engine == "local" else route_for(store, definition, connection)
            for definition in self.definitions
        ]
        self._stop = threading.Event()
        self._engines: dict[Route, RemoteEngine] = {}
        for route in dict.fromkeys(filter(None, self.routes)):
            transport = Transport(route.connection, route.engine, key_of(store, route.connection), self._stop)
            kind = DecisionsEngine if route.engine == "decisions" else ChatEngine
            self._engines[route] = kind(stack.enter_context(closing(transport)), route.model)
        self._local = {
            place: _local_classifier(store, item, self.definitions[place])
            for place, item in enumerate(asked)
            if self.routes[place] is None
        }

    @property
    def concurrency(self) -> int:
        """How many threads it takes to keep the providers busy without swamping them."""
        return min((_threads_for(route, engine) for route, engine in self._engines.items()), default=1)

    def ask(self, trace: Trace, only: Sequence[int] | None = None) -> list[Answer]:
        """An answer for each definition. A failed call is an answer with an `error`.

        Raises `AccessError` for a bad key or spent credit.
        """
        if self._stop.is_set():
            raise StoppedError("Stopped before the model was asked.")
        places = range(len(self.definitions)) if only is None else only
        answers = {place: self._local[place].classify(trace) for place in places if place in self._local}
        for engine, evidence, batch in self._requests(trace, places):
            given = engine.ask(evidence, [self.definitions[place] for place in batch])
            answers.update(zip(batch, given, strict=True))
        return [answers.get(place) or _no_evidence(self.definitions[place]) for place in places]

    def estimate(self, trace: Trace, only: Sequence[int] | None = None) -> Estimate:
        total, places = Estimate(), range(len(self.routes)) if only is None else only
        for engine, evidence, batch in self._requests(trace, places):
            total += engine.estimate(evidence, [self.definitions[place] for place in batch])
        return total

    def stop(self) -> None:
        """Requests that are under way finish, and `ask` raises `StoppedError` instead of sending another."""
        self._stop.set()

    def _requests(self, trace: Trace, places: Sequence[int]) -> Iterator[_Request]:
        """Definitions share a request when they share an engine and would be shown the same thing."""
        groups: list[_Request] = []
        for place in places:
            route = self.routes[place]
            if route is None or not (evidence := evidence_of(trace, self.definitions[place])):
                continue
            engine = self._engines[route]
            if group := next((g for g in groups if (g.engine, g.evidence) == (engine, evidence)), None):
                group.places.append(place)
            else:
                groups.append(_Request(engine, evidence, [place]))
        for engine, evidence, members in groups:
            for batch in engine.batches([self.definitions[place] for place in members]):
                yield _Request(engine, evidence, [members[index] for index in batch])


@contextmanager
def open_asker(
    store: Store, definitions: Sequence[Definition | Version], connection: str | None = None
) -> Iterator[Asker]:
    """Resolves every connection, model and key before any call. Pass a `Version` for a trained classifier."""
    with ExitStack() as stack:
        asker = Asker(store, definitions, connection, stack)
        stack.callback(asker.stop)
        yield asker


class Tried(Model):
    classifier: str
    trace: Trace
    answer: Answer
    score: float | None
    outcome: Outcome

    @property
    def row(self) -> dict[str, Any]:
        graded = {"score": self.score, "outcome": self.outcome}
        return {"trace_id": self.trace.id, "classifier": self.classifier} | self.answer.model_dump() | graded


def try_definition(
    store: Store,
    definition: Definition | Version,
    traces: Sequence[Trace] | int = 5,
    connection: str | None = None,
    wanted: TraceFilter | None = None,
) -> list[Tried]:
    """Ask about these traces, or this many of the newest that `wanted` matches. Stores nothing."""
    if not 1 <= (traces if isinstance(traces, int) else len(traces)) <= MAX_TRIED:
        raise InputError(f"A test takes 1 to {MAX_TRIED} traces. For more, save the classifier and run it.")
    if isinstance(traces, int):
        traces = get_traces(store, recent_trace_keys(store, wanted or TraceFilter(), traces))
        if not traces:
            raise InputError(
                "There are no traces with text to test on.", Remedy("To add some", "import", "FILE")
            )
    with open_asker(store, [definition], connection) as asker, ThreadPoolExecutor(asker.concurrency) as pool:
        try:
            answers = [answer for (answer,) in pool.map(asker.ask, traces)]
        finally:
            asker.stop()
    (asked,) = asker.definitions
    floor = asked.min_confidence
    if isinstance(definition, Version):
        floor = definition.classifier.floor.value if definition.classifier.floor else None
    return [
        Tried(
            classifier=asked.key,
            trace=trace,
            answer=answer,
            score=score_of(asked, answer, asked.expect),
            outcome=outcome_of(asked, answer, asked.expect, floor),
        )
        for trace, answer in zip(traces, answers, strict=True)
    ]


def try_connection(store: Store, name: str) -> tuple[bool, str]:
    """Whether it works, and a sentence. One small question proves URL, key, model and wire format at once."""
    definition = Definition(
        key="connection_test", prompt="What is the message about?", options={"weather": None, "cooking": None}
    )
    try:
        with open_asker(store, [definition], name) as asker:
            (answer,) = asker.ask(Trace(id="test", input="Will the weather be dry tomorrow?"))
    except AccessError as error:
        return False, str(error)
    if answer.error is not None:
        return False, answer.error
    gives = "with probabilities" if answer.probabilities else "without probabilities, so it has no confidence"
    return True, f"{answer.model} answered in {duration(answer.duration_ms)}, {gives}."


def ask_for_json(
    store: Store, instructions: str, text: str, schema: dict[str, Any], connection: str | None = None
) -> dict[str, Any]:
    """A JSON object from a chat model. Validate it, since some servers ignore the schema.

    Raises `NoConnectionError` without a chat connection, and another `ClosecallError` if the call fails.
    """
    chosen = find_connection(store, connection) if connection else chat_connection(store)
    if chosen is None or chosen.engine_for() != "llm":
        raise NoConnectionError("This needs a connection to a chat model.", ADD_CONNECTION)
    with closing(Transport(chosen, "llm", key_of(store, chosen), threading.Event())) as transport:
        engine = ChatEngine(transport, chosen.model)
        return engine.ask_for_json(instructions, text, schema, Clock(_DRAFT_TIMEOUT_MS))


def _local_classifier(store: Store, asked: Definition | Version, definition: Definition) -> "LocalClassifier":
    # Imported late, because they load onnxruntime.
    from closecall.engines.local import LocalClassifier
    from closecall.workflows.builtin.running import local_classifier

    return local_classifier(store, asked) if isinstance(asked, Version) else LocalClassifier(definition)


def _no_evidence(definition: Definition) -> Answer:
    return Answer(error=f"Nothing to read: the trace has no {' or '.join(definition.evidence_used)}")


def _threads_for(route: Route, engine: RemoteEngine) -> int:
    limit = engine.transport.requests_per_minute
    if limit is None:
        return 4 if route.connection.on_this_machine else 8
    seconds_a_call = 1.6 if route.engine == "decisions" else 5
    return min(max(math.ceil(limit / 60 * seconds_a_call), 2), 48)
