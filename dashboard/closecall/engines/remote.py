"""What the engines that call a provider share: excerpts, shrinking, the time budget and the bill."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from closecall.engines.evidence import Evidence
from closecall.engines.excerpts import BYTES_PER_TOKEN, MAX_EXCERPTS, Excerpt, combine, excerpts_of, size_of
from closecall.engines.failures import CallError, TooLongError, scrub
from closecall.engines.labels import skip_if_no_match
from closecall.engines.ledger import Ledger, Tab
from closecall.engines.prices import Tokens, cost_of
from closecall.engines.transport import Transport, timed_out
from closecall.model.connections import Estimate
from closecall.model.definitions import Definition
from closecall.model.results import MAY_BE_BILLED, Answer

# Jev 1.13's limit. A smaller model says so or is found out, and the excerpts shrink.
CONTEXT_TOKENS = 32_000
_GEMINI_DECISION_CONTEXT_TOKENS = 262_000
_SMALLEST_ROOM = 400


class Reply(NamedTuple):
    answers: list[Answer]
    body: dict[str, Any]  # For its model.


class _Reading(NamedTuple):
    excerpt: Excerpt
    reply: Reply


class RemoteEngine(ABC):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.model = transport.route.model
        is_gemini = "gemini-decision" in self.model
        self._usual_context = _GEMINI_DECISION_CONTEXT_TOKENS if is_gemini else CONTEXT_TOKENS
        self._context_tokens: int | None = None  # A smaller limit, once a reply has shown one.

    @abstractmethod
    def batches(self, definitions: Sequence[Definition]) -> list[list[int]]:
        """The positions of the definitions that can share each request."""

    @abstractmethod
    def question_tokens(self, definition: Definition) -> int: ...

    @abstractmethod
    def tokens(self, state: dict[str, Any], definitions: Sequence[Definition]) -> Tokens:
        """A generous guess at one request's input and output tokens."""

    @abstractmethod
    def read(self, state: dict[str, Any], definitions: Sequence[Definition], tab: Tab) -> Reply:
        """One request about one excerpt."""

    def estimate(self, evidence: Evidence, definitions: Sequence[Definition]) -> Estimate:
        return self._estimate(excerpts_of(evidence, self._room(definitions)), definitions)

    def ask(
        self,
        evidence: Evidence,
        definitions: Sequence[Definition],
        ledger: Ledger,
        is_wanted: Callable[[], bool] = lambda: True,
        payer: str | None = None,
    ) -> list[Answer]:
        """An answer for each definition of one batch. A failed call is an answer with an error.

        The definitions share the cost, unless it is a `payer`'s, as that of a cascade.
        """
        readings: list[_Reading] = []
        error = None
        excerpts = excerpts_of(evidence, self._room(definitions))
        keys = [payer] if payer else [definition.key for definition in definitions]
        with ledger.tab(keys, self._estimate(excerpts, definitions).cost, is_wanted) as tab:
            tab.timeout_ms = max(definition.timeout_ms for definition in definitions)
            try:
                self._read_excerpts(evidence, excerpts, definitions, tab, readings)
            except CallError as failure:
                error = str(failure)

        elapsed = round(tab.elapsed_ms, 1)
        lengths = [size_of(reading.excerpt.state) for reading in readings]
        shared = {"duration_ms": elapsed, "model": _resolved_model(readings, self.model)}
        if error is None:
            shared["turns_omitted"] = len(evidence.turns) - sum(len(r.excerpt.turns) for r in readings)
            shared["turns_cut"] = len({part for reading in readings for part in reading.excerpt.cut})
        noted: dict[str, Any] = {"excerpts": len(readings)} if len(readings) > 1 else {}
        if error is not None and (tab.may_be_billed or (tab.usages and not readings)):
            noted[MAY_BE_BILLED] = True
        answers = []
        for place, definition in enumerate(definitions):
            if error is not None:
                answer = Answer(error=error)
            elif definition.timeout_ms < min(elapsed, tab.timeout_ms):  # It shared a more patient request.
                answer = Answer(error=timed_out(definition.timeout_ms))
            else:
                answer = combine(definition, [reading.reply.answers[place] for reading in readings], lengths)
            bill = _share_of(tab, place, len(definitions))
            answer = answer.but(**{**shared, **bill, "details": answer.details | noted})
            answers.append(skip_if_no_match(definition, answer))
        return answers

    def _estimate(self, excerpts: list[Excerpt], definitions: Sequence[Definition]) -> Estimate:
        total = Estimate()
        for excerpt in excerpts:
            tokens = self.tokens(excerpt.state, definitions)
            cost = cost_of(self.transport.route, tokens)
            total += Estimate(calls=1, tokens=sum(tokens), cost=cost)
        return total

    def _room(self, definitions: Sequence[Definition]) -> int:
        longest = max(map(self.question_tokens, definitions))
        least = _SMALLEST_ROOM if self._context_tokens else 10 * _SMALLEST_ROOM
        return max(((self._context_tokens or self._usual_context) - longest) * BYTES_PER_TOKEN, least)

    def _read_excerpts(
        self,
        evidence: Evidence,
        waiting: list[Excerpt],
        definitions: Sequence[Definition],
        tab: Tab,
        readings: list[_Reading],
    ) -> None:
        """Fills `readings` as it goes, so that the model is known even if a later excerpt fails."""
        room = self._room(definitions)
        while waiting:
            excerpt = waiting.pop(0)
            try:
                readings.append(_Reading(excerpt, self.read(excerpt.state, definitions, tab)))
            except TooLongError as error:
                if error.context_tokens:  # Remembered, so that the next trace is not sent whole first.
                    self._context_tokens = min(
                        error.context_tokens, self._context_tokens or self._usual_context
                    )
                size, fitting = min(room, size_of(excerpt.state)), self._room(definitions)
                room = fitting if fitting < size else size // 2
                if room < _SMALLEST_ROOM:
                    raise
                start = readings[-1].excerpt.turns.stop if readings else 0
                waiting = excerpts_of(evidence, room, start, MAX_EXCERPTS - len(readings))


def _share_of(tab: Tab, place: int, sharers: int) -> dict[str, Any]:
    """Equal shares that add up to what the requests used."""
    if not tab.usages:
        return {}
    sent, received, costs = zip(*tab.usages, strict=True)
    share: dict[str, Any] = {} if None in costs else {"cost": sum(costs) / sharers}
    for name, counts in (("input_tokens", sent), ("output_tokens", received)):
        if None not in counts:
            share[name] = sum(counts) // sharers + (place < sum(counts) % sharers)
    return share


def tokens_in(value: Any) -> int:
    return -(-size_of(value) // BYTES_PER_TOKEN)


def undeclared(label: Any) -> CallError:
    return CallError(f"Undeclared label: the model answered {scrub(json.dumps(label, ensure_ascii=False))}")


def _resolved_model(readings: list[_Reading], requested: str) -> str | None:
    """None when nothing answered, so that an outage does not look like a change of model."""
    if not readings:
        return None
    model = readings[-1].reply.body.get("model")
    return scrub(model) if isinstance(model, str) and model else requested
