"""Whether a target error and a review budget can be met together, and what would help if they cannot."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from closecall.engines.learned import hear
from closecall.model.classifiers import Version
from closecall.model.improve import Outlook, Step
from closecall.model.results import Answer, sureness_of
from closecall.model.samples import FrozenScope, GradingTarget
from closecall.model.values import about, counted, exact_percent, whole_percent
from closecall.stats.floors import GRID, labels_to_prove, likely_coverage, percent_within_budget
from closecall.stats.intervals import LEVEL, Flags, Reals, lower_bound, upper_bound
from closecall.stats.learning import FOLDS, answer_by_fold, fit_folds
from closecall.store.classifiers.catalog import default_versions, list_versions
from closecall.workflows.floors.calibrate import budget_share
from closecall.workflows.floors.calibration_data import CalibrationData, FloorCurves, Recommendation
from closecall.workflows.floors.goal import ReviewBudget
from closecall.workflows.floors.overlap import overlapping_labels
from closecall.workflows.floors.report import accuracy_curves
from closecall.workflows.improve.learning import heard_answers
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import FEWEST_LABELS, version_grading

_MOST_LABELS = 1_000
_MOST_RIVALS = 4
_MORE_TRAFFIC = 5
_LEAST_GAIN = 0.02
# Where it was measured, written descriptions mended 7 mistakes in 40.
_MENDED_BY_DESCRIPTIONS = 7 / 40


def outlook_for(
    found: Recommendation, target: float, budget: ReviewBudget, with_steps: bool = True
) -> Outlook:
    """Say whether the floor for `target` fits the budget, or could with more labels."""
    calibration, data, limit = found.calibration, found.curves.data, exact_percent(target)
    allowed = budget_share(data, budget)
    if calibration.floor is not None and 1 - (calibration.coverage or 0) <= allowed + 1e-9:
        review = whole_percent(1 - (calibration.coverage or 0))
        return Outlook(
            goal="met",
            summary=f"A floor of {calibration.floor:g} meets the goal. With that floor applied, {review} go to review, "
            f"and at most {limit} of the rest are wrong.",
        )
    # The labels for accuracy reach every floor, where those of a sample with a goal stop at its last step.
    curves = max(
        (found.curves, accuracy_curves(data)),
        key=lambda one: one.by_own_prefix.labelled[0] * (one.chosen is not None),
    )
    outlook = _outlook(curves, target, allowed, calibration.coverage or 0)
    if with_steps and data.graded:
        return outlook.but(steps=ranked_steps(data, target, allowed))
    return outlook


def _outlook(curves: FloorCurves, target: float, allowed: float, proven: float) -> Outlook:
    results, labelled, wrong = curves.by_own_prefix
    population, level = curves.population, curves.labelled_set.level
    spare = allowed * population - (
        population - results[0]
    )  # Results with no confidence always go to review.
    if not population:
        return Outlook(
            goal="needs_labels", summary="There are no results here yet, so run the classifier first."
        )
    if spare < 0 or not results[0]:
        share = whole_percent(1 - results[0] / population)
        return Outlook(
            goal="out_of_reach",
            summary=f"The goal is out of reach: {share} of results have no confidence, and always go to review.",
        )
    needed_at = percent_within_budget(results, min(spare, results[0] - 1))
    # The floor with the most labels, among those that the budget allows and the stricter ones, says most about it.
    seen_at = needed_at + int(np.argmax(labelled[needed_at:]))
    known, mistakes, accepted = int(labelled[seen_at]), int(wrong[seen_at]), int(results[needed_at])
    unlabelled = max(accepted - int(labelled[needed_at]), 0)
    fewest_wrong = wrong[needed_at] + lower_bound(mistakes, known, LEVEL) * unlabelled if known else 0
    best = 1 - max(likely_coverage(results, labelled, wrong, target, level) * results[0] / population, proven)
    estimate = best if known >= FEWEST_LABELS else None
    if upper_bound(int(fewest_wrong), accepted, level) > target or not unlabelled:
        summary = (
            f"The goal is out of reach. Even with every trace labelled, about {whole_percent(best)} would "
            f"go to review."
        )
        if best == 1:
            summary = (
                f"The goal is out of reach. For the classifier as it is, even labelling all {population:,} traces "
                f"would prove no floor with at most {exact_percent(target)} wrong, so every answer would go to review."
            )
        if estimate is None or best <= allowed:
            summary = (
                f"The goal is out of reach with {counted(population, 'result')}: that is too few to "
                f"prove it. Add more traces."
            )
        return Outlook(goal="out_of_reach", summary=summary, best_review_share=estimate)
    rate = (mistakes + 1) / (
        known + 3 / target
    )  # A handful of labels says little, so it leans to a third of the target.
    enough = labels_to_prove(rate, target, level, accepted)
    more = min(about(max((enough or accepted) - labelled[needed_at], 10)), unlabelled)
    summary = f"The goal needs more labels: about {more:,} more on the results that would be accepted."
    if enough is None and estimate is not None:
        summary = (
            f"The goal looks out of reach, but the labels cannot tell yet. With every trace labelled, about "
            f"{whole_percent(best)} would go to review. At most {counted(more, 'more label')} would settle it."
        )
    return Outlook(goal="needs_labels", summary=summary, labels_needed=more, best_review_share=estimate)


class _Shares(NamedTuple):
    """What would go to review with every trace labelled. More traces prove more, so that is estimated too."""

    today: float
    with_more_traces: float
    wrong: float  # The share of all answers that are wrong.


@dataclass(frozen=True)
class _Trial:
    """Tries ways of answering on the random labels, and estimates what each would send to review."""

    data: CalibrationData
    gold: dict[int, str]
    target: float
    # Each version's answers are kept, since many steps read them.
    _heard: dict[int, dict[int, list[Answer]]] = field(default_factory=dict)

    def review_share(self, sureness: Reals, wrong: Flags | Reals, level: float = LEVEL) -> _Shares:
        kept = sureness[:, None] >= np.array(GRID) - 1e-9
        labelled, mistakes = kept.sum(axis=0), np.round(wrong.astype(float) @ kept).astype(np.int64)
        results, with_confidence = (
            labelled * self.data.graded / len(sureness),
            int(labelled[0]) / len(sureness),
        )
        today, later = (
            likely_coverage(
                np.round(times * results).astype(np.int64), labelled, mistakes, self.target, level
            )
            for times in (1, _MORE_TRAFFIC)
        )
        return _Shares(1 - with_confidence * today, 1 - with_confidence * later, float(wrong.mean()))

    def answers(self, *sources: GradingTarget) -> tuple[list[str], list[list[Answer]]] | None:
        """Return the gold labels and each source's answers, unless the sources lack too many of these traces."""
        for source in sources:
            if source.versions[0].id not in self._heard:
                self._heard[source.versions[0].id] = heard_answers(self.data.store, [source], list(self.gold))
        heard = [self._heard[source.versions[0].id] for source in sources]
        keys = [key for key in self.gold if all(key in own for own in heard)]
        if len(keys) < max(FEWEST_LABELS, 0.8 * len(self.gold)):
            return None
        return [self.gold[key] for key in keys], [[own[key][0] for key in keys] for own in heard]

    def as_it_is(
        self, source: GradingTarget, merged: tuple[str, str] | None = None, mended: float = 0
    ) -> _Shares | None:
        if not (found := self.answers(source)):
            return None
        names, kind = {merged[1]: merged[0]} if merged else {}, source.versions[0].kind
        gold, (answers,) = found
        sureness = np.array([-1 if (own := sureness_of(kind, one)) is None else own for one in answers])
        if merged:
            gain = [
                min(one.probabilities.get(label, 0) for label in merged) * (one.choice in merged)
                for one in answers
            ]
            sureness = np.where(sureness < 0, sureness, np.minimum(sureness + gain, 1))
        wrong = np.array(
            [
                names.get(str(one.choice), one.choice) != names.get(truth, truth)
                for one, truth in zip(answers, gold, strict=True)
            ]
        )
        level = LEVEL / 2 if source.versions[0].uses_folds else LEVEL
        return self.review_share(sureness, wrong * (1 - mended), level)

    def learned(self, *sources: GradingTarget) -> _Shares | None:
        """Learn from the answers alone. Reading the text too would take far longer, and usually gains more."""
        if not (found := self.answers(*sources)):
            return None
        gold, answers = found
        labels = sorted({*gold, *(label for one in sources for label in one.versions[0].labels)})
        heard, truth = (
            [hear(one, labels) for one in answers],
            np.array([labels.index(label) for label in gold]),
        )
        probabilities = _answers_by_fold(pickle.dumps((heard, truth, len(labels))))
        return self.review_share(probabilities.max(axis=1), probabilities.argmax(axis=1) != truth, LEVEL / 2)


