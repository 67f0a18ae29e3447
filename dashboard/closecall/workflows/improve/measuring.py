"""Compares a learned classifier with its source on the same labels, and ships it if it accepts more."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from closecall.model.classifiers import Version, parse_reference
from closecall.model.errors import NotFoundError, Remedy
from closecall.model.improve import SUFFIX, Correction, Improvement, Standing
from closecall.model.samples import GradingTarget
from closecall.model.values import counted, exact_percent, percent, read_max_error, whole_percent
from closecall.stats.floors import GRID
from closecall.store import improve as stored
from closecall.store.classifiers.catalog import find_version, list_versions
from closecall.store.engine.sql import Store
from closecall.workflows.floors.applying import apply_floor
from closecall.workflows.floors.calibrate import recommend
from closecall.workflows.floors.calibration_data import Recommendation, load_calibration_data
from closecall.workflows.floors.goal import DEFAULT_MAX_ERROR, ErrorTarget, read_budget
from closecall.workflows.improve.learning import MOST_TAUGHT, Progress, learn_corrections
from closecall.workflows.improve.outlook import outlook_for
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import FEWEST_LABELS, confidence_notes
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.samples.starting import all_samples

_MOST_CORRECTIONS = 8
_GROWTH_TO_LEARN_AGAIN = 0.5


def improve(
    store: Store,
    ref: str,
    others: Sequence[str],
    max_error: float | str | None,
    review_budget: float | str | None,
    apply: bool,
    by: str | None,
    progress: Progress,
) -> Improvement:
    """Learn, measure the gain and, with `apply`, ship the learned classifier's floor if it accepts more."""
    target = _read_goal(max_error, review_budget)
    learned = learn_corrections(store, ref, others, progress)
    with store.hold():
        found, recommendation = _measure(store, learned, target, review_budget)
        if not apply:
            return found
        if not found.accepts_more:
            return found.but(
                notes=[
                    "Nothing was applied, since the learned classifier has no floor that accepts more.",
                    *found.notes,
                ]
            )
        applied = apply_floor(store, recommendation, by=by)
    source = parse_reference(found.source).key
    shipped = (
        f"Its floor of {applied.floor:g} is applied. To use it, an application must now ask for {learned.key} "
        f"instead of {source}."
    )
    warnings = filter(
        None, [applied.replaces, applied.summary.removeprefix(recommendation.calibration.summary).strip()]
    )
    return found.but(applied=True, summary=f"{found.summary} {shipped}", notes=[*warnings, *found.notes])


def improvement(
    store: Store, ref: str, max_error: float | str | None = None, review_budget: float | str | None = None
) -> Improvement:
    """Measure what was last learned for a classifier, on today's labels, without learning again."""
    target = _read_goal(max_error, review_budget)
    with store.hold():
        if (learned := learned_version(store, ref)) is None:
            key = parse_reference(ref).key
            raise NotFoundError(
                f"Nothing has been learned for {key} yet.", Remedy("To learn from its labels", "improve", key)
            )
        return _measure(store, learned, target, review_budget)[0]


def learned_version(store: Store, ref: str) -> Version | None:
    """Return this version if it is a learned one, or else the last that was learned for its classifier."""
    version = find_version(store, ref)
    if not version.outline.corrects and any(one.key == version.key + SUFFIX for one in list_versions(store)):
        version = find_version(store, version.key + SUFFIX)
    return version if version.outline.corrects else None


def should_learn_again(store: Store, ref: str) -> bool:
    """Whether the labels have grown by half since the last learning, and no sample is proving what it learned."""
    with store.hold():
        if (learned := learned_version(store, ref)) is None:
            return False
        new = _new_labels(store, learned)
        then = stored.count_gold(store, learned.question) - new
        if not new or new < _GROWTH_TO_LEARN_AGAIN * then or then >= MOST_TAUGHT:
            return False
        samples = all_samples(store, learned.key, 12)
    return not any(one.classifier == learned.ref and one.is_open and not one.every for one in samples)


