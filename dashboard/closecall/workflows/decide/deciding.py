"""Classifies one trace, or takes its answer, stores both, and says whether the floor accepts it."""

import threading
import uuid
import weakref
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from closecall.engines.failures import scrub
from closecall.importers.traces.messages import finished_trace, read_messages
from closecall.importers.traces.values import as_text
from closecall.model.base import now
from closecall.model.classifiers import OUT_OF_REACH, UNCALIBRATED_FLOOR, Version
from closecall.model.connections import AccessError
from closecall.model.decide import Decision, DecisionRequest, GivenAnswer
from closecall.model.definitions import NOUL_LABELS, label_fault, listed
from closecall.model.errors import ConflictError, InputError, Remedy
from closecall.model.floors import FloorStatus
from closecall.model.results import ANSWERED_BY, Answer, meets, sureness_of
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.model.traces import StoredTrace, Trace
from closecall.model.values import SIDES, rounded_down
from closecall.store.classifiers.catalog import find_version
from closecall.store.classifiers.relabelling import todays_names
from closecall.store.data.traces import get_traces
from closecall.store.decide import add_decided, look_up, version_taking
from closecall.store.engine.sql import Store
from closecall.store.results.stored import results_for_traces
from closecall.workflows.floors.in_force import floor_in_force
from closecall.workflows.keys import key_of
from closecall.workflows.proofs.choosing import version_grading
from closecall.workflows.proofs.status import stale_reason
from closecall.workflows.runs.asking import Asker, open_asker
from closecall.workflows.runs.versions import versions_to_run


def take_answer(
    store: Store, version: Version, given: GivenAnswer, usual_model: str | None
) -> tuple[Version, Answer]:
    """An imported classifier takes new labels and models, as it does from a file."""
    answer = _read(version, given).model_copy(update={"model": given.model or usual_model})
    labels = list(dict.fromkeys(filter(None, [*answer.probabilities, answer.choice])))
    if version.definition:
        spelled = {today: written for written, today in version.todays_names.items()}
        answer = answer.renamed(
            {label: spelled.get(label, label) for label in labels if label not in version.asked.labels}
        )
    known = version.outline.labels
    new = [label for label in labels if label not in known and label not in version.labels]
    if new and (version.definition or version.kind != "choice"):
        raise InputError(f"answer: {new[0]!r} is not a label of {version.ref}. Use one of {listed(known)}.")
    if fault := next(filter(None, (label_fault(label, None) for label in new)), None):
        raise InputError(f"answer: {fault}")
    if not version.definition and (new or (given.model and given.model != usual_model)):
        version = version_taking(store, version, given.model or version.model, labels)
        answer = answer.renamed(todays_names(store, version.question))
    return version, answer


def _read(version: Version, given: GivenAnswer) -> Answer:
    if given.error:
        return Answer(error=scrub(given.error))
    choice = str(given.choice).lower() if isinstance(given.choice, bool) else given.choice
    answer = Answer(choice=choice, confidence=given.confidence, probabilities=given.probabilities)
    if version.kind == "noul":
        answer = answer.renamed(
            {label: SIDES.get(label.lower(), label) for label in [*given.probabilities, choice or ""]}
        )
        true = answer.probabilities.get("true", given.noul)
        sides = (
            answer.probabilities if true is None else dict(zip(NOUL_LABELS, (true, 1 - true), strict=True))
        )
        answer = answer.model_copy(update={"probabilities": sides, "confidence": None})
    shares = answer.probabilities
    likeliest = max(shares, key=shares.__getitem__, default=None)
    choice = answer.choice or likeliest
    if choice is None:
        raise InputError(
            f"answer: {version.key} is a {version.kind}, so give its choice or its probabilities."
        )
    # A noul's floor reads its likelier side, which would then vouch for the other.
    if version.kind == "noul" and shares and shares.get(choice, 0) < 0.5:
        raise InputError(
            f"answer: the choice {choice} is not its likelier side. `noul` is the probability of true."
        )
    return answer.model_copy(update={"choice": choice, "probability_source": "imported" if shares else None})


class OpenConnection:
    """An asker that stays open between calls, and with it its connection. It closes when its last user is done."""

    def __init__(self, store: Store, version: Version) -> None:
        self.version, stack = version, ExitStack()
        weakref.finalize(self, stack.close)
        self.asker: Asker = stack.enter_context(open_asker(store, [version], purpose="decide"))
        keys = [key_of(store, route.connection) for route in filter(None, self.asker.routes)]
        self.identity = (version.id, self.asker.definitions, self.asker.routes, self.asker.broken, keys)


@dataclass(frozen=True)
class _Standing:
    """All that a call needs to know, for as long as the database's data_version stays the same."""

    data_version: str
    versions: list[Version]  # The one that answers, then any that it passes on to.
    usual: dict[
        int, str | None
    ]  # The model that answered last, for those that are their classifier's default.
    status: FloorStatus | None
    line: OpenConnection | None