@lru_cache(maxsize=4)
def _answers_by_fold(pickled: bytes) -> Reals:
    """Learn and answer fold by fold. That can take seconds, so the arrays come pickled, as a cache key."""
    heard, truth, labels = pickle.loads(pickled)
    no_text, folds = np.zeros((len(truth), 0)), np.arange(len(truth)) % FOLDS
    return answer_by_fold(
        fit_folds(heard, no_text, np.zeros((labels, 0)), truth, folds), heard, no_text, folds
    )


def ranked_steps(data: CalibrationData, target: float, allowed: float | None) -> list[Step]:
    """Return what could lower review, the most helpful first. Each share is for when every trace has a label."""
    curves = accuracy_curves(data)
    rows, names = curves.labelled_set.rows, curves.labelled_set.survey.names
    used = np.flatnonzero(curves.labelled_prefix() & (rows.trace > 0))[:_MOST_LABELS]
    trial = _Trial(data, {int(rows.trace[row]): str(names[int(rows.gold[row])]) for row in used}, target)
    now = trial.as_it_is(data.grading)
    tried = sorted(_steps(trial), key=lambda pair: pair[1] or (2, 2))
    steps = [found for step, shares in tried if (found := _with_estimate(step, shares, now))]
    # Learning is free and its estimate leaves out the text, so it comes before steps that gain nothing yet.
    steps.sort(
        key=lambda step: (
            (0, 0)
            if step.review_share is not None
            else (1, not step.classifier)
            if step.kind == "learn"
            else (2, 0)
        )
    )
    if now and now.with_more_traces < now.today - _LEAST_GAIN:
        summary = (
            f"{counted(data.graded, 'result')} can prove only so much. With {_MORE_TRAFFIC} times "
            f"as many, all labelled, "
            f"about {whole_percent(now.with_more_traces)} would go to review."
        )
        steps.append(Step(kind="more_traces", title="Add more traces", summary=summary))
    # A looser target always meets the budget, but it is no improvement, so it comes last.
    return steps + ([] if allowed is None else list(_looser_target(curves, target, allowed)))


