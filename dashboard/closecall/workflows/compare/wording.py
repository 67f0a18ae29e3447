"""A comparison in words. The page, the command and the report all say it the same way."""

import math

from closecall.model.classifiers import Version
from closecall.model.compare import CascadeStep, Comparison, EditEffect, Interval, Leaderboard, Side
from closecall.model.floors import Gate
from closecall.model.values import MISSING, counted, decimal, dollars, duration, exact_percent, percent
from closecall.workflows.proofs.choosing import (
    confidence_notes,
    holes_note,
    scope_sentence,
    unused_label_notes,
)
from closecall.workflows.proofs.verdicts import Verdict

TRIAL_RULE = "Where a trace has several trials, the first that gave an answer is compared."

# Label lists that were inferred from results always differ a little, so that alone is no reason to warn.
_UNSHARED_LABELS_WARNING = 0.2
# A gate waits for more labels while the newcomer could be this much worse.
_GATE_MARGIN = 0.05


def points(share: float | None, *, signed: bool = False) -> str:
    if share is None:
        return MISSING
    digits = 2 if 0 < abs(share) < 0.001 else 1
    return f"{share * 100:{'+' if signed and share else ''}.{digits}f}"


def level(confidence: float) -> str:
    return f"{confidence * 100:.6g}%"


def span(interval: Interval | None) -> str:
    return MISSING if interval is None else f"{percent(interval[0])} to {percent(interval[1])}"


def p_value(value: float | None) -> str:
    if value is None:
        return MISSING
    return "under 1e-12" if value < 1e-12 else f"{value:.3g}"


def scope(found: Comparison) -> str:
    where = "" if found.dataset is None else f" in the dataset {found.dataset}"
    return (
        f"{found.a.ref} and {found.b.ref}, on the {counted(found.paired, 'trace')}{where} that both answered."
    )


def verdict_sentence(
    found: Comparison, part: Verdict | None, fitted: str | None, picked: list[str], older_gold: list[str]
) -> str:
    """Word the verdict. `part` is from labels that cover too little, and `fitted` says why labels cannot count."""
    a, b = found.a, found.b
    if not found.paired:
        return " ".join(["Nothing to compare yet.", *picked]) if picked else _why_no_pairs(found)
    if not found.disagree:
        return (
            f"No difference: {a.name} and {b.name} never disagree on "
            f"{counted(found.paired, 'trace')}.{_errors(found)}"
        )
    if fitted:
        every = (
            "" if found.labels_needed else " Every disagreement has a label, so new ones need more traces."
        )
        return f"No verdict yet. {fitted}{every}"
    if part and found.scope:
        ahead = {"a": f"{a.name} is proven better", "b": f"{b.name} is proven better"}.get(
            part.better or "", "There are labels"
        )
        return (
            f"No verdict yet for these {counted(found.paired, 'trace')}. {ahead} only for {found.scope.text}. "
            f"The other {found.uncovered:,} may differ, so label a sample that covers them."
        )
    if found.interval is None or found.difference is None or found.scope is None:
        return (
            f"No verdict yet: {a.name} and {b.name} disagree on {found.disagree:,} of "
            f"{counted(found.paired, 'trace')}. {' '.join([*older_gold, _next_step(found)])}{_errors(found)}"
        )
    (low, high), gap = found.interval, found.difference
    leader, fixes, breaks = a, found.only_a_right, found.only_b_right
    if gap < 0:
        leader, fixes, breaks, low, high, gap = b, breaks, fixes, 0.0 - high, 0.0 - low, -gap
    sure = f"({level(found.confidence)} confidence)"
    if found.better:
        other = b if leader is a else a
        among = (
            f"In a sample of {counted(found.disagreements_labelled, 'disagreement')}"
            if found.disagreements_to_label
            else "Where they disagree"
        )
        said = (
            f"{leader.name} is better, by about {points(gap)} points of accuracy. The true lead is between "
            f"{points(low)} and {points(high)} points {sure}. {among}, {leader.name} is right on {fixes:,} "
            f"and {other.name} on {breaks:,}."
        )
        if neither := found.disagreements_labelled - fixes - breaks:
            said += f" Neither wins the other {neither:,}."
    elif low > 0:
        said = (
            f"No verdict. {leader.name} leads by {points(low)} to {points(high)} points where both answered {sure}, "
            "but not once its errors count as wrong. Run it again where it failed."
        )
    else:
        lead = f"leads by {points(gap)} points of accuracy" if gap else "is level on these labels"
        said = (
            f"Too close to call. {leader.name} {lead}, but could be anywhere from {points(abs(low))} points behind "
            f"to {points(high)} ahead {sure}. {_next_step(found)}"
        )
    return f"{said}{_errors(found)} {scope_sentence(found.scope, found.uncovered)}"