def _new_labels(store: Store, learned: Version) -> int:
    today, digest = stored.count_gold(store, learned.question), learned.outline.learned
    then = next(
        (one.labels for one in stored.learnings(store, learned.question) if one.digest == digest), today
    )
    return max(today - then, 0)


def _read_goal(max_error: float | str | None, review_budget: float | str | None) -> float:
    if review_budget is not None:
        read_budget(review_budget)
    return DEFAULT_MAX_ERROR if max_error is None else read_max_error(max_error)


def _measure(
    store: Store, learned: Version, target: float, review_budget: float | str | None
) -> tuple[Improvement, Recommendation]:
    source, *others = learned.outline.corrects
    model = stored.learned_model(store, learned.key, learned.outline.learned)
    data = load_calibration_data(store, learned.ref, for_a_floor=True)
    found = recommend(data, ErrorTarget(target))
    calibration = found.calibration
    own = recommend(
        load_calibration_data(store, source, model=model.source_models[0], for_a_floor=True),
        ErrorTarget(target),
    )
    before = Standing(accuracy=None, floor=own.calibration.floor, coverage=own.calibration.coverage or 0)
    after = Standing(accuracy=None, floor=calibration.floor, coverage=calibration.coverage or 0)
    # A sample with a goal labels only what the source accepts, and the gain lies elsewhere.
    fair = next(
        iter(data.chooser.choose(LabelledSet.labelled_prefix, FEWEST_LABELS, proof=True).usable), None
    )
    fixed = broken = None
    labels_used = 0
    if fair:
        grading = GradingTarget(
            question=learned.question, version=find_version(store, source), model=model.source_models[0]
        )
        same = replace(
            fair, grading=grading, bounds=fair.bounds.but(asked_of=[*fair.bounds.asked_of, learned.id])
        )
        was_wrong, is_wrong = _wrong_on(same), _wrong_on(fair)
        shared = was_wrong.keys() & is_wrong.keys()
        labels_used = len(shared)
        fixed = sum(was_wrong[key] and not is_wrong[key] for key in shared)
        broken = sum(is_wrong[key] and not was_wrong[key] for key in shared)
        # The source keeps its own floor if that is better, so that the gain is never overstated.
        lowest = floor_tests.lowest_proven_percent(same, target)
        if lowest is not None and (coverage := same.results[lowest] / same.population) > before.coverage:
            before = before.but(floor=GRID[lowest], coverage=float(coverage))
        if shared:
            before = before.but(accuracy=1 - float(np.mean([was_wrong[key] for key in shared])))
            after = after.but(accuracy=1 - float(np.mean([is_wrong[key] for key in shared])))
    is_measured = bool(labels_used) or after.floor is not None
    outlook = (
        None
        if review_budget is None
        else outlook_for(found, target, read_budget(review_budget), with_steps=False)
    )
    measured = Improvement(
        classifier=learned.ref,
        source=source,
        others=others,
        summary="",
        taught_by=model.taught_by,
        max_error=target,
        confidence=calibration.confidence if after.floor is not None else None,
        labels_used=labels_used or calibration.labels_used * is_measured,
        fixed=fixed,
        broken=broken,
        before=before if is_measured else None,
        after=after if is_measured else None,
        accepts_more=after.floor is not None
        and after.coverage > max(before.coverage, _shipped_coverage(learned, target)),
        goal=outlook and outlook.goal,
        labels_needed=(outlook or calibration).labels_needed
        if data.has_unlabelled and (outlook or not calibration.needs_traces)
        else None,
        open_sample=calibration.open_sample,
        new_labels=_new_labels(store, learned),
        corrections=_corrections(store, learned),
        notes=_notes(store, learned, found, fair),
    )
    summary = " ".join([_sentence(measured, found), *([outlook.summary] if outlook else [])])
    return measured.but(summary=summary), found