class Decider:
    """Safe to share between threads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._standings: dict[tuple[str, bool], _Standing] = {}
        self._lock = threading.Lock()

    def decide(self, request: DecisionRequest) -> Decision:
        store, trace = self._store, _trace_of(request)
        before = look_up(store, trace.dataset, request.trace_id)
        standing = self._standing(request.classifier, request.answer is None, before.data_version)
        version, before = (
            standing.versions[0],
            before.model_copy(update={"data_version": standing.data_version}),
        )
        if before.key is not None:
            trace = _same_trace(get_traces(store, [before.key])[0], trace)
            for result in results_for_traces(store, version, [before.key]):
                if result.outcome != "error":
                    return _decision(trace, version, result.answer, standing.status)
        if request.answer:
            answers = [take_answer(store, version, request.answer, standing.usual.get(version.id))]
        else:
            answers = self._ask(standing, trace)
        is_usual = all(
            standing.usual.get(one.id, "") == answer.model or answer.error for one, answer in answers
        )
        with ExitStack() as stack:
            calls = stack.enter_context(standing.line.asker.journal.handing_over()) if standing.line else []
            add_decided(store, trace, answers, calls, before, is_usual)
        version, answer = answers[-1]
        return _decision(trace, version, answer.renamed(version.todays_names), standing.status)

    def close(self) -> None:
        self._standings.clear()

    def _ask(self, standing: _Standing, trace: Trace) -> list[tuple[Version, Answer]]:
        """The classifier's own answer comes last."""
        assert standing.line
        if not trace.conversation:
            raise InputError("There is nothing to classify. Give input, output or messages, or an answer.")
        asker, answers = standing.line.asker, []
        known = (
            asker.stored_answers([trace.key]).get((trace.key, 0)) if isinstance(trace, StoredTrace) else None
        )
        try:
            for place, answer in asker.each_answer(trace, [0], known=known):
                answers.append((standing.versions[place], answer))
        except AccessError as error:
            answers.append((standing.versions[0], Answer(error=str(error))))
            self.close()  # So that a mended key is read.
        return answers

    def _standing(self, ref: str, asks: bool, data_version: str) -> _Standing:
        if (known := self._standings.get((ref, asks))) and known.data_version == data_version:
            return known
        with self._lock, self._store.hold():
            known = self._standings.get((ref, asks))
            if not known or known.data_version != look_up(self._store, "", None).data_version:
                known = self._standings[ref, asks] = self._work_out(ref, asks, known.line if known else None)
            return known

    def _work_out(self, ref: str, asks: bool, earlier: OpenConnection | None) -> _Standing:
        store, line = self._store, None
        data_version = look_up(store, "", None).data_version
        if not asks:
            versions = [find_version(store, ref)]
        else:
            line = OpenConnection(store, _version_to_ask(store, ref))
            versions = line.asker.bound([line.version])
            line = earlier if earlier and earlier.identity == line.identity else line
        subjects = [version_grading(store, version.key, FrozenScope())[0] for version in versions]
        usual = {subject.versions[0].id: subject.model for subject in subjects if subject.versions[0].results}
        return _Standing(data_version, versions, usual, floor_in_force(store, ref).status, line)


def _version_to_ask(store: Store, ref: str) -> Version:
    if find_version(store, ref).classifier.definition is None:
        raise InputError(
            f"{ref} has imported results but no definition to run. Give its answer with the trace.",
            Remedy("Or to add a definition", "add", "FILE"),
        )
    return versions_to_run(store, [ref])[0]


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


def _same_trace(stored: StoredTrace, given: Trace) -> StoredTrace:
    for name in ("input", "output", "messages"):
        if getattr(given, name) and getattr(given, name) != getattr(stored, name):
            raise ConflictError(
                f"Trace {given.id} is stored with other text, or none. Give this one an id of its own."
            )
    return stored


def _decision(trace: Trace, version: Version, answer: Answer, status: FloorStatus | None) -> Decision:
    stored = version.classifier.floor
    if status != "broken" and stale_reason(
        GradingTarget(question=version.question, version=version, model=answer.model)
    ):
        status = "stale"
    floor = stored.at(answer.choice) if stored else UNCALIBRATED_FLOOR
    accepted = status != "broken" and meets(version.kind, answer, floor)
    return Decision(
        action="accept" if accepted else "review",
        summary=f"{'Accept' if accepted else 'Review'}: {_why(version, answer, floor, status)}",
        trace_id=trace.id,
        dataset=trace.dataset,
        classifier=version.key,
        version=version.number,
        answered_by=answer.details.get(ANSWERED_BY),
        floor=floor if stored and floor != OUT_OF_REACH else None,
        status=status,
        **answer.model_dump(include={"choice", "confidence", "probabilities", "model", "error"}),
    )


def _why(version: Version, answer: Answer, floor: float, status: FloorStatus | None) -> str:
    sureness = sureness_of(version.kind, answer)
    if answer.error is not None or answer.skipped:
        return f"{version.key} gave no label. {answer.error or 'None fits this trace.'}"
    if status == "broken":
        return f"the floor of {version.key} is broken, so it accepts nothing. Calibrate again."
    if sureness is None:
        return f"{answer.choice} came with no confidence."
    if floor == OUT_OF_REACH:
        return f"{answer.choice} always goes to review."
    kind = {None: "uncalibrated default", "by_hand": "unproven floor"}.get(status, f"{status} floor")
    verb = "meets" if meets(version.kind, answer, floor) else "is below"
    return f"{answer.choice}, at {rounded_down(sureness)}, {verb} the {kind} of {floor:g}."