def _errors(found: Comparison) -> str:
    a, b = (percent(side.errors / (side.answered + side.errors)) for side in (found.a, found.b))
    return "" if a == b else f" {found.a.name} failed on {a} of its traces, and {found.b.name} on {b}."


def _why_no_pairs(found: Comparison) -> str:
    where = f" in the dataset {found.dataset}" if found.dataset is not None else ""
    for side in (found.a, found.b):
        if side.scores_only and not side.answered:
            return f"Nothing to compare: {side.name} gave only scores{where}, and a comparison needs labels."
        if not side.answered:
            return f"Nothing to compare: {side.name} has no answers{where}. Run it, or import its results."
    if found.trained_on:
        return "Nothing to compare: one side learned from every trace that both answered. Run both on new traces."
    return (
        f"Nothing to compare: {found.a.name} and {found.b.name} answered different traces{where}. "
        "Traces are paired by dataset and id, so check that both use the same ones."
    )


def _next_step(found: Comparison) -> str:
    needed = found.labels_needed
    if needed is None and found.scope and found.scope.holes:
        return "Settle the traces that were skipped or are in dispute."
    if needed is None:
        return "Every disagreement is labelled, so only more traces can settle it."
    if needed == found.disagreements_to_label:
        return (
            f"Label the other {counted(needed, 'disagreement')}."
            if found.disagreements_labelled
            else "Label the traces where they disagree."
        )
    return f"Label about {needed:,} {'more disagreements' if found.disagreements_labelled else 'of the disagreements'}."


def warnings_about(found: Comparison, a: Version, b: Version) -> list[str]:
    if not found.paired:
        return []
    if a.id == b.id:
        return [f"Both sides are {a.ref}. Name another classifier, or another version as KEY@2."]
    warnings = []
    if a.key != b.key and (shared := sorted(set(found.a.models) & set(found.b.models))):
        warnings.append(
            f"Both sides ran the same model ({', '.join(shared)}), so they may share their mistakes. "
            "Their agreement is no second opinion."
        )
    warnings += [
        f"{side.name} was answered by several models ({', '.join(side.models)}), and its figures mix them."
        for side in sorted((found.a, found.b), key=lambda side: side.name)
        if len(side.models) > 1
    ]
    if unshared := _unshared_answers(found, a, b):
        warnings.append(
            f"On {counted(unshared, 'trace')}, one side gave a label that the other does not have. "
            "If two labels mean the same, map one onto the other."
        )
    if found.labels_in_conflict:
        warnings.append(
            f"On {counted(found.labels_in_conflict, 'trace')}, the two sides' questions have different gold "
            "labels, so neither is used. Map the labels if they mean the same, or correct the wrong one."
        )
    return warnings


def labels_read(version: Version, mapping: dict[str, str]) -> set[str]:
    return {mapping.get(label, label) for label in version.labels}


def _unshared_answers(found: Comparison, a: Version, b: Version) -> int:
    shared = {None, *labels_read(a, found.mapping) & labels_read(b, found.mapping)}
    count = sum(cell.traces for cell in found.confusion if not {cell.a, cell.b} <= shared)
    inferred = a.labels_inferred or b.labels_inferred
    return 0 if inferred and count < _UNSHARED_LABELS_WARNING * found.paired else count


def comparison_method(found: Comparison) -> list[str]:
    """Say how the verdict was worked out, with the figures that statisticians ask for."""
    said = [
        "Where two classifiers agree, both are right or both are wrong, so only their disagreements decide. "
        "A point is one trace in a hundred.",
        TRIAL_RULE,
        *unused_label_notes(found.labels_left_out),
    ]
    if found.kappa is not None:
        said.append(f"Their agreement beyond chance (Cohen's kappa) is {decimal(found.kappa, 4)}.")
    if found.p_value is not None:
        said.append(f"McNemar's exact test gives a p-value of {p_value(found.p_value)}.")
    return said


