"""A floor above which a classifier differs little from a dearer one, whose answers stand in for gold labels."""

import math
from dataclasses import dataclass, field

from closecall.model.classifiers import Version, parse_reference
from closecall.model.errors import InputError, Remedy
from closecall.model.floors import Calibration, FloorFinding, LabelCounts
from closecall.model.runs import Run, RunPlan
from closecall.model.samples import FrozenScope
from closecall.model.values import counted, dollars, exact_percent, percent
from closecall.stats.floors import GRID
from closecall.store.classifiers.catalog import find_classifier, find_version
from closecall.store.floors.counts import mean_cost
from closecall.store.floors.records import add_agreement_check
from closecall.workflows.floors.calibration_data import SCALES, CalibrationData, FloorCurves, Recommendation
from closecall.workflows.floors.goal import AgreementTarget
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import scope_sentence
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.runs.backfills import answer_traces, plan_traces
from closecall.workflows.runs.versions import versions_to_run

_SMALLEST_BATCH, _LARGEST_BATCH = 20, 400


@dataclass
class Agreement:
    """Proves a floor against another classifier's stored answers. `ask` pays for more of them."""

    data: CalibrationData
    goal: AgreementTarget
    runs: list[Run] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._store = self.data.store
        self._referee = self._find_referee()
        if not self.data.with_confidence:
            raise InputError(
                f"{self.data.version.ref} has no result with a confidence here, so it takes no floor."
            )
        self._read(self._past_fitted_answers())
        self._asked: set[int] = set()

    def plan(self, max_cost: float | None = None) -> RunPlan | None:
        """Plan the first calls, or return None if none would help or can be made."""
        if self._referee.definition is None or not (keys := self._wanted()):
            return None
        plan = plan_traces(self._store, self._referee.ref, keys, max_cost)
        return plan if plan.pending.keys else None

    def describe(self, plan: RunPlan) -> str:
        """Say what asking would cost, before anything is sent."""
        fewest = max(self._fewest_calls(), len(plan.pending.keys))
        each = None if plan.estimate.cost is None else plan.estimate.cost / len(plan.pending.keys)
        price = "at an unknown price" if each is None else f"for about {dollars(each * fewest)}"
        rate = "" if each is None else f" Each 100 more cost about {dollars(each * 100)}."
        return (
            f"This asks {self._referee.ref} about at least {counted(fewest, 'trace')}, {price}, and goes on "
            f"while a lower floor saves more calls than it takes, which is often for several times as many.{rate}"
        )

    def ask(self, max_cost: float | None = None) -> None:
        add_agreement_check(self._store, self._set.grading, self._set.bounds)
        while self.plan(max_cost):
            left = max_cost and max_cost - sum(run.at_most for run in self.runs)
            if left is not None and left <= 0:
                return
            keys = self._wanted()
            self._asked.update(keys)
            self.runs.append(answer_traces(self._store, self._referee.ref, keys, left))
            self._read(self._set.bounds)
            if self.runs[-1].status != "finished":
                return

    def found(self) -> Recommendation:
        data, labelled_set = self.data, self._set
        floor_percent = floor_tests.lowest_proven_percent(labelled_set, self.goal.max_error)
        used = labelled_set.prefix_above(self._ladder.rungs[0] if floor_percent is None else floor_percent)
        scope_summary, label_counts = (
            labelled_set.summarise(used),
            floor_tests.count_labels(labelled_set, used),
        )
        costs = [run.cost for run in self.runs if run.cost is not None]
        finding = self._no_floor(label_counts) if floor_percent is None else self._promise(floor_percent)
        if floor_percent is not None:
            finding = finding.but(summary=f"{finding.summary} {scope_sentence(scope_summary)}")
        finding = finding.but(
            scope=scope_summary,
            max_error=self.goal.max_error,
            kept_labelled=label_counts.labelled,
            wrong=label_counts.wrong,
        )
        calibration = Calibration(
            **dict(finding),
            classifier=data.version.key,
            version=data.version.number,
            model=data.grading.model,
            dataset=data.scope.dataset,
            scale=SCALES[data.version.kind],
            confidence=labelled_set.confidence,
            agrees_with=self._referee.ref,
            calls=sum(run.calls + run.unanswered for run in self.runs),
            cost=sum(costs) if costs else None,
            labels_used=scope_summary.labels,
            labels_left_out=0,
            notes=self._notes(label_counts.unresolved),
            stale=data.stale,
        )
        return Recommendation(calibration, FloorCurves(data, labelled_set))

    def _find_referee(self) -> Version:
        version, (key, number) = self.data.version, parse_reference(self.goal.other)
        runs = number is None and find_classifier(self._store, key).definition
        referee = (
            versions_to_run(self._store, [key])[0] if runs else find_version(self._store, self.goal.other)
        )
        if referee.id == version.id or referee.outline.is_composite:
            raise InputError(
                f"Name the classifier that {version.key} would replace, not itself or a cascade."
            )
        if referee.kind != version.kind or not referee.labels:
            raise InputError(f"{version.key} and {key} do not give the same kind of answer.")
        return referee

    def _read(self, bounds: FrozenScope) -> None:
        grading = self.data.grading.model_copy(update={"referee": self._referee})
        self._set = LabelledSet(self._store, grading, bounds, "running", ahead=_LARGEST_BATCH)
        self._ladder = floor_tests.ladder_of(self._set, self.goal.max_error)

    def _past_fitted_answers(self) -> FrozenScope:
        """Return the scope past the other classifier's answers that an edit could have been fitted to."""
        bounds, edit = self.data.chooser.asked, self.data.chooser.edited.get(self.data.version.ref)
        if edit is None:
            return bounds
        self._read(bounds)
        rows = self._set.rows
        label_counts = self._set.prefix_above(self._ladder.rungs[0]) & (rows.given_at < edit.timestamp())
        if label_counts.any() and not rows.unlabelled.any():
            raise InputError(
                f"{self.data.version.ref} was edited after {self._referee.key} answered these traces, and may "
                "have been fitted to its answers. Use newer traffic.",
                Remedy("If they played no part in the edit", option="not_fitted"),
            )
        return (
            bounds.but(after=math.nextafter(rows.rank[label_counts].max(), 1))
            if label_counts.any()
            else bounds
        )

    def _fewest_calls(self) -> int:
        order = self._set.order
        working = self._ladder.climb(order).working
        return 0 if working is None else self._ladder.fewest_labels(order, working)

    def _wanted(self) -> list[int]:
        """Return the traces to ask about next. Those on which the other classifier failed are tried once more."""
        labelled_set, ladder, order = self._set, self._ladder, self._set.order
        keys = labelled_set.rows.trace[labelled_set.rows.unresolved & (labelled_set.rows.trace > 0)].tolist()
        if ladder.is_worth_labelling(order, ladder.climb(order)):
            size = min(max(self._fewest_calls(), _SMALLEST_BATCH), _LARGEST_BATCH)
            keys += labelled_set.rows.trace[ladder.next_to_label(order, size)].tolist()
        return [key for key in keys if key not in self._asked]

    def _promise(self, floor_percent: int) -> FloorFinding:
        labelled_set, name, other = self._set, self.data.version.key, self._referee.key
        kept = int(labelled_set.results[floor_percent])
        coverage = kept / labelled_set.population
        own, theirs = (mean_cost(self._store, one) for one in (self.data.version, self._referee))
        saved = None if theirs is None or own is None else 1000 * (coverage * theirs - own)
        if saved is None or theirs is None:
            saving = f"saves {percent(coverage)} of the calls to it"
        elif saved > 0:
            saving = f"saves {dollars(saved)} of its {dollars(1000 * theirs)} for 1,000 traces"
        else:
            saving = f"costs {dollars(-saved)} more for 1,000 traces than asking it alone"
        summary = (
            f"Use a floor of {GRID[floor_percent]:g}. {name} then answers {percent(coverage)} of results, and at most "
            f"{exact_percent(self.goal.max_error)} of those differ from {other} "
            f"({exact_percent(labelled_set.confidence)} confidence). Passing only the rest to {other} {saving}."
        )
        return FloorFinding(
            summary=summary,
            floor=GRID[floor_percent],
            coverage=coverage,
            to_review=labelled_set.population - kept,
            saved_per_1000=saved,
        )

    def _no_floor(self, label_counts: LabelCounts) -> FloorFinding:
        other, order, aim = self._referee.key, self._set.order, exact_percent(self.goal.max_error)
        climb = self._ladder.climb(order)
        if self._ladder.is_worth_labelling(order, climb) and self._ladder.next_to_label(order, 1):
            needed = self._fewest_calls()
            summary = (
                f"No floor yet. Proving that at most {aim} differ from {other} takes its answers on at least "
                f"{counted(needed, 'more trace')}."
            )
            if self._referee.definition is None:
                summary += " It was imported, so add its definition to ask it."
            elif self._wanted() and not self.plan():
                summary += " Those traces have no text to ask it about."
            return FloorFinding(summary=summary, no_floor="too_few_labels", labels_needed=needed)
        lowest = floor_tests.lowest_error(self._set)
        summary = (
            f"No floor: {aim} cannot be proven here. Among the surest results, "
            f"{label_counts.wrong:,} of {label_counts.labelled:,} "
            f"differ from {other}."
        )
        summary += f" The least that its answers prove is {exact_percent(lowest)}." if lowest else ""
        return FloorFinding(summary=summary, no_floor="out_of_reach", lowest_error=lowest)

    def _notes(self, holes: int) -> list[str]:
        other = self._referee.key
        notes = [f"This says nothing of accuracy: where {other} is mistaken, agreeing with it is too."]
        if self.runs:
            spent = [run.cost for run in self.runs if run.cost is not None]
            calls = counted(sum(run.calls + run.unanswered for run in self.runs), "call")
            notes.append(f"It took {calls} to {other}{f', for {dollars(sum(spent))}' if spent else ''}.")
            if (last := self.runs[-1]).status != "finished":
                why = "It reached its cap" if last.status == "capped" else last.message or "It was stopped"
                notes.append(f"{why.rstrip('.')}. Asking again goes on from here.")
        if holes:
            notes.append(
                f"{other} failed on {counted(holes, 'trace')}, which count as differing until it answers."
            )
        return notes
