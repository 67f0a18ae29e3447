"""Starting, listing and closing samples."""

import math

from closecall.model.classifiers import parse_reference
from closecall.model.errors import InputError, NotFoundError, Remedy
from closecall.model.samples import (
    MAX_SAMPLE_SIZE,
    DatasetsAndBatches,
    FrozenScope,
    GradingTarget,
    Plan,
    Sample,
    SampleRequest,
    Scope,
    StoredSample,
    Test,
)
from closecall.model.values import parse_duration, read_max_error
from closecall.store.classifiers.catalog import find_classifier, find_version, list_versions
from closecall.store.classifiers.labels import known_questions
from closecall.store.engine.sql import Store
from closecall.store.samples.stored import add_sample, find_sample, list_samples, mark_closed
from closecall.store.samples.surveys import count_unlabelled, reach
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import (
    LabelledSetChooser,
    older_gold_notes,
    pair_grading,
    sample_grading,
    version_grading,
)
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.status import since_last_break
from closecall.workflows.samples.progress import SampleTracker, describe_sized
from closecall.workflows.samples.watch import describe_watch, start_due_periods

DEFAULT_SAMPLE_SIZE = 200


def start_sample(store: Store, request: SampleRequest) -> Sample:
    """Start a sample. It asks only for traces with no blind label, and reuses earlier labels that it reaches."""
    _check(request)
    target = None if request.max_error is None else read_max_error(request.max_error)
    with store.hold():
        asked = FrozenScope.of(request.scope)
        grading = _subject(store, request, asked)
        if target is not None:
            asked = asked.within(since_last_break(store, grading.question))
        chooser = LabelledSetChooser(store, grading, asked)
        _check_results(chooser, target)
        plan = _watch(chooser, request) if request.every else _plan(chooser, request.size, target)
        stored = add_sample(store, plan, [version.id for version in grading.versions])
        if request.every:
            start_due_periods(store)
        sample = describe(store, stored)
    if request.size and sample.size and sample.size < request.size:
        why = f"It asks for {sample.size:,} instead of {request.size:,}, because no others are left to label here."
        return sample.but(summary=f"{sample.summary} {why}")
    return sample


def sample_for(
    store: Store, grading: GradingTarget, traffic: FrozenScope, size: int | None, target: float | None
) -> Sample:
    """Return the open sample of this traffic that has a fixed size, or has this target. Start one if there is none."""
    chooser = LabelledSetChooser(store, grading, traffic)
    _check_results(chooser, target)
    for stored in reversed(chooser.samples):
        is_same_goal = (stored.classifier, stored.other, stored.max_error) == (
            grading.versions[0].ref,
            None,
            target,
        )
        if (
            is_same_goal
            and stored.bounds.filters == traffic.filters
            and (sample := describe(store, stored)).is_open
        ):
            return sample
    return describe(store, add_sample(store, _plan(chooser, size, target), [grading.versions[0].id]))


def start_question_sample(store: Store, question: str, scope: Scope, size: int) -> Sample:
    """Start a sample of all traces with text, answered or not, for a question that may be new."""
    _check(SampleRequest(classifier=question, size=size))
    with store.hold():
        chooser = LabelledSetChooser(store, GradingTarget(question=question), FrozenScope.of(scope))
        _check_results(chooser, None)
        return describe(store, add_sample(store, _plan(chooser, size, None), []))


def start_sample_for_all(choosers: list[LabelledSetChooser], size: int) -> Sample:
    """Start one sample for several versions. It holds the traces where one gave an error, as others need those."""
    _check(SampleRequest(classifier="", size=size))
    chooser = _for_all(choosers)
    plan = _plan(
        chooser, size, None, [one for each in choosers for one in each.candidates if not each.edited]
    )
    return describe(chooser.store, add_sample(chooser.store, plan, []))


def left_for_all(choosers: list[LabelledSetChooser], most: int) -> int:
    """Count the traces that `start_sample_for_all` could ask for, up to `most`."""
    return left_to_draw(_for_all(choosers), most, is_sized=True)


def open_sample_for_all(choosers: list[LabelledSetChooser]) -> Sample | None:
    """Return the sample from `start_sample_for_all` that is still open on the same traces."""
    chooser = _for_all(choosers)
    drawn = (chooser.asked.asked_of, chooser.asked.filters, chooser.asked.after)
    same = (
        one for one in chooser.samples if (one.bounds.asked_of, one.bounds.filters, one.bounds.after) == drawn
    )
    return next((sample for one in same if (sample := describe(chooser.store, one)).state == "open"), None)