def accuracy_note(found: Comparison) -> str:
    """Say why a pair's accuracies need not equal those that each classifier has when it is measured alone."""
    if found.a.accuracy is None:
        return "To see each side's accuracy, label a random sample of all the traces."
    return (
        "Each accuracy here is worked out for this pair, so that the gap between them equals the lead in the "
        "verdict. It counts agreements and disagreements separately, on the traces that both answered. Calibrate, "
        "the leaderboard and the report measure each classifier alone, so their figure can differ."
    )


def evidence_notes(found: Comparison) -> list[str]:
    """Say what weakens the verdict, and what it leaves out."""
    notes = confidence_notes(found.confidence)
    if found.scope and found.scope.holes:
        notes.append(holes_note(found.scope.holes, ids=found.scope.hole_ids))
    if found.trained_on:
        notes.append(
            f"Every figure leaves out the {counted(found.trained_on, 'trace')} that one side learned "
            "from, or could have."
        )
    if found.mapping:
        notes.append(f"{counted(len(found.mapping), 'label is', 'labels are')} mapped onto another.")
    return notes


def side_rows(found: Comparison) -> list[tuple[str, str, str]]:
    """Return each figure's name and its value for both sides, leaving out rows that would be empty."""
    a, b = _side_figures(found.a), _side_figures(found.b)
    return [(name, a[name], b[name]) for name in a if {a[name], b[name]} - {MISSING, "0"}]


def _side_figures(side: Side) -> dict[str, str]:
    seconds, repeats = side.seconds_per_1000, side.repeats
    return {
        "Model": ", ".join(side.models) or MISSING,
        "Accuracy in this pair": MISSING
        if side.accuracy is None
        else f"{percent(side.accuracy)} ({span(side.accuracy_interval)})",
        "Cost per 1,000 traces": dollars(side.cost_per_1000),
        "Time per 1,000 traces": MISSING
        if seconds is None
        else f"{duration(seconds * 1000)} ({duration(seconds)} each)",
        "Changes label on a repeat": (
            f"{percent(repeats.changed / repeats.trials)} of {repeats.trials:,}" if repeats else MISSING
        ),
        "Only this side answered": f"{side.unpaired:,}",
        "Errors": f"{side.errors:,}",
        "Skipped": f"{side.skipped:,}",
        "Left out, as another answer chose the trace": f"{side.picked:,}",
        "A score but no label": f"{side.scores_only:,}",
    }


def repeat_noise(found: Comparison) -> str | None:
    """Say how much each side disagrees with itself across repeated trials."""
    noise = [
        f"{side.name} changes its own label on {percent(side.repeats.changed / side.repeats.trials)} "
        f"of {counted(side.repeats.trials, 'repeat')}"
        for side in (found.a, found.b)
        if side.repeats
    ]
    return f"{', and '.join(noise)}." if noise else None


def best_step(first: Side) -> CascadeStep | None:
    return next((step for step in first.cascade if step.marked), None)


def cascade_sentence(first: Side, second: Side) -> str:
    if len(first.cascade) < 2:
        return f"{first.name} is certain of every answer, so no floor passes anything on."
    if first.cascade[0].gain is None:
        return "Label some disagreements to see what a cascade would gain."
    step = best_step(first)
    if step is None:
        return f"On these labels, passing the unsure answers of {first.name} to {second.name} gains nothing."
    reaches = "" if step.accuracy is None else f", reaching {percent(step.accuracy)}"
    costs = "" if step.cost_per_1000 is None else f" for {dollars(step.cost_per_1000)} per 1,000 traces"
    return (
        f"If {first.name} passes its answers below {decimal(step.floor)} to {second.name}, which is "
        f"{percent(step.passed_on)} of traces, accuracy gains {points(step.gain)} points{reaches}{costs}. "
        "Passing on more is not measurably better. This floor was picked on these labels, so expect less on new "
        "traffic."
    )


def slice_table(found: Comparison) -> tuple[list[str], list[list[str]]]:
    """Return the headings and rows of the table of slices."""
    names = {"a": found.a.name, "b": found.b.name, None: ""}
    rows = [
        [
            "(none)" if one.value is None else one.value,
            f"{one.results:,}",
            percent(one.agreement),
            MISSING if one.difference is None else points(one.difference, signed=True),
            " to ".join(points(end, signed=True) for end in one.interval or ()) or MISSING,
            names[one.better],
        ]
        for one in found.slices
    ]
    lead = f"Lead of {found.a.name}, points"
    return [found.slices[0].field, "Traces", "Agree", lead, "Likely range", "Proven better"], rows