def _with_estimate(step: Step, shares: _Shares | None, now: _Shares | None) -> Step | None:
    """Return a step with what it would gain, or None if it would gain nothing."""
    if shares is None or now is None:
        return step
    if shares.today < now.today - _LEAST_GAIN:
        return step.but(review_share=shares.today)
    if step.kind == "learn":
        return step
    if shares.with_more_traces < now.with_more_traces - _LEAST_GAIN:
        gain = (
            f"It helps only with more traces. With {_MORE_TRAFFIC} times as many, about "
            f"{whole_percent(now.with_more_traces)} would go to review without this step, and "
            f"{whole_percent(shares.with_more_traces)} with it."
        )
        return step.but(summary=f"{step.summary} {gain}")
    return step if step.kind == "describe" else None  # An edit could do anything, so it is never ruled out.


def _steps(trial: _Trial) -> Iterator[tuple[Step, _Shares | None]]:
    data, version = trial.data, trial.data.version
    rivals = [version_grading(data.store, other.ref, FrozenScope())[0] for other in _rivals(data)]
    yield from _ways_to_learn(trial, rivals) if _can_teach(version) else ()
    for rival in rivals:
        if shares := trial.as_it_is(rival):
            key = rival.versions[0].key
            yield (
                Step(
                    kind="switch",
                    title=f"Switch to {key}",
                    summary=f"{key} answers the same question.",
                    classifier=key,
                ),
                shares,
            )
    for overlap in overlapping_labels(data.store, data)[:1]:
        first, second = overlap.labels
        yield (
            Step(
                kind="merge",
                title=f"Merge {first} and {second}",
                summary=(
                    f"The classifier could not choose between them on {overlap.split:,} of "
                    f"{counted(data.graded, 'trace')}. "
                    f"Merge them only if you act the same on both."
                ),
                labels=overlap.labels,
            ),
            trial.as_it_is(data.grading, merged=overlap.labels),
        )
    if not (version.outline.is_composite or version.outline.function):
        yield (
            Step(
                kind="describe",
                title="Sharpen the descriptions",
                summary=(
                    "Reword the labels that it confuses, then run it again and label new traces. The "
                    "estimate assumes that this fixes one mistake in six."
                ),
            ),
            trial.as_it_is(data.grading, mended=_MENDED_BY_DESCRIPTIONS),
        )