def _for_all(choosers: list[LabelledSetChooser]) -> LabelledSetChooser:
    """Return a chooser of bare traces, which begins past the labels that the latest edit could be fitted to."""
    latest = max(choosers, key=lambda one: [moment.timestamp() for moment in one.edited.values()])
    bounds = _scope_to_draw(latest, is_sized=True)[0]
    asked_of = bounds.asked_of or [min(one.grading.versions[0].id for one in choosers)]
    bare = GradingTarget(question=latest.grading.question)
    return LabelledSetChooser(latest.store, bare, bounds.but(asked_of=asked_of))


def describe(store: Store, stored: StoredSample) -> Sample:
    return describe_watch(store, stored) if stored.kind == "watch" else SampleTracker(store, stored).sample


def sample_by_id(store: Store, sample_id: int) -> Sample:
    with store.hold():
        return describe(store, find_sample(store, sample_id))


def all_samples(store: Store, ref: str | None = None, most: int | None = None) -> list[Sample]:
    """Return the samples, oldest first. With `ref`, only those on that classifier's question."""
    with store.hold():
        stored = list_samples(store, None if ref is None else [question_of(store, ref)])
        stored = stored[-most if most else 0 :]
        sized = describe_sized(store, stored)
        return [sized.get(one.id) or describe(store, one) for one in stored]


def close_sample(store: Store, sample_id: int) -> Sample:
    """Stop a sample from asking for more. Its labels, and any that come late, still count."""
    with store.hold():
        mark_closed(store, find_sample(store, sample_id).id)
        return describe(store, find_sample(store, sample_id))


def question_of(store: Store, ref: str) -> str:
    """Return a classifier's question, or a question that is named directly."""
    try:
        return find_classifier(store, parse_reference(ref).key).question
    except NotFoundError:
        if ref in known_questions(store):
            return ref
        raise


def _check(request: SampleRequest) -> None:
    if request.max_error is not None and (request.size is not None or request.against):
        raise InputError(
            "A sample that proves a floor has no size and no rival: it goes on until it is done."
        )
    if request.max_error is None and request.size is None and request.against is None:
        raise InputError(
            "Say what the sample is for.",
            Remedy("To prove a floor", option="max_error", value="0.05"),
            Remedy("To prove which of two is better", option="against", value="OTHER"),
            Remedy("To measure accuracy", option="size", value=str(DEFAULT_SAMPLE_SIZE)),
        )
    if request.size is not None and not 1 <= request.size <= MAX_SAMPLE_SIZE:
        raise InputError(f"A sample has between 1 and {MAX_SAMPLE_SIZE:,} traces, not {request.size:,}.")
    if request.every and (request.size is None or request.against or request.until):
        raise InputError("A watch takes a size for each period, and has no goal and no end.")


def _subject(store: Store, request: SampleRequest, asked: FrozenScope) -> GradingTarget:
    ref = request.classifier
    if request.against:
        return pair_grading(store, ref, request.against)
    question = question_of(store, ref)
    needs_answers = request.max_error is not None or request.every or parse_reference(ref).is_pinned
    if not needs_answers and not any(
        version.results for version in list_versions(store) if version.key == ref
    ):
        return GradingTarget(question=question)
    return version_grading(store, ref, asked, request.model)[0]


def _check_results(chooser: LabelledSetChooser, target: float | None) -> None:
    grading, whole = chooser.grading, chooser.whole
    names = " and ".join(version.ref for version in grading.versions)
    if not whole.cells.needed.any():
        nothing = (
            f"{names} differ on no trace"
            if grading.other
            else f"{names} has no answers"
            if names
            else "no trace has text"
        )
        raise InputError(
            f"There is nothing to sample: {nothing} in this scope. Import or classify more traces first."
        )
    if target is not None and not whole.results[0]:
        raise InputError(f"The results of {names} have no confidence, so no floor can be proven on them.")


def _watch(chooser: LabelledSetChooser, request: SampleRequest) -> Plan:
    every = parse_duration(request.every or "").total_seconds()
    if not every:
        raise InputError("A watch needs a period longer than 0, such as 7d.")
    question, bounds = chooser.grading.question, FrozenScope.of(request.scope)
    return Plan(kind="watch", question=question, bounds=bounds, population=0, size=request.size, every=every)