def _wrong_on(source: LabelledSet) -> dict[int, bool]:
    rows = source.rows
    used = source.labelled_prefix() & ~rows.unresolved & (rows.trace > 0)
    return dict(zip(rows.trace[used].tolist(), rows.wrong[used].tolist(), strict=True))


def _shipped_coverage(learned: Version, target: float) -> float:
    """Return what an earlier learned version accepts in production, if its floor is at least as strict."""
    floor = learned.classifier.floor
    if floor and not learned.in_production and floor.status == "proven" and (floor.max_error or 1) <= target:
        return float(floor.evidence.get("coverage") or 0)
    return 0


def _sentence(found: Improvement, recommendation: Recommendation) -> str:
    limit, before, after, calibration = (
        exact_percent(found.max_error),
        found.before,
        found.after,
        recommendation.calibration,
    )
    learned_from = f"{found.classifier} learned from {counted(found.taught_by, 'label')}"
    if before is None or after is None:
        why = (
            calibration.summary
            if calibration.no_floor in ("fitted", "not_covered", "no_results")
            else f"Too few of them were picked at random. Label a sample for {found.classifier} to prove its floor."
        )
        return f"{learned_from}, but it is too early to tell whether it is better. {why}"
    changes = (
        ""
        if found.fixed is None
        else (
            f" On {counted(found.labels_used, 'random label')}, learning fixes "
            f"{counted(found.fixed, 'mistake')} and makes {counted(found.broken or 0, 'new one')}."
        )
    )
    was, now = (whole_percent(1 - side.coverage) for side in (before, after))
    if was == now:
        was, now = (percent(1 - side.coverage) for side in (before, after))
    if after.floor is None and before.floor is None:
        return (
            f"No floor is proven for at most {limit} wrong, before or after learning.{changes} "
            f"{calibration.summary}"
        )
    if after.coverage <= before.coverage:
        instead = "proves no floor" if after.floor is None else f"would send {now}"
        return (
            f"Learning does not lower review here. With at most {limit} wrong, {found.source} sends {was} to "
            f"review, and {found.classifier} {instead}.{changes} More labels, or another classifier's answers "
            f"to learn from, may help."
        )
    if before.floor is None:
        return (
            f"Review falls from 100% to {now}, with at most {limit} of accepted answers wrong. "
            f"{found.source} had no proven floor.{changes}"
        )
    return f"Review falls from {was} to {now}, still with at most {limit} of accepted answers wrong.{changes}"


def _corrections(store: Store, learned: Version) -> list[Correction]:
    source = parse_reference(learned.outline.corrects[0]).key
    return [
        Correction(
            **row, summary=f"Some answers that {source} gives as {row['said']} become {row['becomes']}."
        )
        for row in stored.count_changes(store, learned, _MOST_CORRECTIONS)
    ]


def _notes(store: Store, learned: Version, found: Recommendation, fair: LabelledSet | None) -> list[str]:
    notes, source = [], find_version(store, learned.outline.corrects[0])
    labelled_set, scope = found.curves.chosen or fair, found.calibration.scope
    if scope and found.calibration.floor is not None:
        notes.append(
            f"The floor is proven with {exact_percent(found.calibration.confidence)} confidence, for {scope.text}."
        )
        notes += confidence_notes(found.calibration.confidence)
    if labelled_set and labelled_set.tries > 1:
        notes.append(
            f"{labelled_set.tries} versions have been learned from these labels. Each is another chance to be wrong, "
            "so each is held to a stricter test."
        )
    if learned.results < source.results / 2:
        notes.append(
            f"{learned.ref} has answered {learned.results:,} of {source.results:,} traces, picked at random. "
            "Run it to answer the rest, which pays for no stored answer."
        )
    if learned.classifier.floor and not learned.in_production:
        notes.append(
            f"Production uses {learned.classifier.floor.ref} until a floor of {learned.ref} is applied."
        )
    return notes
