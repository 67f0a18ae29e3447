"""The threshold on one label's probability that misses few of its true cases."""

import math

from closecall.model.definitions import listed
from closecall.model.errors import InputError, NotFoundError
from closecall.model.floors import FloorFinding
from closecall.model.values import about, counted, exact_percent, percent
from closecall.stats.floors import fewest_cases, most_missed
from closecall.stats.intervals import LEVEL
from closecall.store.floors.counts import Case, count_flagged, true_cases
from closecall.workflows.floors.calibration_data import CalibrationData
from closecall.workflows.floors.goal import RecallTarget
from closecall.workflows.proofs.labelled_sets import LabelledSet

_DIGITS = 4


def check_label(data: CalibrationData, label: str) -> None:
    version, whole = data.version, data.chooser.whole
    if label not in version.labels:
        raise NotFoundError(
            f"{version.ref} has no label {label}. Its labels are {listed(version.distinct_labels, 20)}."
        )
    if data.graded and not count_flagged(data.store, data.grading, whole.bounds, label, 0)[1]:
        raise InputError(
            f"The results of {version.ref} give no probability for {label}, so it has no threshold."
        )


def recall_finding(
    data: CalibrationData, labelled_set: LabelledSet | None, goal: RecallTarget
) -> FloorFinding:
    """Find the threshold that catches the wanted share of a label's true cases."""
    label, recall = goal.label, exact_percent(goal.min_recall)
    cases = (
        true_cases(labelled_set.store, labelled_set.grading, labelled_set.bounds, labelled_set.end(), label)
        if labelled_set
        else []
    )
    once = [case for case in cases if case.first]
    ends = (
        [_threshold(labelled_set, these, goal.min_recall) for these in (cases, once)]
        if labelled_set
        else [None]
    )
    if labelled_set is None or None in ends:
        return _too_few(data, labelled_set, sum(not case.is_unresolved for case in once), goal)
    # Rounded down, which can only catch more.
    threshold = math.floor(round(min(end or 0 for end in ends) * 10**_DIGITS, 6)) / 10**_DIGITS
    flagged, _ = count_flagged(
        labelled_set.store, labelled_set.grading, labelled_set.bounds, label, threshold - 1e-9
    )
    share, proven = (
        flagged / labelled_set.population,
        f"({exact_percent(labelled_set.confidence)} confidence)",
    )
    summary = (
        f"Flag a result when its probability of {label} is {threshold:g} or more: that catches at least {recall} "
        f"of the true cases {proven}, and flags {percent(share)} of results."
    )
    if not threshold:
        summary = (
            f"Only flagging every result is proven to catch {recall} of {label}. The classifier gives some true "
            "cases no probability at all."
        )
    return FloorFinding(summary=summary, threshold=threshold, flagged=share, to_review=flagged)


def _threshold(labelled_set: LabelledSet, cases: list[Case], recall: float) -> float | None:
    """Return the proven threshold. An unresolved trace counts as a true case wherever it would be missed."""
    missed = most_missed(
        sum(not case.is_unresolved for case in cases),
        recall,
        labelled_set.level,
        labelled_set.test != "exact",
    )
    return None if missed is None else cases[missed].probability


def _too_few(
    data: CalibrationData, labelled_set: LabelledSet | None, found: int, goal: RecallTarget
) -> FloorFinding:
    # More labels would add to these, so the plan is for the stricter test.
    cases = fewest_cases(
        goal.min_recall, LEVEL / 2 if labelled_set else LEVEL, running=labelled_set is not None
    )
    whole = data.chooser.whole
    chose = whole.results_by_label[goal.label]
    share = (
        (found + 0.5) / (labelled_set.rows.count(labelled_set.labelled_prefix()) + 1)
        if labelled_set
        else (chose + 0.5) / (whole.population + 1)
    )
    needed = about(1.15 * max(cases - found, 1) / share)
    summary = (
        f"No threshold yet. Proving that it catches {exact_percent(goal.min_recall)} of {goal.label} takes "
        f"{cases:,} true cases, and the labels hold {found:,}. About {counted(needed, 'more label')} should be enough."
    )
    return FloorFinding(no_floor="too_few_labels", labels_needed=needed, summary=summary)
