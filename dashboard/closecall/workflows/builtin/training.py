"""Trains a new version of a built-in classifier by folds, and keeps it only if it gets more labels right."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from closecall.engines.local import LocalClassifier, View, decode_examples, encode_examples
from closecall.engines.local_embedding import Vector
from closecall.model.base import Model
from closecall.model.classifiers import Version, parse_reference
from closecall.model.definitions import listed
from closecall.model.errors import InputError, Remedy
from closecall.model.improve import LearnedModel
from closecall.model.samples import FrozenScope, GradingTarget, Scope
from closecall.model.traces import StoredTrace
from closecall.model.values import counted, parse_share, percent
from closecall.stats.learning import FOLDS
from closecall.stats.verdict import mcnemar
from closecall.store.builtin import (
    FEWEST_HELD_OUT,
    TrainingSplit,
    publish_trained,
    training_split,
    work_list,
)
from closecall.store.classifiers.catalog import find_version, list_classifiers
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.workflows.builtin.plan import SUFFIX, described_labels, is_builtin, with_labels
from closecall.workflows.builtin.running import BATCH, Progress, answer_all, local_classifier
from closecall.workflows.proofs.choosing import LabelledSetChooser, version_grading
from closecall.workflows.proofs.labelled_sets import LabelledSet

TEACHER_FLOOR = 0.8
FAIR_SAMPLE = 150
_NOT_DRAWN = "The labels were not drawn at random, so they could hide what training breaks."
_SETS_TRIED = 4


class _Test(NamedTuple):
    """A trace that the trained version is tested on, by the fold that did not learn from it."""

    gold: str  # Empty if it has no label.
    view: View
    before: str | None  # What the version in force answers.


class Training(Model):
    """The outcome of a training. Each label was held out of the fold that is tested on it."""

    classifier: str
    previous_version: int
    version: int | None  # None when it did not win, and nothing was stored.
    teacher: str | None  # None: it learned from gold labels.
    learned_from: int
    held_out: int
    accuracy: float
    previous_accuracy: float
    majority_label: str
    majority_accuracy: float
    fixes: int
    breaks: int
    # Where the labels were not a random draw: how many held-out answers it changes that have no label.
    unchecked: int
    p_value: float
    notes: list[str]

    @property
    def wins(self) -> bool:
        """Whether the trained version is better, counting each change that no label can check as a break."""
        return self.accuracy > self.majority_accuracy and self.fixes > self.breaks + self.unchecked

    @property
    def needs_sample(self) -> bool:
        """Whether these labels cannot tell a gain from a loss, so a random sample is needed."""
        return not self.wins and self.unchecked > 0 and self.fixes + self.unchecked > self.breaks

    @property
    def standings(self) -> list[tuple[str, float]]:
        if self.needs_sample:
            return []
        taught = f"answer of {self.teacher}" if self.teacher else "gold label"
        many = f"answers of {self.teacher}" if self.teacher else None
        return [
            (f"Trained on {counted(self.learned_from, taught, many)}", self.accuracy),
            (f"Version {self.previous_version}", self.previous_accuracy),
            (f"Always {self.majority_label} (the commonest label)", self.majority_accuracy),
        ]

    @property
    def summary(self) -> str:
        previous = f"{self.classifier}@{self.previous_version}"
        figures = f"{percent(self.accuracy)} of {counted(self.held_out, 'label')} right"
        if self.needs_sample:
            return (
                f"No new version. {_NOT_DRAWN} It changes {counted(self.unchecked, 'answer')} that no label "
                f"checks. Label a random sample of about {FAIR_SAMPLE}, then train again."
            )
        if self.wins and self.unchecked:
            return (
                f"{self.classifier}@{self.version} is saved. Of the answers of {previous}, it fixes "
                f"{self.fixes:,} and breaks at most {self.breaks + self.unchecked:,}, counting every change that "
                "no label checks."
            )
        if self.wins:
            return (
                f"{self.classifier}@{self.version} is saved. It gets {figures}, up from "
                f"{percent(self.previous_accuracy)}: it fixes {self.fixes:,} and breaks {self.breaks:,}."
            )
        rival = f"{previous} gets {percent(self.previous_accuracy)}"
        if self.accuracy > self.previous_accuracy:
            rival = f"always answering {self.majority_label} gets {percent(self.majority_accuracy)}"
        return f"No new version. Training got {figures}, and {rival}. Label more, and more varied, traces."


def train(
    store: Store,
    ref: str,
    teacher: str | None = None,
    floor: float | str = TEACHER_FLOOR,
    dataset: str | None = None,
    model_dir: Path | str | None = None,
    progress: Progress | None = None,
    tell: Callable[[str], object] | None = None,
) -> Training:
    """Learn from gold labels, or from `teacher`'s answers at or above `floor`.

    Every training starts afresh from the labels' names and descriptions. It is tested against the version
    in force, whichever `ref` names. A winner is stored, and answers the traces that one had answered.
    """
    min_confidence = parse_share(floor, "a floor")
    with store.hold():
        student = _student(store, ref)
        if tell and student.key != parse_reference(ref).key:
            tell(
                f"{ref} is not a built-in classifier, so this trains {student.key}, and saves a new version "
                f"of {student.key} if that does better. {ref} stays as it is."
            )
        taught_by = None if teacher is None else find_version(store, teacher)
        if taught_by and taught_by.is_trained:
            raise InputError(
                f"{taught_by.ref} was trained on some of these labels, so what it teaches could not be tested.",
                Remedy("To train a version that can teach", "train", taught_by.key),
            )
        in_force = find_version(store, student.key)
        if not is_builtin(in_force):
            in_force = student
        drawn = _drawn_traces(store, in_force, dataset)
        split = training_split(store, in_force, taught_by, min_confidence, dataset, drawn)
    current = local_classifier(store, student, model_dir)
    rival = current if in_force.id == student.id else local_classifier(store, in_force, model_dir)
    labels = described_labels(student)
    learn = [example for example in split.learn if example.label in labels]
    _check_enough(student, taught_by, min_confidence, len(learn), len(split.held_out))
    if split.unlabelled is None:
        raise InputError(
            _NOT_DRAWN,
            Remedy(
                "To label a random sample first", "sample", student.key, option="size", value=str(FAIR_SAMPLE)
            ),
        )

    # Each fold's sums leave out the examples of that fold, so every trace is answered as if it had no label.
    sums: list[dict[str, Vector]] = [{} for _ in range(FOLDS)]
    taught, tested = dict(learn), dict.fromkeys(split.unlabelled, "") | dict(split.held_out)
    learned_from: list[int] = []
    tests: list[_Test] = []
    today = dict(zip(rival.definition.labels, in_force.labels, strict=False))
    for trace in _traces(store, sorted({*taught, *tested}), progress):
        if (view := current.view(trace)) is None:
            continue
        if trace.key in tested:
            seen = view if rival is current else rival.view(trace)
            tests.append(
                _Test(tested[trace.key], view, today.get((seen and rival.answer(seen).choice) or ""))
            )
        if label := taught.get(trace.key):
            for fold in set(range(FOLDS)) - {view.fold}:
                sums[fold][label] = view.vector + sums[fold].get(label, 0)
            learned_from.append(trace.key)
    _check_enough(student, taught_by, min_confidence, len(learned_from), sum(bool(one.gold) for one in tests))

    fields = current.definition.model_dump(include={"key", "prompt", "question", "allow_no_match", "model"})
    fields["evidence"] = current.definition.evidence_used
    definition = with_labels(fields, student.kind, labels, student.classifier.definition)
    model = LearnedModel(examples=[encode_examples(one) for one in sums], taught_by=len(learned_from))
    # Tested as it will be read back, rounding included.
    candidate = LocalClassifier(definition, model_dir, [decode_examples(one) for one in model.examples])
    training = _scored_on_held_out(in_force, taught_by, candidate, tests, len(learned_from))
    notes = _notes(training, split, list(labels))
    if not training.wins:
        return training.but(notes=notes)

    with store.hold():
        version = publish_trained(store, definition, model, training.teacher, student.labels_inferred)
        work = work_list(store, in_force.id, version.id, None)
    answer_all(store, version, work, model_dir, progress)
    return training.but(version=version.number, notes=notes)


def _student(store: Store, ref: str) -> Version:
    """Return the version to train. `train jev` means `jev_builtin`, as `builtin jev` does."""
    classifiers = {classifier.key: classifier.definition for classifier in list_classifiers(store)}
    own = classifiers.get(ref)
    if ref + SUFFIX in classifiers and (own is None or own.engine != "local"):
        ref += SUFFIX
    version = find_version(store, ref)
    if not is_builtin(version):
        raise InputError("Only a built-in classifier can be trained.", Remedy("To make one", "builtin", ref))
    return version


def _check_enough(student: Version, teacher: Version | None, floor: float, learn: int, held_out: int) -> None:
    if held_out < FEWEST_HELD_OUT:
        raise InputError(
            f"A trained version is tested on gold labels, and needs {FEWEST_HELD_OUT}; "
            f"{student.question} has {held_out}. "
            f"Review about {FEWEST_HELD_OUT - held_out} more traces."
        )
    if not learn and teacher:
        raise InputError(
            f"{teacher.ref} gave none of {student.key}'s labels with a confidence of {floor:g} or more. "
            "Lower that limit, or learn from another classifier."
        )
    if not learn:
        raise InputError(f"No gold label is one of {student.key}'s. Review more traces.")


def _drawn_traces(store: Store, version: Version, dataset: str | None) -> list[int]:
    """Return the largest set of traces whose labels are a random draw from the version's results."""
    bounds = FrozenScope.of(Scope(dataset=dataset))
    subject = (
        version_grading(store, version.ref, bounds)[0]
        if version.results
        else GradingTarget(question=version.question)
    )
    choice = LabelledSetChooser(store, subject, bounds).choose(
        LabelledSet.labelled_prefix, FEWEST_HELD_OUT, most=_SETS_TRIED
    )
    starts = (
        labelled_set.rows.trace[labelled_set.labelled_prefix()]
        for labelled_set in [*choice.usable, choice.partial]
        if labelled_set
    )
    keys: list[int] = max((start.tolist() for start in starts), key=len, default=[])
    return keys