def _plan(
    chooser: LabelledSetChooser,
    size: int | None,
    target: float | None,
    tested: list[LabelledSet] | None = None,
) -> Plan:
    """Plan a sample. `tested` holds the sets that its labels will add to, if they are not the chooser's own."""
    store, grading = chooser.store, chooser.grading
    bounds, relabels = _scope_to_draw(chooser, is_sized=size is not None)
    fresh = bounds != chooser.asked
    end_rank, asks, units = reach(store, grading, bounds, size or 1)
    if not asks and (fresh or size):
        raise InputError(
            "There is nothing to draw: every trace here has a label. Import or classify more traces first.",
            *(
                [Remedy("If no label shaped the edit", command="calibrate", option="not_fitted")]
                if fresh
                else []
            ),
        )
    # Labels that were tested before cannot be tested again as though they were new.
    earlier = {
        one.test
        for one in ([] if fresh else tested or chooser.candidates)
        if one.population and not one.rows.unlabelled.all()
    }
    test: Test = "added" if "exact" in earlier or "added" in earlier else "running"
    if size:
        test = "added" if earlier and units > asks else "exact"
    return Plan(
        kind="sized" if size else "verdict" if grading.other else "floor",
        question=grading.question,
        model=grading.model,
        bounds=bounds,
        population=LabelledSet(store, grading, bounds, test).population
        if fresh
        else chooser.whole.population,
        test=test,
        max_error=target,
        relabels=relabels,
        failed_tries=_failed_tries(chooser, target) if target else 0,
        **({"size": asks, "end_rank": end_rank, "reach": units} if size else {}),
    )


def left_to_draw(chooser: LabelledSetChooser, most: int, is_sized: bool = False) -> int:
    """Count the traces that a new sample could ask for, up to `most`."""
    return min(count_unlabelled(chooser.store, chooser.grading, _scope_to_draw(chooser, is_sized)[0]), most)


def _scope_to_draw(chooser: LabelledSetChooser, is_sized: bool) -> tuple[FrozenScope, bool]:
    """Return the scope of a new sample, and whether it asks again for labels that came before an edit."""
    store, grading = chooser.store, chooser.grading
    if not chooser.edited:
        return chooser.asked, False
    if not older_gold_notes(chooser):
        return _past_fitted_labels(chooser), False
    # Labels that a new option outdates were seen all the same.
    bounds = _past_fitted_labels(LabelledSetChooser(store, grading.but(with_older_gold=True), chooser.asked))
    relabels = is_sized and not count_unlabelled(store, grading, bounds)
    return chooser.asked if relabels else bounds, relabels


def _past_fitted_labels(chooser: LabelledSetChooser) -> FrozenScope:
    """Return the scope past the labels that an edit could have been fitted to."""
    whole, bounds = chooser.whole, chooser.asked
    edit = max(chooser.edited.values(), default=None)
    if edit is None or not (~whole.rows.unlabelled & (whole.rows.given_at < edit.timestamp())).any():
        return bounds
    if complete := [batch for batch in chooser.complete_parts if not batch.given_at or batch.given_at < edit]:
        bounds = bounds.but(
            without=chooser.parts_of(complete) or DatasetsAndBatches(datasets=whole.survey.datasets)
        )
        whole = LabelledSet(chooser.store, chooser.grading, bounds, "added")
    rows = whole.rows
    seen = (whole.labelled_prefix(rows.needed) | (rows.sample > 0)) & (rows.given_at < edit.timestamp())
    return bounds.but(after=math.nextafter(rows.rank[seen].max(), 1)) if seen.any() else bounds


def _failed_tries(chooser: LabelledSetChooser, target: float) -> int:
    """Count the samples just before this one that proved no floor, since each try is a new chance to be wrong."""
    store, version = chooser.store, chooser.grading.versions[0]
    for last in reversed(list_samples(store, [version.question])):
        if (
            last.kind == "floor"
            and last.classifier
            and find_version(store, last.classifier).key == version.key
        ):
            labelled_set = LabelledSet(store, sample_grading(store, last), last.bounds, last.test)
            same = last.classifier == version.ref and last.bounds == chooser.asked
            if (
                same
                or not labelled_set.population
                or not floor_tests.most_confident_prefix(labelled_set).any()
            ):
                return last.failed_tries
            return (
                last.failed_tries + 1
                if floor_tests.lowest_proven_percent(labelled_set, last.max_error or target) is None
                else 0
            )
    return 0
