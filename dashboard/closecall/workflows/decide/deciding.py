"""Classifies one trace, or takes its answer, and says whether the floor in force accepts it."""

import logging
import threading
import time
import uuid
import weakref
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from closecall.importers.traces.messages import finished_trace, read_messages
from closecall.importers.traces.values import as_text
from closecall.model.base import now
from closecall.model.classifiers import (
    OUT_OF_REACH,
    Floor,
    FloorStatus,
    Version,
    parse_reference,
)
from closecall.model.decide import (
    MOST_WAITING,
    UNANSWERED,
    Decision,
    DecisionRequest,
    Reason,
    reason_to_review,
)
from closecall.model.definitions import listed
from closecall.model.errors import ClosecallError, ConflictError, InputError, Remedy
from closecall.model.results import ANSWERED_BY, Answer, sureness_of
from closecall.model.runs import Call
from closecall.model.samples import FrozenScope
from closecall.model.traces import StoredTrace, Trace
from closecall.model.values import rounded_down
from closecall.store.classifiers.catalog import find_classifier, find_version
from closecall.store.decide import Presence, add_decided, add_late_answers, look_up
from closecall.store.engine.leases import Lease
from closecall.store.engine.sql import Store
from closecall.store.improve import learned_model
from closecall.store.results.stored import stored_answers
from closecall.workflows.decide.given import take_answer
from closecall.workflows.floors.in_force import update_floors
from closecall.workflows.keys import key_of
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.runs.asking import Asker, open_asker
from closecall.workflows.runs.versions import version_in_production, versions_to_run

_log = logging.getLogger(__name__)

Answers = list[
    tuple[Version, Answer]
]  # The classifier's own answer is last, after those of a cascade's stages.


class _OpenAsker:
    """An asker that stays open between calls, and with it its connection. It closes when its last user is done."""

    def __init__(self, store: Store, version: Version) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        self.asker: Asker = stack.enter_context(open_asker(store, [version], purpose="decide"))
        keys = [key_of(store, route.connection) for route in filter(None, self.asker.routes)]
        self.identity = (version.id, self.asker.definitions, self.asker.routes, self.asker.stage_floors, keys)


@dataclass(frozen=True)
class _Production:
    """All that a call needs to know about one classifier, until a classifier, floor or connection is written."""

    read_at: Presence
    floor: Floor | None
    versions: list[Version]  # The one that answers, then any that it passes on to.
    usual_models: dict[str, str | None]  # By key, for a given answer that names none.
    open_asker: _OpenAsker | None

    @contextmanager
    def ended_calls(self) -> Iterator[list[Call]]:
        with ExitStack() as stack:
            yield stack.enter_context(self.open_asker.asker.journal.handing_over()) if self.open_asker else []


