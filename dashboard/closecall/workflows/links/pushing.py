"""Pushes a classifier's answers, and the labels reviewed here, onto a tracing tool's own traces."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from closecall.importers.traces.messages import filled
from closecall.model.classifiers import Version
from closecall.model.errors import InputError, Remedy
from closecall.model.links import Link, Outgoing, PushReport
from closecall.model.results import Result
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.engine.sql import Store
from closecall.store.links import (
    LinkedTrace,
    linked_traces,
    pushed_digests,
    record_pushed,
    reviewed_questions,
)
from closecall.store.results.stored import results_for_traces
from closecall.workflows.links.saved import find_link, open_tool

_TRACES_AT_ONCE = 500
_LIKELIEST = 10


def push(
    store: Store, name: str, ref: str | None = None, progress: Callable[[int, int | None], None] | None = None
) -> PushReport:
    """Send the answers and labels that are new or have changed. Without a classifier, send only labels."""
    link, notes = find_link(store, name), set()
    version, questions = None, reviewed_questions(store)
    if ref in questions and all(one.key != ref for one in list_versions(store)):
        questions = [ref]  # People have labelled it, and no classifier has answered it yet.
    elif ref:
        version = find_version(store, ref)
        questions = [version.question]
        if version.definition is None and version.key in link.classifiers:
            notes.add(f"The answers of {version.key} came from {link.title}, so only its labels go back.")
            version = None
    counts: Counter[str] = Counter()
    with open_tool(store, link) as tool:
        for items in chain.from_iterable(_outgoing(store, link, one, version) for one in questions or [""]):
            before = pushed_digests(store, link.name, [item.id for item in items])
            digests = {item.id: _digest(item) for item in items}
            due = [
                item.but(is_update=item.id in before)
                for item in items
                if before.get(item.id) != digests[item.id]
            ]
            counts["unchanged"] += len(items) - len(due)
            taken: list[Outgoing] = []
            landed: list[Outgoing] = []
            try:
                for at in range(0, len(due), tool.batch):
                    sent = tool.send(due[at : at + tool.batch])
                    taken += sent.taken
                    landed += sent.taken[sent.unnamed :]
                    notes |= {f"{link.title} refused some: {sent.refusal}"} if sent.refusal else set()
                    if progress:
                        progress(counts["results"] + counts["labels"] + len(taken), None)
            finally:
                if taken:
                    record_pushed(store, link.name, {item.id: digests[item.id] for item in taken})
            counts.update("labels" if item.by_person else "results" for item in landed)
            counts["failed"] += len(due) - len(landed)
    if not counts.total():
        answer = f"an answer of {version.ref} or " if version else ""
        notes.add(f"No trace from {link.name} has {answer}a review to send.")
    return PushReport.model_validate({**counts, "notes": sorted(notes)})


def _digest(item: Outgoing) -> str:
    text = item.model_dump_json(exclude=None if item.environment else {"environment"})
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _outgoing(store: Store, link: Link, question: str, version: Version | None) -> Iterator[list[Outgoing]]:
    after = -1
    while traces := linked_traces(store, link.name, link.dataset, question, after, _TRACES_AT_ONCE):
        if link.to != "langfuse":
            traces = [trace._replace(environment=None) for trace in traces]
        by_key, after = {trace.key: trace for trace in traces}, traces[-1].key
        results = results_for_traces(store, version, list(by_key)) if version else []
        answered = (r for r in results if r.trial == 0 and r.outcome not in ("error", "skipped"))
        name = f"{question}_review"
        yield [
            *(_answer(by_key[result.trace_key], result) for result in answered),
            *(
                _item(t, name, label=t.label, by_person=True, details={"review": True})
                for t in traces
                if t.label
            ),
        ]
    if after < 0:
        raise InputError(
            f"No trace has come from {link.name} yet, and a push writes only onto those.",
            Remedy("To bring them", "pull", link.name),
        )


def _answer(trace: LinkedTrace, result: Result) -> Outgoing:
    likeliest = dict(Counter(result.probabilities).most_common(_LIKELIEST))
    details = filled(version=result.version, model=result.model, confidence=result.confidence)
    return _item(
        trace,
        result.classifier,
        label=result.choice,
        score=None if result.kind == "choice" else result.score,
        comment=result.reason,
        details=details | ({"probabilities": likeliest} if likeliest else {}),
    )


def _item(trace: LinkedTrace, name: str, **fields: object) -> Outgoing:
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"closecall:{trace.id}:{name}")
    environment = {"environment": None if trace.environment == "default" else trace.environment}
    return Outgoing.model_validate(
        {"id": str(identity), "trace_id": trace.id, "trace_time": trace.time, "name": name}
        | fields
        | environment
    )
