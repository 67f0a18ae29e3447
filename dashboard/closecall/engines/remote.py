"""What the engines that call a provider share: excerpts, shrinking, the time budget and the bill."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from closecall.engines.combining import combine
from closecall.engines.evidence import Evidence
from closecall.engines.excerpts import BYTES_PER_TOKEN, MAX_EXCERPTS, Excerpt, excerpts_of, size_of
from closecall.engines.failures import CallError, TooLongError, scrub
from closecall.engines.labels import skip_if_no_match
from closecall.engines.prices import cost_of
from closecall.engines.transport import Clock, Transport, timed_out
from closecall.model.connections import Estimate
from closecall.model.definitions import Definition
from closecall.model.results import Answer

# Jev 1.13's limit. A smaller model says so, and the excerpts shrink.
CONTEXT_TOKENS = 32_000
_SMALLEST_ROOM = 400
_MAX_COUNT = 10**8


@dataclass(frozen=True)
class Reply:
    answers: list[Answer]
    body: dict[str, Any]  # For its model and usage.


@dataclass(frozen=True)
class _Reading:
    excerpt: Excerpt
    reply: Reply


class RemoteEngine(ABC):
    def __init__(self, transport: Transport, model: str) -> None:
        self.transport = transport
        self.model = model

    @abstractmethod
    def batches(self, definitions: Sequence[Definition]) -> list[list[int]]:
        """The positions of the definitions that can share each request."""

    @abstractmethod
    def question_tokens(self, definition: Definition) -> int: ...

    @abstractmethod
    def tokens(self, state: dict[str, Any], definitions: Sequence[Definition]) -> tuple[int, int]:
        """A generous guess at one request's input and output tokens."""

    @abstractmethod
    def read(self, state: dict[str, Any], definitions: Sequence[Definition], clock: Clock) -> Reply:
        """One request about one excerpt."""

    def estimate(self, evidence: Evidence, definitions: Sequence[Definition]) -> Estimate:
        total = Estimate()
        for excerpt in excerpts_of(evidence, self._room(definitions)):
            sent, received = self.tokens(excerpt.state, definitions)
            cost = cost_of(self.transport.connection, self.model, sent, received)
            total += Estimate(calls=1, tokens=sent + received, cost=cost)
        return total

    def ask(self, evidence: Evidence, definitions: Sequence[Definition]) -> list[Answer]:
        """An answer for each definition of one batch. A failed call is an answer with an error."""
        clock = Clock(max(definition.timeout_ms for definition in definitions))
        readings: list[_Reading] = []
        error = None
        try:
            self._read_excerpts(evidence, definitions, clock, readings)
        except CallError as failure:
            error = str(failure)

        elapsed = round(clock.elapsed_ms, 1)
        lengths = [size_of(reading.excerpt.state) for reading in readings]
        shared = {"duration_ms": elapsed, "model": _resolved_model(readings, self.model)}
        if error is None:
            shared["turns_omitted"] = len(evidence.turns) - sum(len(r.excerpt.turns) for r in readings)
            shared["turns_cut"] = len({part for reading in readings for part in reading.excerpt.cut})
        answers = []
        for place, (definition, bill) in enumerate(
            zip(definitions, self._bills(readings, definitions), strict=True)
        ):
            if error is not None:
                answer = Answer(error=error)
            elif definition.timeout_ms < min(elapsed, clock.timeout_ms):  # It shared a more patient request.
                answer = Answer(error=timed_out(definition.timeout_ms))
            else:
                answer = combine(definition, [reading.reply.answers[place] for reading in readings], lengths)
            details = answer.details | ({"excerpts": len(readings)} if len(readings) > 1 else {})
            answer = answer.model_copy(update={**shared, **bill, "details": details})
            answers.append(skip_if_no_match(definition, answer))
        return answers

    def _room(self, definitions: Sequence[Definition]) -> int:
        longest = max(map(self.question_tokens, definitions))
        return max((CONTEXT_TOKENS - longest) * BYTES_PER_TOKEN, 10 * _SMALLEST_ROOM)

    def _read_excerpts(
        self, evidence: Evidence, definitions: Sequence[Definition], clock: Clock, readings: list[_Reading]
    ) -> None:
        """Fills `readings` as it goes, so that what was paid for is billed even if a later excerpt fails."""
        room = self._room(definitions)
        waiting = excerpts_of(evidence, room)
        while waiting:
            excerpt = waiting.pop(0)
            try:
                readings.append(_Reading(excerpt, self.read(excerpt.state, definitions, clock)))
            except TooLongError:
                room = min(room, size_of(excerpt.state)) // 2
                if room < _SMALLEST_ROOM:
                    raise
                start = readings[-1].excerpt.turns.stop if readings else 0
                waiting = excerpts_of(evidence, room, start, MAX_EXCERPTS - len(readings))

    def _bills(self, readings: list[_Reading], definitions: Sequence[Definition]) -> list[dict[str, Any]]:
        """Equal shares that add up to what the requests used."""
        count = len(definitions)
        bills: list[dict[str, Any]] = [{} for _ in definitions]
        if not readings:
            return bills
        sent, received, costs = zip(*(self._usage(reading, definitions) for reading in readings), strict=True)
        for place, bill in enumerate(bills):
            for name, counts in (("input_tokens", sent), ("output_tokens", received)):
                if None not in counts:
                    bill[name] = sum(counts) // count + (place < sum(counts) % count)
            if None not in costs:
                bill["cost"] = sum(costs) / count
        return bills

    def _usage(
        self, reading: _Reading, definitions: Sequence[Definition]
    ) -> tuple[int | None, int | None, float | None]:
        usage = reading.reply.body.get("usage")
        usage = usage if isinstance(usage, dict) else {}
        sent = _count(usage.get("input_tokens", usage.get("prompt_tokens")))
        received = _count(usage.get("output_tokens", usage.get("completion_tokens")))
        # A missing count is guessed, or a spending cap would never be reached.
        guessed_sent, guessed_received = self.tokens(reading.excerpt.state, definitions)
        cost = cost_of(
            self.transport.connection,
            self.model,
            guessed_sent if sent is None else sent,
            guessed_received if received is None else received,
        )
        if (charged := number_in(usage.get("cost"), _MAX_COUNT)) is not None:
            # With the user's own provider key, OpenRouter reports only its fee.
            cost = charged + (cost or 0.0) if usage.get("is_byok") else charged
        return sent, received, cost


def number_in(value: Any, highest: float) -> float | None:
    """The value, if it is a number from 0 to `highest`."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if is_number and 0 <= value <= highest else None


def tokens_in(value: Any) -> int:
    return -(-size_of(value) // BYTES_PER_TOKEN)


def undeclared(label: Any) -> CallError:
    return CallError(f"Undeclared label: the model answered {scrub(json.dumps(label, ensure_ascii=False))}")


def _count(value: Any) -> int | None:
    number = number_in(value, _MAX_COUNT)
    return None if number is None else int(number)


def _resolved_model(readings: list[_Reading], requested: str) -> str | None:
    """None when nothing answered, so that an outage does not look like a change of model."""
    if not readings:
        return None
    model = readings[-1].reply.body.get("model")
    return scrub(model) if isinstance(model, str) and model else requested
