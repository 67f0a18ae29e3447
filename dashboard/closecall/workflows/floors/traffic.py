"""Judges a floor by the labels on some traffic, such as all that has come since it was proven."""

from datetime import UTC, datetime
from typing import NamedTuple

from closecall.model.classifiers import Floor
from closecall.model.floors import RecheckStatus
from closecall.model.samples import Bounds, Covered, Subject
from closecall.model.values import counted, percent
from closecall.stats.floors import step_at
from closecall.stats.intervals import LEVEL, share_interval
from closecall.stats.running import drift
from closecall.store.engine.sql import Store
from closecall.workflows.floors import proof
from closecall.workflows.floors.proof import Seen
from closecall.workflows.floors.wording import exact_percent
from closecall.workflows.samples.choosing import Grounds
from closecall.workflows.samples.periods import labels_by_period

# For labels that are still growing, and so are looked at again and again.
STRICT_LEVEL = 0.005
_GROUNDS_TRIED = 4


class Judgement(NamedTuple):
    status: RecheckStatus
    seen: Seen
    by: str  # Which labels, in words.
    results: int  # In the traffic judged.
    covered: Covered | None = None
    since: datetime | None = None  # The time of the trace from which a watch saw it break.

    @property
    def interval(self) -> tuple[float, float] | None:
        return share_interval(self.seen.wrong, self.seen.labelled, self.seen.holes)

    def sentence(self, floor: Floor, target: float) -> str:
        labelled, wrong, holes = self.seen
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


def judge(store: Store, subject: Subject, traffic: Bounds, floor: float, target: float) -> Judgement:
    grounds, step = Grounds(store, subject.judged(), traffic), step_at(floor)
    results = grounds.whole.population
    if grounds.whole.rows.open.all():
        return Judgement("undecided", Seen(0, 0, 0), "", results)
    watched = _watch(store, grounds, floor, target)
    if watched.status == "broken":
        return watched
    found = [watched]
    # A sample of one slice may have been started because that slice looked bad.
    wide = (
        g for g in grounds.candidates if all(s in traffic.filters or not s.metadata for s in g.bounds.filters)
    )
    tried = [ground for ground in wide if ground.population][:_GROUNDS_TRIED]
    for ground in tried or grounds.choose(lambda one: one.above(step)).grounds:
        start = ground.above(step)
        seen, covered = proof.seen(ground, start), ground.covered(start)
        status: RecheckStatus = "undecided"
        if seen.is_clearly_above(
            target, LEVEL if ground.test == "exact" and len(found) == 1 else STRICT_LEVEL
        ):
            return Judgement("broken", seen, covered.text, results, covered)
        if proof.passes_at(ground, step, target):
            speaks = not grounds.is_outnumbered(ground) and not grounds.is_fitted(ground, start)
            status = "holds" if speaks else status
        found.append(Judgement(status, seen, covered.text, results, covered))
    # An older proof must not outvote newer labels that look worse.
    worse = any(one.seen.wrong > target * one.seen.labelled + 1 for one in found)
    proven = [one for one in found if one.status == "holds" and not worse]
    return proven[0] if proven else max(found, key=lambda one: one.seen.labelled)._replace(status="undecided")


def _watch(store: Store, grounds: Grounds, floor: float, target: float) -> Judgement:
    """By all sized samples together, in time order. One period's few labels could show little."""
    labels = labels_by_period(store, grounds.subject, grounds.asked, floor).kept_once()
    known = labels.where(~labels.hole)
    alarm = drift(known.wrong, target)
    shown = known.where(slice(alarm[0], None)) if alarm else labels
    holes = int(shown.hole.sum())
    seen = Seen(len(shown.hole) - holes, int(shown.wrong.sum()), holes)
    if not seen.labelled:
        return Judgement("undecided", seen, "", grounds.whole.population)
    first = shown.time[0].item().replace(tzinfo=UTC)
    by = f"the traffic since {first:%Y-%m-%d}, by {counted(len(set(shown.sample.tolist())), 'sample')} of it"
    # The labels that raised the alarm are too few to tell that it began later than all this traffic did.
    since = first if alarm and shown.sample[0] != known.sample[0] else None
    return Judgement("broken" if alarm else "undecided", seen, by, grounds.whole.population, since=since)
