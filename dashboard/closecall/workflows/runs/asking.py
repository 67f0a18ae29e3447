"""The one way to put questions to a model, for runs, the editor, suites and the API."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from closecall.engines.chat import ChatEngine
from closecall.engines.decisions import DecisionsEngine
from closecall.engines.evidence import Evidence, evidence_of
from closecall.engines.failures import StoppedError
from closecall.engines.function import FunctionClassifier
from closecall.engines.ledger import Ledger
from closecall.engines.remote import RemoteEngine
from closecall.engines.transport import Transport
from closecall.model.classifiers import Version
from closecall.model.connections import Estimate, Route
from closecall.model.decide import reason_to_review
from closecall.model.definitions import Definition, Stage
from closecall.model.results import Answer
from closecall.model.runs import Purpose
from closecall.model.traces import Trace
from closecall.store.classifiers.answerers import bind, may_answer
from closecall.store.classifiers.definitions import resolve
from closecall.store.classifiers.relabelling import todays_names
from closecall.store.engine.sql import Store
from closecall.store.improve import learned_model
from closecall.store.results.stored import stored_answers
from closecall.store.runs.journal import Journal
from closecall.workflows.classifiers.functions import function_classifier
from closecall.workflows.keys import key_of
from closecall.workflows.runs.cascades import (
    combine_answers,
    member_of,
    share_passed_on,
    stage_floors,
)
from closecall.workflows.runs.connections import (
    ADD_CONNECTION,
    NoConnectionError,
    chat_connection,
    find_connection,
    route_for,
)
from closecall.workflows.runs.versions import other_model_error

if TYPE_CHECKING:
    from closecall.engines.learned import LearnedClassifier
    from closecall.engines.local import LocalClassifier

_DRAFT_TIMEOUT_MS = 120_000
WRONG_ROUTE = re.compile(r"HTTP (40[045]|422|50[01])|Malformed")


AnswersByPosition = dict[int, Answer]
_NOT_STORED = Answer(error="This classifier has no stored answer for this trace, and no definition to run.")


class _Request(NamedTuple):
    engine: RemoteEngine
    evidence: Evidence
    positions: list[int]


class Asker:
    """Asks a list of classifiers about traces. `open_asker` makes one, which threads can share.

    The classifiers that cascades pass on to, and those that learned classifiers correct, are
    its `members`. Their positions follow those of the ones given.
    """

    def __init__(
        self,
        store: Store,
        asked: Sequence[Definition | Version],
        connection: str | None,
        purpose: Purpose,
        cap: float | None,
        stack: ExitStack,
    ) -> None:
        self.definitions = [one.asked if isinstance(one, Version) else resolve(store, one) for one in asked]
        # None where no provider is asked.
        self.routes = [
            route_for(store, definition, connection) if definition.is_remote else None
            for definition in self.definitions
        ]
        self._store, self._asked, self._given = store, list(asked), range(len(asked))
        self._members: dict[int, list[int]] = {}
        # The list grows as members join it, and a cascade's member may be a learned classifier with its own.
        for position, definition in enumerate(self.definitions):
            if refs := [stage.ref for stage in definition.stages] or definition.corrects:
                self._members[position] = [self._position_of(member_of(store, ref)) for ref in refs]
        self.stage_floors = {
            position: stage_floors(store, self.definitions[position]) for position in self._members
        }
        self._learned = {
            position: learned_classifier(store, self._asked[position], self.definitions[position])
            for position in self._members
            if self.definitions[position].corrects
        }
        self._engines = {
            route: open_engine(store, route, stack) for route in dict.fromkeys(filter(None, self.routes))
        }
        self._local: dict[int, FunctionClassifier | LocalClassifier] = {
            position: function_classifier(store, item)
            if self.definitions[position].function
            else _local_classifier(store, item, self.definitions[position])
            for position, item in enumerate(self._asked)
            if self.definitions[position].function or self.definitions[position].engine == "local"
        }
        self.journal, self.ledger = open_ledger(store, purpose, cap, stack)

    @property
    def members(self) -> list[Version]:
        return [self._version(position) for position in range(len(self._given), len(self._asked))]

    def bound(self, versions: list[Version]) -> list[Version]:
        """Bind each version to the model that answers it, and return the versions to store answers under."""
        return [
            bind(self._store, version, route.answerer)
            if route and version.answerer != route.answerer
            else version
            for version, route in zip([*versions, *self.members], self.routes, strict=True)
        ]

    def stored_answers(self, keys: list[int]) -> dict[tuple[int, int], AnswersByPosition]:
        """Return the stored answers of members, by trace and trial, so none is paid for twice."""
        found: dict[tuple[int, int], AnswersByPosition] = {}
        for position in {position for positions in self._members.values() for position in positions}:
            for stored in stored_answers(self._store, self._version(position), keys):
                found.setdefault((stored.trace_key, stored.trial), {})[position] = stored.answer
        return found

    @property
    def concurrency(self) -> int:
        """The number of threads that keeps the providers busy without swamping them."""
        return min((_threads_for(engine.transport) for engine in self._engines.values()), default=1)

    @property
    def waiting(self) -> str | None:
        """Why requests are being held back just now, or None if they are not."""
        return next(filter(None, (engine.transport.waiting for engine in self._engines.values())), None)

    def ask(
        self, trace: Trace, only: Sequence[int] | None = None, known: AnswersByPosition | None = None
    ) -> list[Answer]:
        """Return an answer from each classifier, or from the positions in `only`. A failed call has an `error`.

        Raises `AccessError` for a bad key or spent credit, and `StoppedError` at the cap or after `stop`.
        """
        positions = self._given if only is None else only
        answers = dict(self.each_answer(trace, positions, known=known))
        return [answers[position] for position in positions]

    def each_answer(
        self,
        trace: Trace,
        positions: Sequence[int],
        is_wanted: Callable[[], bool] = lambda: True,
        known: AnswersByPosition | None = None,
    ) -> Iterator[tuple[int, Answer]]:
        """Yield answers as they come, members' too, so that a stop loses none that was paid for."""
        if self.ledger.is_stopped or not is_wanted():
            raise StoppedError("Stopped before the model was asked.")
        heard = dict(known or {})  # By today's names.

        def hear(answers: Iterable[tuple[int, Answer]]) -> Iterator[tuple[int, Answer]]:
            for position, answer in answers:
                asked = self._asked[position]
                heard[position] = answer.renamed(asked.todays_names) if isinstance(asked, Version) else answer
                yield position, answer

        def ask_members(members: list[int], payer: str) -> Iterator[tuple[int, Answer]]:
            wanted = [one for one in members if one not in heard and self._version(one).definition]
            yield from hear(
                self._ask_models(trace, [one for one in wanted if one not in self._members], is_wanted, payer)
            )
            for member in filter(self._members.__contains__, wanted):
                yield from hear(combine(member))

        def combine(position: int) -> Iterator[tuple[int, Answer]]:
            definition, members = self.definitions[position], self._members[position]
            if learned := self._learned.get(position):
                yield from ask_members(members, definition.key)
                yield (
                    position,
                    learned.classify(trace, [heard.get(member, _NOT_STORED) for member in members]),
                )
                return
            answers = []
            for stage, member in zip(definition.stages, members, strict=True):
                yield from ask_members([member], definition.key)
                answers.append(heard.get(member, _NOT_STORED))
                if self._accepts(position, stage, member, trace, answers[-1]):
                    break
            yield position, combine_answers(definition, answers)

        yield from hear(
            self._ask_models(trace, [one for one in positions if one not in self._members], is_wanted)
        )
        for position in filter(self._members.__contains__, positions):
            yield from combine(position)

    def estimate(self, questions: Iterable[tuple[Trace, Sequence[int], AnswersByPosition]]) -> Estimate:
        """Estimate the cost of questions. Each is a trace, the positions to ask, and its stored answers."""
        by_chance: dict[float, Estimate] = defaultdict(Estimate)
        for trace, positions, known in questions:
            by_chance[1] += self._estimate(trace, [one for one in positions if one not in self._members])
            had = {*positions, *known}
            for position in filter(self._members.__contains__, positions):
                if position in self._learned:
                    by_chance[1] += self._estimate(trace, self._unanswered(self._members[position], had))
                    continue
                chance = 1.0
                for stage, member in zip(
                    self.definitions[position].stages, self._members[position], strict=True
                ):
                    if member in known and self._accepts(position, stage, member, trace, known[member]):
                        break
                    if member not in known:
                        by_chance[chance] += self._estimate(trace, self._unanswered([member], had))
                        chance *= share_passed_on(self.stage_floors[position].get(stage.ref))
        return sum((estimate.times(chance) for chance, estimate in by_chance.items()), Estimate())

    def _unanswered(self, members: list[int], had: set[int]) -> list[int]:
        """Return the members that must be asked, with a learned one's sources in its place."""
        return [
            one
            for member in members
            if member not in had
            for one in self._members.get(member, [member])
            if one not in had
        ]

    def stop(self) -> None:
        """Stop sending. Requests under way finish, and `ask` then raises `StoppedError`."""
        self.ledger.stop()

    def _accepts(self, cascade: int, stage: Stage, member: int, trace: Trace, answer: Answer) -> bool:
        """Whether a stage keeps its answer, by the rule of `decide`. The last stage keeps every answer."""
        floor = self.stage_floors[cascade].get(stage.ref)
        return stage.floor is None or not reason_to_review(
            floor, self._version(member), answer, trace.dataset
        )

    def _version(self, position: int) -> Version:
        version = self._asked[position]
        assert isinstance(version, Version)
        return version

    def _position_of(self, member: Version) -> int:
        """Return a cascade member's position, and add the member unless it is asked on that route already."""
        definition = member.outline
        route = route_for(self._store, definition) if member.definition and definition.is_remote else None
        for position, other in enumerate(self._asked):
            if isinstance(other, Version) and (other.id, self.routes[position]) == (member.id, route):
                return position
        if route and not may_answer(self._store, member.id, route.answerer):
            raise other_model_error(member, route.answerer)
        self._asked.append(member)
        self.definitions.append(definition)
        self.routes.append(route)
        return len(self._asked) - 1

    def _ask_models(
        self, trace: Trace, positions: Sequence[int], is_wanted: Callable[[], bool], payer: str | None = None
    ) -> Iterator[tuple[int, Answer]]:
        requests = list(self._requests(trace, positions))
        for position in set(positions).difference(*(request.positions for request in requests)):
            local = self._local.get(position)
            yield position, local.classify(trace) if local else _no_evidence(self.definitions[position])
        for engine, evidence, batch in requests:
            definitions = [self.definitions[position] for position in batch]
            yield from zip(
                batch, engine.ask(evidence, definitions, self.ledger, is_wanted, payer), strict=True
            )

    def _estimate(self, trace: Trace, positions: Sequence[int]) -> Estimate:
        total = Estimate()
        for engine, evidence, batch in self._requests(trace, positions):
            total += engine.estimate(evidence, [self.definitions[position] for position in batch])
        return total

    def _requests(self, trace: Trace, positions: Sequence[int]) -> Iterator[_Request]:
        """Group classifiers into requests. They share one if their engine and evidence are the same."""
        groups: list[_Request] = []
        for position in positions:
            route = self.routes[position]
            if route is None or not (evidence := evidence_of(trace, self.definitions[position])):
                continue
            engine = self._engines[route]
            if group := next((g for g in groups if (g.engine, g.evidence) == (engine, evidence)), None):
                group.positions.append(position)
            else:
                groups.append(_Request(engine, evidence, [position]))
        for engine, evidence, members in groups:
            for batch in engine.batches([self.definitions[position] for position in members]):
                yield _Request(engine, evidence, [members[index] for index in batch])