class Decider:
    """Decides on traces. It reads each floor's stored status and never works one out. Threads can share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[tuple[str, bool], _Production] = {}
        self._loading: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._places = threading.BoundedSemaphore(MOST_WAITING)
        self._late: set[threading.Thread] = set()
        self._has_started = False

    def decide(self, request: DecisionRequest) -> Decision:
        deadline, trace = time.monotonic() + request.timeout, _trace_of(request)
        with ExitStack() as held:
            # A turn that is free is taken before the trace is looked up, which then need not be done twice.
            has_turn = request.answer is None and self._take_turn(request, trace, held, 0)
            before = self._look_up(request, trace)
            if _is_final(before):
                return self._conclude(request, trace, before)
            production = self._production(request, before)
            given = self._given_to_members(request, production)
            if not production.open_asker or production.versions[0].id in before.answered_by:
                return self._conclude(request, trace, before)
            members = list(enumerate(production.versions))[1:]
            if members and all(position in given or not one.definition for position, one in members):
                # Every member's answer is given or stored, so there is no model to wait for.
                answers = self._answers(production, before.trace or trace, given)
                return self._conclude(request, trace, before, answers, production)
            if not (before.trace or trace).conversation:
                raise InputError(
                    "There is nothing to classify. Give input, output or messages, or an answer."
                )
            if not self._places.acquire(blocking=False):
                return self._conclude(request, trace, before, unanswered="busy")
            held.callback(self._places.release)
            if not has_turn:
                has_turn = self._take_turn(request, trace, held, max(deadline - time.monotonic(), 0))
                before = self._look_up(request, trace)
                production = self._production(request, before)
                if not has_turn or _is_final(before) or production.versions[0].id in before.answered_by:
                    return self._conclude(request, trace, before, unanswered="timeout")
                given = self._given_to_members(request, production)
            asking = self._ask(production, before.trace or trace, given)
            if wait([asking], max(deadline - time.monotonic(), 0)).done:
                return self._conclude(request, trace, before, asking.result(), production)
            decision = self._conclude(request, trace, before, unanswered="timeout")
            self._store_when_answered(production, trace, asking, held.pop_all())
            return decision

    def _take_turn(self, request: DecisionRequest, trace: Trace, held: ExitStack, seconds: float) -> bool:
        """Wait up to `seconds` for this trace's lease, and return whether the call may now ask the model.

        Of the calls about one trace, in any process, the first pays and the others wait for its decision.
        """
        if request.trace_id:
            subject = repr((trace.dataset, trace.id, request.classifier))
            try:
                held.callback(Lease(self._store.path, subject, seconds).release)
            except TimeoutError:
                return False
        return True

    def close(self) -> None:
        """Wait for answers that are late but paid for, and let the connections go."""
        for production in list(self._known.values()):
            if production.open_asker:
                production.open_asker.asker.stop()
        for thread in list(self._late):
            thread.join()
        self._known.clear()

    def _look_up(self, request: DecisionRequest, trace: Trace) -> Presence:
        before = look_up(self._store, trace.dataset, request.trace_id, request.classifier)
        for name in ("input", "output", "messages") if before.trace else ():
            if getattr(trace, name) and getattr(trace, name) != getattr(before.trace, name):
                raise ConflictError(
                    f"Trace {trace.id} is stored with other text, or none. Give this one an id of its own."
                )
        return before

    def _conclude(
        self,
        request: DecisionRequest,
        trace: Trace,
        before: Presence,
        paid_for: Answers | None = None,
        asked: _Production | None = None,
        unanswered: Reason = "error",
    ) -> Decision:
        """Judge the answer and store the decision. If the floor or the trace changes meanwhile, judge it again."""
        with self._store.hold():
            while not (before.decision and _is_final(before)):
                production, answers = self._production(request, before), paid_for or []
                if request.answer and not production.open_asker:
                    answers = [
                        take_answer(
                            self._store,
                            production.versions[0],
                            request.answer,
                            production.usual_models[production.versions[0].key],
                        )
                    ]
                version, answer = answers[-1] if answers else (production.versions[0], None)
                if answer:
                    answer = answer.renamed(version.todays_names)
                if before.trace and version.id in before.answered_by:
                    for stored in stored_answers(self._store, version, [before.trace.key])[:1]:
                        answer, answers = stored.answer, []
                decision = _decision(trace, production.floor, version, answer, unanswered)
                # Floors may have changed since these versions were read, and each result records the one in force.
                today = {one.key: one.classifier for one in production.versions}
                answers = [
                    (one.but(classifier=today.get(one.key, one.classifier)), given) for one, given in answers
                ]
                with (asked or production).ended_calls() as calls:
                    checked = before.but(
                        settings=production.read_at.settings, writes=production.read_at.writes
                    )
                    if saved := add_decided(
                        self._store, trace, request.classifier, answers, calls, decision, checked
                    ):
                        return saved
                before = self._look_up(request, trace)
            return before.decision

    def _given_to_members(
        self, request: DecisionRequest, production: _Production
    ) -> dict[int, tuple[Version, Answer]]:
        """Return, by position, the given answers of the classifiers that a cascade or a learned one is made of."""
        own, given = production.versions[0], dict(request.answers)
        if request.answer and own.outline.corrects:
            given[parse_reference(own.outline.corrects[0]).key] = request.answer
        positions = {
            version.key: position for position, version in enumerate(production.versions) if position
        }
        if unknown := given.keys() - positions.keys():
            made_of = f"It is made of {listed(positions)}." if positions else "Give its own as `answer`."
            raise InputError(f"answers: {own.key} does not ask {min(unknown)}. {made_of}")
        return {
            positions[key]: take_answer(
                self._store,
                member := production.versions[positions[key]],
                answer,
                production.usual_models.get(member.key),
            )
            for key, answer in given.items()
        }

    def _answers(
        self, production: _Production, trace: Trace, given: dict[int, tuple[Version, Answer]]
    ) -> Answers:
        assert production.open_asker
        asker, versions = production.open_asker.asker, production.versions
        stored = (
            asker.stored_answers([trace.key]).get((trace.key, 0), {})
            if isinstance(trace, StoredTrace)
            else {}
        )
        given = {position: one for position, one in given.items() if position not in stored}
        known = stored | {at: answer.renamed(version.todays_names) for at, (version, answer) in given.items()}
        answers = list(given.values())
        try:
            for position, answer in asker.each_answer(trace, [0], known=known):
                answers.append((versions[position], answer))
        except ClosecallError as error:
            answers.append((versions[0], Answer(error=str(error))))
            self._known.clear()  # So that a mended key is read.
        return answers

    def _ask(
        self, production: _Production, trace: Trace, given: dict[int, tuple[Version, Answer]]
    ) -> Future[Answers]:
        """Ask on a thread of its own, so that the caller can stop waiting. A pool's threads would hold up the exit."""
        future = Future[Answers]()

        def ask() -> None:
            try:
                future.set_result(self._answers(production, trace, given))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=ask, name="closecall-decide", daemon=True).start()
        return future

    def _store_when_answered(
        self, production: _Production, trace: Trace, asking: Future[Answers], held: ExitStack
    ) -> None:
        def store_answers() -> None:
            try:
                with held:
                    answers = asking.result()
                    with production.ended_calls() as calls:
                        add_late_answers(self._store, trace, answers, calls)
            except ClosecallError as error:
                _log.warning("An answer that came after its timeout was not stored: %s", error)
            finally:
                self._late.discard(threading.current_thread())

        self._late.add(thread := threading.Thread(target=store_answers, name="closecall-late", daemon=True))
        thread.start()

    def _production(self, request: DecisionRequest, before: Presence) -> _Production:
        ref, asks = request.classifier, request.answer is None
        if (known := self._known.get((ref, asks))) and known.read_at.writes == before.writes:
            return known
        with self._loading[ref], self._store.hold():
            if not self._has_started:
                # A program may have been killed between saving labels and storing what they show.
                update_floors(self._store)
                self._has_started = True
            known = self._known.get((ref, asks))
            if not known or known.read_at.writes != look_up(self._store).writes:
                known = self._known[ref, asks] = _load(self._store, ref, asks, known)
            return known


