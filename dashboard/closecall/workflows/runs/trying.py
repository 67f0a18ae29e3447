"""Tries a classifier on a few traces, or a connection on one question. No answer is stored."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from closecall.engines.evidence import evidence_of
from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.connections import API_NAMES, AccessError, Route
from closecall.model.definitions import Definition
from closecall.model.errors import InputError, Remedy
from closecall.model.results import Answer, Outcome, TraceFilter, outcome_of, score_of
from closecall.model.traces import StoredTrace, Trace
from closecall.model.values import duration
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.runs.connections import remember_api
from closecall.store.runs.work import recent_trace_keys
from closecall.workflows.runs.asking import WRONG_ROUTE, open_asker, open_engine, open_ledger
from closecall.workflows.runs.connections import (
    find_connection,
)

MAX_TRIED = 100
_PROBE = Definition(
    key="connection_test", prompt="What is the message about?", options={"weather": None, "cooking": None}
)
_PROBE_TRACE = Trace(id="test", input="Will the weather be dry tomorrow?")


class Tried(Model):
    classifier: str
    trace: Trace
    answer: Answer
    score: float | None
    outcome: Outcome
    gold: str | None = None  # In a test on mistakes, as is `before`, the stored answer.
    before: str | None = None

    @property
    def change(self) -> str | None:
        """What became of the stored answer: `fixed`, `broken`, `still right` or `still wrong`."""
        if self.gold is None or self.answer.error is not None:
            return None
        if self.before == self.gold:
            return "still right" if self.answer.choice == self.gold else "broken"
        return "fixed" if self.answer.choice == self.gold else "still wrong"

    @property
    def row(self) -> dict[str, Any]:
        graded: dict[str, Any] = {"score": self.score, "outcome": self.outcome}
        if self.gold is not None:
            graded |= {"gold": self.gold, "before": self.before, "change": self.change}
        return {"trace_id": self.trace.id, "classifier": self.classifier} | self.answer.model_dump() | graded


def try_definition(
    store: Store,
    definition: Definition | Version,
    traces: Sequence[Trace] | int = 5,
    connection: str | None = None,
    wanted: TraceFilter | None = None,
) -> list[Tried]:
    """Ask about these traces, or this many of the newest that `wanted` matches. Stores no answer."""
    if not 1 <= (traces if isinstance(traces, int) else len(traces)) <= MAX_TRIED:
        raise InputError(f"A test takes 1 to {MAX_TRIED} traces. For more, save the classifier and run it.")
    if isinstance(traces, int):
        traces = get_traces(store, recent_trace_keys(store, wanted or TraceFilter(), traces))
        if not traces and wanted and recent_trace_keys(store, TraceFilter(), 1):
            raise InputError("No trace with text matches. Change the text to look for, or the dataset.")
        if not traces:
            raise InputError(
                "There are no traces with text to test on.", Remedy("To add some", "import", "FILE")
            )
    with open_asker(store, [definition], connection) as asker, ThreadPoolExecutor(asker.concurrency) as pool:
        try:
            keys = [trace.key if isinstance(trace, StoredTrace) else 0 for trace in traces]
            stored = asker.stored_answers(keys)
            answers = list(
                pool.map(lambda one, key: asker.ask(one, None, stored.get((key, 0)))[0], traces, keys)
            )
        finally:
            asker.stop()
    asked = asker.definitions[0]

    def floor(answer: Answer) -> float | None:
        return (
            definition.floor_for(answer.choice) if isinstance(definition, Version) else asked.min_confidence
        )

    return [
        Tried(
            classifier=asked.key,
            trace=trace,
            answer=answer,
            score=score_of(asked, answer, asked.expect),
            outcome=outcome_of(asked, answer, asked.expect, floor(answer)),
        )
        for trace, answer in zip(traces, answers, strict=True)
    ]


def try_connection(store: Store, name: str) -> tuple[bool, str]:
    """Test a connection with one small question. Return whether it works, and a sentence for the user.

    A route that turns the question away costs nothing, so the others are tried, and the right one is remembered.
    """
    connection = find_connection(store, name)
    expected = connection.api_for(connection.engine_for())
    allowed = [
        api for api in API_NAMES if connection.fixed_engine in (None, "llm" if api == "chat" else "decisions")
    ]
    first_error = None
    with ExitStack() as stack:
        _, ledger = open_ledger(store, "test", None, stack)
        for api in dict.fromkeys([expected, *allowed]):
            try:
                engine = open_engine(store, Route(connection, api, connection.model), stack)
                (answer,) = engine.ask(evidence_of(_PROBE_TRACE, _PROBE), [_PROBE], ledger)
            except AccessError as error:
                answer = Answer(error=str(error))
                if api == expected:
                    return False, str(error)
            if answer.error is None:
                remember_api(store, connection, api)
                gives = (
                    "with probabilities"
                    if answer.probabilities
                    else "without probabilities, so it has no confidence"
                )
                took = duration(answer.duration_ms)
                return True, f"{answer.model} answered in {took} on {API_NAMES[api]}, {gives}."
            first_error = first_error or answer.error
            if api == expected and not WRONG_ROUTE.match(answer.error):
                return False, answer.error
    others = " No other route answered either." if len(allowed) > 1 else ""
    return False, f"{first_error}".rstrip(".") + f".{others}"