def _can_teach(version: Version) -> bool:
    return not (version.outline.is_composite or version.is_trained)


def _ways_to_learn(trial: _Trial, rivals: list[GradingTarget]) -> Iterator[tuple[Step, _Shares | None]]:
    """Yield learning with the most accurate other classifier, and learning alone, unless they have been done."""
    own, done = trial.data.grading, [one.versions[0].outline.corrects for one in rivals]
    ref, key = own.versions[0].ref, own.versions[0].key
    able = [
        (shares.wrong, one)
        for one in rivals
        if _can_teach(one.versions[0]) and (shares := trial.as_it_is(one))
    ]
    for _, best in sorted(able, key=lambda pair: pair[0])[:1]:
        if [ref, (other := best.versions[0]).ref] not in done:
            summary = (
                f"Makes a new classifier that combines {key} and {other.key}. You see its gain before you "
                "ship it. In production it needs both answers for every trace."
            )
            title = f"Learn from the labels and {other.key}"
            yield (
                Step(kind="learn", title=title, summary=summary, classifier=other.key),
                trial.learned(own, best),
            )
    if [ref] not in done:
        summary = (
            f"Makes a new classifier that corrects {key} where your labels disagree with it. That is free, and "
            "production stays as it is until you ship it."
        )
        yield Step(kind="learn", title="Learn from the labels", summary=summary), trial.learned(own)


def _rivals(data: CalibrationData) -> list[Version]:
    """Return the other classifiers on the question. One that was trained on these labels would look too good."""
    own = data.version
    return [
        other
        for other in default_versions(list_versions(data.store))
        if (other.question, other.kind) == (own.question, own.kind)
        and other.key != own.key
        and other.results
        and not other.is_trained
    ][-_MOST_RIVALS:]


def _looser_target(curves: FloorCurves, target: float, allowed: float) -> Iterator[Step]:
    source = curves.chosen
    if (
        source is None
        or (spare := allowed * source.population - (source.population - source.results[0])) < 0
        or not source.results[0]
    ):
        return
    at = percent_within_budget(source.results, min(spare, source.results[0] - 1))
    if (bound := floor_tests.bound_at(source, at)) is not None and bound > target:
        yield Step(
            kind="loosen",
            title=f"Allow {exact_percent(bound)} wrong",
            summary=(
                f"A floor of {GRID[at]:g} keeps review within your limit. Today's labels prove that at most "
                f"{exact_percent(bound)} of the answers that it accepts are wrong."
            ),
            review_share=1 - int(source.results[at]) / source.population,
            is_estimate=False,
            max_error=bound,
        )
