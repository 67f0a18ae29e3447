"""Judges a floor by the labels on some traffic, such as all that has come since it was proven."""

from datetime import UTC, datetime
from typing import NamedTuple

from closecall.model.classifiers import Floor
from closecall.model.floors import LabelCounts, RecheckStatus
from closecall.model.samples import FrozenScope, GradingTarget, ScopeSummary
from closecall.model.values import counted, exact_percent, percent
from closecall.stats.floors import percent_at
from closecall.stats.intervals import LEVEL, share_interval
from closecall.stats.running import drift
from closecall.store.engine.sql import Store
from closecall.workflows.proofs import floor_tests
from closecall.workflows.proofs.choosing import LabelledSetChooser
from closecall.workflows.proofs.periods import labels_by_period

# For labels that are still growing, and so are looked at again and again.
STRICT_LEVEL = 0.005
_GROUNDS_TRIED = 4


class RecheckResult(NamedTuple):
    status: RecheckStatus
    label_counts: LabelCounts
    by: str  # Which labels, in words.
    results: int  # In the traffic judged.
    scope_summary: ScopeSummary | None = None
    since: datetime | None = None  # The time of the trace from which a watch saw it break.

    @property
    def interval(self) -> tuple[float, float] | None:
        return share_interval(
            self.label_counts.wrong, self.label_counts.labelled, self.label_counts.unresolved
        )

    def sentence(self, floor: Floor, target: float) -> str:
        labelled, wrong, holes = self.label_counts
        if not labelled or self.interval is None:
            return f"No sample covers the {counted(self.results, 'result')} that the {floor.name} would be judged on."
        limit, (low, high) = exact_percent(target), self.interval
        found = f"{wrong:,} of {labelled:,} accepted results are wrong ({percent(wrong / labelled)})"
        if self.status == "broken":
            return f"The {floor.name} is broken: {found}, clearly above {limit}. This is for {self.by}."
        if self.status == "holds":
            return f"The {floor.name} holds: {found}, clearly within {limit}. This is for {self.by}."
        open_ = f", with {holes:,} skipped or in dispute" if holes else ""
        return (
            f"No break found in the {floor.name}, which is no proof: {found}{open_}. The true error could be "
            f"from {percent(low)} to {percent(high)}, against a target of {limit}. This is for {self.by}."
        )


def recheck_on(
    store: Store, grading: GradingTarget, traffic: FrozenScope, floor: float, target: float
) -> RecheckResult:
    chooser, floor_percent = LabelledSetChooser(store, grading.as_accepted(), traffic), percent_at(floor)
    results = chooser.whole.population
    if chooser.whole.rows.unlabelled.all():
        return RecheckResult("undecided", LabelCounts(0, 0, 0), "", results)
    watched = _watch(store, chooser, floor, target)
    if watched.status == "broken":
        return watched
    found = [watched]
    # A sample of one slice may have been started because that slice looked bad.
    wide = (
        g for g in chooser.candidates if all(s in traffic.filters or not s.metadata for s in g.bounds.filters)
    )
    tried = [labelled_set for labelled_set in wide if labelled_set.population][:_GROUNDS_TRIED]
    for labelled_set in tried or chooser.choose(lambda one: one.prefix_above(floor_percent)).usable:
        prefix = labelled_set.prefix_above(floor_percent)
        label_counts, scope_summary = (
            floor_tests.count_labels(labelled_set, prefix),
            labelled_set.summarise(prefix),
        )
        status: RecheckStatus = "undecided"
        if floor_tests.clearly_exceeds(
            label_counts, target, LEVEL if labelled_set.test == "exact" and len(found) == 1 else STRICT_LEVEL
        ):
            return RecheckResult("broken", label_counts, scope_summary.text, results, scope_summary)
        if floor_tests.passes_at(labelled_set, floor_percent, target):
            speaks = not chooser.covers_too_little(labelled_set) and not chooser.predates_edit(
                labelled_set, prefix
            )
            status = "holds" if speaks else status
        found.append(RecheckResult(status, label_counts, scope_summary.text, results, scope_summary))
    # An older proof must not outvote newer labels that look worse.
    worse = any(one.label_counts.wrong > target * one.label_counts.labelled + 1 for one in found)
    proven = [one for one in found if one.status == "holds" and not worse]
    return (
        proven[0]
        if proven
        else max(found, key=lambda one: one.label_counts.labelled)._replace(status="undecided")
    )


def _watch(store: Store, chooser: LabelledSetChooser, floor: float, target: float) -> RecheckResult:
    """By all sized samples together, in time order. One period's few labels could show little."""
    labels = labels_by_period(store, chooser.grading, chooser.asked, floor).kept_once()
    known = labels.where(~labels.unresolved)
    alarm = drift(known.wrong, target)
    shown = known.where(slice(alarm[0], None)) if alarm else labels
    holes = int(shown.unresolved.sum())
    label_counts = LabelCounts(len(shown.unresolved) - holes, int(shown.wrong.sum()), holes)
    if not label_counts.labelled:
        return RecheckResult("undecided", label_counts, "", chooser.whole.population)
    first = shown.time[0].item().replace(tzinfo=UTC)
    by = f"the traffic since {first:%Y-%m-%d}, by {counted(len(set(shown.sample.tolist())), 'sample')} of it"
    # The labels that raised the alarm are too few to tell that it began later than all this traffic did.
    since = first if alarm and shown.sample[0] != known.sample[0] else None
    return RecheckResult(
        "broken" if alarm else "undecided", label_counts, by, chooser.whole.population, since=since
    )
