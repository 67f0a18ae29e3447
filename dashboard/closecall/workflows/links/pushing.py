"""Pushes a classifier's answers, and the labels reviewed here, onto a tracing tool's own traces."""

import hashlib
import uuid
from collections import Counter
from collections.abc import Callable, Iterator

from closecall.importers.traces.messages import filled
from closecall.model.classifiers import Version
from closecall.model.errors import InputError, Remedy
from closecall.model.links import Link, Outgoing, PushReport
from closecall.model.results import Result
from closecall.store.classifiers.catalog import find_version
from closecall.store.engine.sql import Store
from closecall.store.links import LinkedTrace, linked_traces, pushed_digests, record_pushed
from closecall.store.results.stored import results_for_traces
from closecall.workflows.links.saved import find_link, open_tool

_TRACES_AT_ONCE = 500
_LIKELIEST = 10


def push(
    store: Store, name: str, ref: str, progress: Callable[[int, int | None], None] | None = None
) -> PushReport:
    """Send each answer and label that the tool has not had yet, or that has changed since."""
    link, version = find_link(store, name), find_version(store, ref)
    is_theirs = version.definition is None and version.key in link.classifiers
    notes = (
        {f"The answers of {version.key} came from {link.title}, so only its labels go back."}
        if is_theirs
        else set()
    )
    counts: Counter[str] = Counter()
    with open_tool(store, link) as tool:
        for items in _outgoing(store, link, version, with_answers=not is_theirs):
            before = pushed_digests(store, link.name, [item.id for item in items])
            digests = {
                item.id: hashlib.sha256(item.model_dump_json().encode()).hexdigest()[:16] for item in items
            }
            due = [
                item.model_copy(update={"is_update": item.id in before})
                for item in items
                if before.get(item.id) != digests[item.id]
            ]
            counts["unchanged"] += len(items) - len(due)
            taken: list[Outgoing] = []
            try:
                for at in range(0, len(due), tool.batch):
                    sent = tool.send(due[at : at + tool.batch])
                    taken += sent.taken
                    notes |= {f"{link.title} refused some: {sent.refusal}"} if sent.refusal else set()
                    if progress:
                        progress(counts["results"] + counts["labels"] + len(taken), None)
            finally:
                if taken:
                    record_pushed(store, link.name, {item.id: digests[item.id] for item in taken})
            counts.update("labels" if item.by_person else "results" for item in taken)
            counts["failed"] += len(due) - len(taken)
    if not counts.total():
        notes.add(f"No trace from {link.name} has an answer of {version.ref} or a review to send.")
    return PushReport.model_validate({**counts, "notes": sorted(notes)})


def _outgoing(store: Store, link: Link, version: Version, with_answers: bool) -> Iterator[list[Outgoing]]:
    after = -1
    while traces := linked_traces(store, link.name, link.dataset, version.question, after, _TRACES_AT_ONCE):
        by_key, after = {trace.key: trace for trace in traces}, traces[-1].key
        results = results_for_traces(store, version, list(by_key)) if with_answers else []
        answered = (r for r in results if r.trial == 0 and r.outcome not in ("error", "skipped"))
        name = f"{version.question}_review"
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
    return Outgoing.model_validate(
        {"id": str(identity), "trace_id": trace.id, "trace_time": trace.time, "name": name} | fields
    )