@contextmanager
def open_asker(
    store: Store,
    definitions: Sequence[Definition | Version],
    connection: str | None = None,
    purpose: Purpose = "test",
    cap: float | None = None,
) -> Iterator[Asker]:
    """Open an `Asker`, resolving every connection, model and key. A trained classifier needs its `Version`.

    Its calls are in the ledger, under `purpose`, when the block ends. Its answers are the caller's to store.
    """
    with ExitStack() as stack:
        yield Asker(store, definitions, connection, purpose, cap, stack)


def ask_for_json(
    store: Store, instructions: str, text: str, schema: dict[str, Any], connection: str | None = None
) -> dict[str, Any]:
    """Ask a chat model for a JSON object. Validate the reply, since some servers ignore the schema.

    Raises `NoConnectionError` without a chat connection, and another `ClosecallError` if the call fails.
    """
    chosen = find_connection(store, connection) if connection else chat_connection(store)
    if chosen is None or chosen.engine_for() != "llm":
        raise NoConnectionError("This needs a connection to a chat model.", ADD_CONNECTION)
    with ExitStack() as stack:
        engine = open_engine(store, Route(chosen, "chat", chosen.model), stack)
        assert isinstance(engine, ChatEngine)
        _, ledger = open_ledger(store, "suggest", None, stack)
        with ledger.tab([], None) as tab:
            tab.timeout_ms = _DRAFT_TIMEOUT_MS
            return engine.ask_for_json(instructions, text, schema, tab)