def _load(store: Store, ref: str, asks: bool, earlier: _Production | None) -> _Production:
    read_at, reference = look_up(store), parse_reference(ref)
    classifier = find_classifier(store, reference.key)
    floor = classifier.floor
    if not (asks or (classifier.definition and classifier.definition.corrects)):
        version = find_version(store, ref if reference.is_pinned else classifier.production_ref)
        # A floor that was proven on answers from no named model is not for a model that has answered since.
        is_proven = floor and version.in_production and floor.is_calibrated
        usual = version.floors_model if is_proven else _usual_model(store, version)
        return _Production(read_at, floor, [version], {version.key: usual}, None)
    if classifier.definition is None:
        raise InputError(
            f"{ref} has imported results but no definition to run. Give its answer with the trace.",
            Remedy("Or to add a definition", "add", "FILE"),
        )
    version = versions_to_run(store, [ref])[0] if reference.is_pinned else version_in_production(store, ref)
    opened = _OpenAsker(store, version)
    versions = opened.asker.bound([version])
    if earlier and earlier.open_asker and earlier.open_asker.identity == opened.identity:
        opened = earlier.open_asker
    return _Production(read_at, floor, versions, _usual_models(store, versions), opened)


def _usual_model(store: Store, version: Version) -> str | None:
    return version.floors_model or version_grading(store, version.ref, FrozenScope())[0].model


