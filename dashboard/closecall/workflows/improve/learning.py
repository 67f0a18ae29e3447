"""Learns corrections to a classifier's answers from gold labels, and stores the learned classifier with its answers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np

from closecall.engines.learned import LearnedClassifier, learn, trace_vector
from closecall.engines.local import trace_fold
from closecall.engines.local_embedding import load_embedder
from closecall.model.classifiers import Version, parse_reference
from closecall.model.definitions import Definition, Evidence, first_repeat
from closecall.model.errors import ConflictError, InputError, Remedy
from closecall.model.improve import SUFFIX, LearnedModel
from closecall.model.limits import MAX_LABELS
from closecall.model.results import Answer
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.store import improve as stored
from closecall.store.builtin import set_unfinished
from closecall.store.classifiers.catalog import find_version, list_classifiers, publish
from closecall.store.classifiers.definitions import labelled_as
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.results.stored import Answered, add_answers, stored_answers
from closecall.workflows.floors.calibration_data import load_calibration_data
from closecall.workflows.proofs.choosing import version_grading

Progress = Callable[[int, int | None], None]

FEWEST_TAUGHT = 20
# More labels than this barely change what is learned, and each takes time to read.
MOST_TAUGHT = 2_000
# Past this many results, a random part is answered, which is enough for a verdict. A run answers the rest.
_MOST_AT_ONCE, _RANDOM_PART = 5_000, 1_500
_BATCH = 250
_READERS = 2


def learn_corrections(store: Store, ref: str, others: Sequence[str], progress: Progress) -> Version:
    """Learn from every gold label on the sources' traces, and answer with what was learned. No provider is called."""
    with store.hold():
        sources = sources_of(store, ref, others)
        first = sources[0].versions[0]
        gold = stored.taught_traces(store, sources, MOST_TAUGHT)
        labels = _labels(sources, gold)
        keys = _traces_to_answer(store, sources)
        heard = {
            key: answers
            for key, answers in heard_answers(store, sources, list(gold)).items()
            if gold[key] in labels
        }
    taught = [key for key, answers in heard.items() if all(answer.choice in labels for answer in answers)]
    if len(taught) < FEWEST_TAUGHT:
        raise InputError(
            f"Learning takes at least {FEWEST_TAUGHT} gold labels on traces that "
            f"{' and '.join(one.versions[0].ref for one in sources)} answered, and there are {len(taught)}. "
            "About 100 is a good start, and labels from the review queue teach the most.",
            Remedy("To label a random sample", "sample", first.key, "size", "100"),
        )
    reader = _Reader(store, _evidence(first), progress, len({*taught, *keys}))
    vectors, folds = reader.read(taught)
    evidence = reader.evidence if any(vectors) else []
    answers = [list(one) for one in zip(*map(heard.__getitem__, taught), strict=True)]
    truth = np.array([labels.index(gold[key]) for key in taught])
    model = LearnedModel(
        arrays=learn(labels, answers, vectors, truth, np.array(folds), load_embedder() if evidence else None),
        taught_by=len(taught),
        source_models=[one.model for one in sources],
        evidence=evidence,
    )
    refs = [one.versions[0].ref for one in sources]
    digest = stored.digest_of(refs, labels, model.source_models, answers, vectors, truth.tolist(), folds)
    version = _publish(store, first, refs, labels, model, digest)
    reader.evidence = evidence
    _answer(store, version, LearnedClassifier(version.asked, model, version.labels), sources, keys, reader)
    return find_version(store, version.ref)


def sources_of(store: Store, ref: str, others: Sequence[str] = ()) -> list[GradingTarget]:
    """Return the versions and models to learn from. A learned classifier stands for the sources that it corrects."""
    named = find_version(store, ref)
    refs = [*(named.outline.corrects or [named.ref]), *(find_version(store, other).ref for other in others)]
    refs = list(dict.fromkeys(refs))
    if repeated := first_repeat(parse_reference(one).key for one in refs):
        raise InputError(f"Name one version of {repeated}, not several.")
    sources = [version_grading(store, one, FrozenScope())[0] for one in refs]
    first = sources[0].versions[0]
    for version in (one.versions[0] for one in sources):
        if version.outline.cascade or version.outline.corrects:
            raise InputError(f"{version.ref} is made of other classifiers. Name those instead.")
        if version.is_trained:
            raise InputError(
                f"{version.ref} was trained on some of these labels, so what is learned from it could not be tested.",
                Remedy("To train a version that can be learned from", "train", version.key),
            )
        if version.kind != first.kind or not set(version.labels) & set(first.labels):
            raise InputError(f"{first.key} and {version.key} do not give the same kind of answer.")
    # One answer from a fallback model must not change which model is learned from.
    return [one.but(model=one.versions[0].floors_model or one.model) for one in sources]


def heard_answers(store: Store, sources: list[GradingTarget], keys: list[int]) -> dict[int, list[Answer]]:
    """Return each source's first answer, for those of these traces that all of them answered."""
    found = [
        {
            stored.trace_key: stored.answer
            for stored in reversed(stored_answers(store, source.versions[0], keys))
            if stored.answer.choice is not None and stored.answer.model == source.model
        }
        for source in sources
    ]
    return {key: [own[key] for own in found] for key in keys if all(key in own for own in found)}