def open_ledger(
    store: Store, purpose: Purpose, cap: float | None, stack: ExitStack
) -> tuple[Journal, Ledger]:
    journal = stack.enter_context(closing(Journal(store)))
    ledger = Ledger(purpose, journal.note, cap)
    stack.callback(ledger.stop)
    return journal, ledger


def open_engine(store: Store, route: Route, stack: ExitStack) -> RemoteEngine:
    transport = stack.enter_context(closing(Transport(route, key_of(store, route.connection))))
    return ChatEngine(transport) if route.api == "chat" else DecisionsEngine(transport)


def learned_classifier(
    store: Store, asked: Definition | Version, definition: Definition
) -> "LearnedClassifier":
    from closecall.engines.learned import LearnedClassifier

    names = todays_names(store, definition.question_key)
    labels = (
        asked.labels
        if isinstance(asked, Version)
        else [names.get(label, label) for label in definition.labels]
    )
    return LearnedClassifier(definition, learned_model(store, definition.key, definition.learned), labels)


def _local_classifier(store: Store, asked: Definition | Version, definition: Definition) -> "LocalClassifier":
    # Imported late, because they load onnxruntime.
    from closecall.engines.local import LocalClassifier
    from closecall.workflows.builtin.running import local_classifier

    return local_classifier(store, asked) if isinstance(asked, Version) else LocalClassifier(definition)


def _no_evidence(definition: Definition) -> Answer:
    return Answer(error=f"Nothing to read: the trace has no {' or '.join(definition.evidence_used)}")


def _threads_for(transport: Transport) -> int:
    if transport.requests_per_minute is None:
        return 4 if transport.route.connection.on_this_machine else 8
    seconds_a_call = 5 if transport.route.api == "chat" else 1.6
    return min(max(math.ceil(transport.requests_per_minute / 60 * seconds_a_call), 2), 64)