def overlap_table(edit: EditEffect) -> tuple[list[str], list[list[str]]]:
    rows = [[" and ".join(one.labels), percent(one.before), percent(one.after)] for one in edit.overlaps]
    return ["Could not choose between", "Before", "After"], rows


def switch_gate(found: Comparison, errors: tuple[int, int]) -> Gate:
    """Fail if B is less accurate than A. `errors` counts the traces that only A, and only B, failed on."""
    a, b = found.a.name, found.b.name
    tried = found.paired + sum(errors)
    widest = found.disagree / max(found.paired, 1)
    has_estimate = found.interval and found.scope and found.disagreements_labelled and not found.no_verdict
    low, high = found.interval if has_estimate and found.interval else (-widest, widest)
    # A's lead with errors as wrong. A difference in errors is allowed two standard deviations for chance.
    excess, chance = errors[1] - errors[0], 2 * math.sqrt(sum(errors))
    low, high = (
        (end * found.paired + excess + slack) / max(tried, 1)
        for end, slack in ((low, -chance), (high, chance))
    )
    failed = f" It gave an error on {counted(errors[1], 'trace')} that {a} answered." if excess > 0 else ""
    if found.better == "a" or low > 0:
        return Gate(status="missed", passed=False, summary=f"Failed: {b} is less accurate than {a}.{failed}")
    if found.better == "b":
        return Gate(status="met", passed=True, summary=f"Passed: {b} is more accurate than {a}.")
    can_label = found.disagreements_to_label or (found.scope and found.scope.holes)
    if not found.paired:
        why = "they have answered no trace in common"
    elif found.disagree and not has_estimate:
        why = "no sample of their disagreements can decide it. Label one"
    elif high > _GATE_MARGIN and (can_label or excess > 0):
        step = "Label more of their disagreements" if can_label else "Run it again where it failed"
        why = f"it could still be up to {points(high)} points worse. {step}"
    elif not found.disagree:
        summary = f"Passed: {b} agrees with {a} on all {found.paired:,} traces that both answered.{failed}"
        return Gate(status="undecided", passed=True, summary=summary)
    else:
        summary = f"Passed: {b} is not shown to be less accurate than {a}."
        if high > 0:
            summary += f" That is no proof: it could be up to {points(high)} points worse."
        return Gate(status="undecided", passed=True, summary=summary + failed)
    summary = f"Not checked: there is no estimate of whether {b} is worse than {a}, since {why}."
    return Gate(status="no_estimate", passed=None, summary=summary)


_NO_FLOOR = {
    "out_of_reach": "Out of reach",
    "no_confidence": "No confidence",
    "no_results": "No answers",
    "names_differ": "Label names differ",
}


def leaderboard_method(found: Leaderboard) -> list[str]:
    return [
        "A row is beaten when it loses to the first row on the traces where the two disagree. That can be clear "
        "even where their ranges of accuracy overlap.",
        f"The best of {len(found.rows)} can look good by luck, so a floor takes more labels to prove here than on "
        "Calibrate. In return, any floor that the table shows holds whichever row you pick.",
    ]


def leaderboard_table(found: Leaderboard) -> tuple[list[str], list[list[str]]]:
    """Return the headings and the cells of a leaderboard, leaving out columns that have no figures."""
    rows = [
        {
            "Classifier": row.classifier,
            "Standing": "Winner"
            if row.classifier == found.winner
            else "Could be best"
            if row.in_race
            else "Beaten",
            "Accuracy": MISSING
            if row.accuracy is None
            else f"{percent(row.accuracy)} ({span(row.accuracy_interval)})",
            "Floor": MISSING if row.floor is None else f"{row.floor:g}",
            f"Accepted, at most {exact_percent(found.max_error)} wrong": _NO_FLOOR.get(
                row.no_floor, "No floor yet"
            )
            if row.no_floor
            else percent(row.coverage),
            "Cost per 1,000": dollars(row.cost_per_1000),
            "With reviews": dollars(row.whole_cost_per_1000),
            "Typical time": duration(row.latency_median_ms),
            "95% within": duration(row.latency_p95_ms),
            "Model": row.model or MISSING,
        }
        for row in found.rows
    ]
    headings = [name for name in rows[0] if any(row[name] != MISSING for row in rows)]
    return headings, [[row[name] for name in headings] for row in rows]