def _usual_models(store: Store, versions: list[Version]) -> dict[str, str | None]:
    """Return the model that each member's given answers are taken to be from: the one learned from, or the latest."""
    models = {one.key: _usual_model(store, one) for one in versions[1:]}
    for learned in (one.outline for one in versions if one.outline.corrects):
        sources = (parse_reference(ref).key for ref in learned.corrects)
        models |= dict(
            zip(sources, learned_model(store, learned.key, learned.learned).source_models, strict=True)
        )
    return models


def _is_final(before: Presence) -> bool:
    return before.decision is not None and before.decision.reason not in UNANSWERED


def _trace_of(request: DecisionRequest) -> Trace:
    texts: dict[str, Any] = {name: as_text(getattr(request, name)) or None for name in ("input", "output")}
    return finished_trace(
        request.trace_id or uuid.uuid4().hex,
        request.dataset,
        read_messages(request.messages),
        timestamp=request.timestamp or now(),
        metadata=request.metadata,
        **texts,
    )


def _decision(
    trace: Trace, floor: Floor | None, version: Version, answer: Answer | None, unanswered: Reason
) -> Decision:
    reason = reason_to_review(floor, version, answer, trace.dataset) if answer else unanswered
    answer = answer or Answer()
    least = floor.at(answer.choice) if floor else OUT_OF_REACH
    status = floor.status_for(answer.choice, trace.dataset) if floor else None
    return Decision(
        action="review" if reason else "accept",
        reason=reason,
        summary=f"{'Review' if reason else 'Accept'}: {_why(floor, version, answer, reason, status)}",
        trace_id=trace.id,
        dataset=trace.dataset,
        classifier=version.key,
        version=version.number,
        answered_by=answer.details.get(ANSWERED_BY),
        floor=None if least == OUT_OF_REACH else least,
        status=status,
        floor_id=floor and floor.id,
        final_label=None if reason else answer.choice,
        decided_by=None if reason else "floor",
        **answer.model_dump(include={"choice", "confidence", "probabilities", "model", "error"}),
    )


def _why(
    floor: Floor | None, version: Version, answer: Answer, reason: Reason | None, status: FloorStatus | None
) -> str:
    key, choice = version.key, answer.choice
    if reason in ("error", "skipped") or answer.error:
        return f"{key} gave no label. {answer.error or 'None fits this trace.'}"
    if reason == "timeout":
        return f"{key} did not answer in time. A late answer is stored, so a repeat of this trace id pays nothing."
    if reason == "busy":
        return f"{MOST_WAITING} calls are already waiting for a model, so {key} was not asked."
    if floor is None:
        return f"{key} has no floor, so it accepts nothing. Calibrate it, or set a floor by hand."
    if reason in ("broken", "stale"):
        return f"the floor of {key} is {reason}, so it does not accept this answer. Calibrate again."
    if reason == "other_model":
        chosen_on, came_from = (
            f"{ref} ({model})" if model else ref
            for ref, model in ((floor.ref, floor.model), (version.ref, answer.model))
        )
        if chosen_on == came_from:
            return (
                f"the model behind {answer.details.get(ANSWERED_BY)} has changed since the floor was chosen."
            )
        return f"the floor was chosen on {chosen_on}, and this answer came from {came_from}."
    if reason == "new_label":
        return f"{choice} is a label that {key} did not have when its floor was proven."
    if reason == "no_confidence":
        return f"{choice} came with no confidence."
    if floor.at(choice) == OUT_OF_REACH:
        return f"{choice} always goes to review."
    verb, kind = "is below" if reason else "meets", "unproven" if status == "by_hand" else status
    sureness = rounded_down(sureness_of(version.kind, answer))
    return f"{choice}, at {sureness}, {verb} the {kind} floor of {floor.at(choice):g}."