def _traces(store: Store, keys: list[int], progress: Progress | None) -> Iterator[StoredTrace]:
    for start in range(0, len(keys), BATCH):
        for done, trace in enumerate(get_traces(store, keys[start : start + BATCH]), start + 1):
            yield trace
            if progress:
                progress(done, len(keys))


def _scored_on_held_out(
    student: Version,
    teacher: Version | None,
    candidate: LocalClassifier,
    held_out: list[_Test],
    learned_from: int,
) -> Training:
    tests = [test for test in held_out if test.gold]
    who_is_right = Counter(
        (test.before == test.gold, candidate.answer(test.view).choice == test.gold) for test in tests
    )
    fixes, breaks, both = who_is_right[False, True], who_is_right[True, False], who_is_right[True, True]
    majority_label, majority = Counter(test.gold for test in tests).most_common(1)[0]
    return Training(
        classifier=student.key,
        previous_version=student.number,
        version=None,
        teacher=teacher.ref if teacher else None,
        learned_from=learned_from,
        held_out=len(tests),
        accuracy=(both + fixes) / len(tests),
        previous_accuracy=(both + breaks) / len(tests),
        majority_label=majority_label,
        majority_accuracy=majority / len(tests),
        fixes=fixes,
        breaks=breaks,
        unchecked=sum(
            candidate.answer(test.view).choice != test.before for test in held_out if not test.gold
        ),
        p_value=mcnemar(breaks, fixes),
        notes=[],
    )


def _notes(training: Training, split: TrainingSplit, labels: list[str]) -> list[str]:
    notes = []
    taught = dict.fromkeys(example.label for example in split.learn)
    if training.wins and training.p_value > 0.05:
        notes.append(f"A gain this small could be chance (p = {training.p_value:.2f}).")
    if training.wins:
        notes.append(
            "Each trace is answered without its own label, so all labels count towards its accuracy and floor. "
            f"{training.classifier}@{training.previous_version} is still there."
        )
    if training.wins and not split.is_fair:
        notes.append("The labels were not drawn at random, so these shares need not be typical.")
    if unseen := [label for label in labels if label not in taught]:
        notes.append(f"Labels with no example tend to be chosen less after training: {listed(unseen, 5)}.")
    if foreign := [label for label in taught if label not in labels]:
        notes.append(f"Examples of labels that are not on its list were left out: {listed(foreign, 5)}.")
    return notes