def _labels(sources: list[GradingTarget], gold: dict[int, str]) -> list[str]:
    """A choice can also learn labels that its sources never give. The other kinds have a fixed list."""
    first = sources[0].versions[0]
    if first.kind != "choice":
        return first.distinct_labels
    offered = (label for one in sources for label in one.versions[0].labels)
    return list(dict.fromkeys([*offered, *sorted(set(gold.values()))]))[:MAX_LABELS]


def _evidence(source: Version) -> list[Evidence]:
    """Read what the source reads, but never metadata, which may hold the answer."""
    return [part for part in source.outline.evidence_used if part != "metadata"] or ["messages"]


def _traces_to_answer(store: Store, sources: list[GradingTarget]) -> dict[int, bool]:
    first, shared = sources[0].versions[0], stored.count_answered_by_all(store, sources)
    for other in sources[1:]:
        if 2 * stored.count_answered_by_all(store, [sources[0], other]) < stored.count_answered_by_all(
            store, sources[:1]
        ):
            raise InputError(
                f"{other.versions[0].ref} has answered fewer than half of the traces that {first.ref} has, and "
                "a learned classifier needs an answer from each of its sources.",
                Remedy("To have it answer them", "run", other.versions[0].ref),
            )
    if shared <= _MOST_AT_ONCE:
        return stored.traces_to_answer(store, sources, None, shared)
    data = load_calibration_data(store, first.ref, model=sources[0].model, for_a_floor=True)
    labelled_set = next(iter(data.for_accuracy.usable), data.chooser.whole)
    return stored.traces_to_answer(store, sources, labelled_set.bounds, _RANDOM_PART)


def _publish(
    store: Store, first: Version, refs: list[str], labels: list[str], model: LearnedModel, digest: str
) -> Version:
    key = first.key + SUFFIX
    existing = next((one for one in list_classifiers(store) if one.key == key), None)
    if existing and not (existing.definition and existing.definition.corrects):
        raise ConflictError(
            f"The learned classifier would be called {key}, and another has that key. Delete that one first."
        )
    saved, source = existing and existing.definition, first.classifier.definition
    fields = {
        "key": key,
        "name": saved.name if saved else f"{first.classifier.name}, learned",
        "question": first.question,
        "corrects": refs,
        "learned": digest,
        "min_confidence": saved and saved.min_confidence,
        "expect": (saved or source or first.outline).expect,
    }
    with store.hold():
        definition = Definition.parse(fields | labelled_as(first, labels))
        stored.add_learned_model(store, first.question, model, digest)
        return publish(store, definition)


class _Reader:
    """Reads traces' folds and vectors. Vectors are cached in the database, since they take nearly all the time."""

    def __init__(self, store: Store, evidence: list[Evidence], progress: Progress, total: int) -> None:
        self._store, self.evidence, self._progress, self._total = store, evidence, progress, total
        self._read: set[int] = set()

    def read(self, keys: list[int]) -> tuple[list[bytes], list[int]]:
        vectors: list[bytes] = []
        folds: list[int] = []
        for batch in _batches(keys):
            traces, name = get_traces(self._store, batch), " ".join(self.evidence)
            if len(traces) < len(batch):
                raise ConflictError("Traces were deleted while it was learning. Try again.")
            cached = stored.cached_vectors(self._store, name, batch)
            known = dict(zip(cached["trace"].to_pylist(), cached["vector"].to_pylist(), strict=True))
            if unread := [
                trace for trace in traces if self.evidence and trace.conversation and trace.key not in known
            ]:
                embedder = load_embedder()
                with ThreadPoolExecutor(_READERS) as pool:
                    fresh = pool.map(
                        trace_vector, unread, [self.evidence] * len(unread), [embedder] * len(unread)
                    )
                    known |= dict(zip((trace.key for trace in unread), fresh, strict=True))
                stored.cache_vectors(
                    self._store, name, {trace.key: known[trace.key].hex() for trace in unread}
                )
            vectors += [known.get(key, b"") for key in batch]
            folds += map(trace_fold, traces)
            self._read.update(batch)
            self._progress(len(self._read), self._total)
        return vectors, folds


def _answer(
    store: Store,
    version: Version,
    classifier: LearnedClassifier,
    sources: list[GradingTarget],
    keys: dict[int, bool],
    reader: _Reader,
) -> None:
    done = stored.answered_traces(store, version, list(keys))
    if not version.results:
        set_unfinished(store, version.id, True)
    for batch in _batches([key for key in keys if key not in done]):
        heard = {
            key: answers
            for key, answers in heard_answers(store, sources, batch).items()
            if not classifier.refusal(answers)
        }
        if heard:
            vectors, folds = reader.read(list(heard))
            answers = classifier.correct(list(heard.values()), vectors, np.array(folds))
            add_answers(
                store,
                version,
                [
                    Answered(key, answer, is_picked=keys[key])
                    for key, answer in zip(heard, answers, strict=True)
                ],
            )
    set_unfinished(store, version.id, False)


def _batches(keys: list[int]) -> Iterator[list[int]]:
    remaining = iter(keys)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
