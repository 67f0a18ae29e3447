"""Runs the built-in engine beside another classifier: on its traces, its question and its labels."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from closecall.engines.local import LocalClassifier, decode_examples
from closecall.engines.local_embedding import load_embedder
from closecall.model.base import Model
from closecall.model.classifiers import Version
from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.model.values import counted
from closecall.store.builtin import WorkList, set_unfinished, work_list
from closecall.store.classifiers.catalog import find_version, publish
from closecall.store.data.traces import get_traces
from closecall.store.engine.sql import Store
from closecall.store.improve import learned_model
from closecall.store.results.stored import Answered, add_answers
from closecall.workflows.builtin.plan import SUFFIX, plan_builtin

Progress = Callable[[int, int], None]

BATCH = 200  # Traces read, answered and stored at a time; at most this much work is lost to a crash.


class BuiltinRun(Model):
    classifier: str
    version: int
    source: str | None = None  # The version whose traces it answered. None: all traces.
    labels: int
    labels_inferred: bool
    classified: int
    already_answered: int
    without_text: int
    errors: int
    notes: list[str] = []

    @property
    def ref(self) -> str:
        return f"{self.classifier}@{self.version}"

    @property
    def summary(self) -> str:
        asides = {"were already answered": self.already_answered, "have no text": self.without_text}
        more = "".join(f"; {count:,} {what}" for what, count in asides.items() if count)
        return f"{self.ref} classified {counted(self.classified, 'trace')} with {self.labels} labels{more}."


def local_classifier(store: Store, version: Version, model_dir: Path | str | None = None) -> LocalClassifier:
    """Return the engine for a stored version, with whatever it has learned."""
    if version.definition is None or version.definition.engine != "local":
        raise InputError(
            f"{version.ref} does not run on the built-in engine.",
            Remedy("To make one that does", "builtin", version.key),
        )
    digest = version.details.get("folds")
    examples = (
        learned_model(store, version.key, digest).examples
        if digest
        else [version.details.get("examples", {})]
    )
    return LocalClassifier(version.definition, model_dir, [decode_examples(one) for one in examples])


def run_builtin(
    store: Store,
    ref: str,
    labels: Mapping[str, str | None] | None = None,
    dataset: str | None = None,
    model_dir: Path | str | None = None,
    progress: Progress | None = None,
) -> BuiltinRun:
    """Answer `ref`'s traces as `KEY_builtin`, skipping those already answered.

    With `labels`, the key need not exist yet, and then every trace is classified.
    """
    with store.hold():
        plan = plan_builtin(store, ref, labels)
        source = plan.source if plan.source and plan.source.results else None
        source_id = source.id if source else None
        scope = work_list(store, source_id, None, dataset)
    if not scope.pending.num_rows:
        which = (f" of {source.ref}" if source else "") + (f" in the dataset {dataset}" if dataset else "")
        raise InputError(
            f"No trace{which} has text, so the built-in classifier has nothing to read.",
            Remedy("To add the traces, which join their results by id", "import", "FILE"),
        )
    load_embedder(model_dir)  # A missing model must not leave an empty version behind.
    with store.hold():
        version = publish(store, plan.definition, details=plan.details, labels_inferred=plan.labels_inferred)
        work = work_list(store, source_id, version.id, dataset)
    run = answer_all(store, version, work, model_dir, progress)
    return run.but(source=source.ref if source else None, notes=plan.notes)


def finish_builtin(store: Store, ref: str, progress: Progress | None = None) -> BuiltinRun:
    """Answer what a version that was cut short still lacks: the traces of the one that it follows."""
    with store.hold():
        version = find_version(store, ref)
        source = find_version(store, version.key)
        if source.id == version.id:
            with suppress(NotFoundError):
                source = find_version(store, version.key.removesuffix(SUFFIX))
        work = work_list(store, None if source.id == version.id else source.id, version.id, None)
    return answer_all(store, version, work, None, progress)


def answer_all(
    store: Store, version: Version, work: WorkList, model_dir: Path | str | None, progress: Progress | None
) -> BuiltinRun:
    classifier = local_classifier(store, version, model_dir)
    total, done, errors = work.pending.num_rows, 0, 0
    if not version.results:
        set_unfinished(store, version.id, True)
    for start in range(0, total, BATCH):
        expected = {row["key"]: row["expected"] for row in work.pending.slice(start, BATCH).to_pylist()}
        answers = []
        try:
            for trace in get_traces(store, list(expected)):
                answers.append(Answered(trace.key, classifier.classify(trace), expected=expected[trace.key]))
                if progress:
                    progress(done + len(answers), total)
        finally:
            add_answers(store, version, answers)  # Ctrl-C keeps the part of a batch that is done.
        done += len(answers)
        errors += sum(answered.answer.error is not None for answered in answers)
    set_unfinished(store, version.id, False)
    return BuiltinRun(
        classifier=version.key,
        version=version.number,
        labels=len(version.distinct_labels),
        labels_inferred=version.labels_inferred,
        classified=done - errors,
        already_answered=work.answered,
        without_text=work.without_text,
        errors=errors,
    )
