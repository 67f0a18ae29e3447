"""How far a sample has come, and which traces it asks for next."""

from collections import defaultdict
from datetime import timedelta
from functools import cached_property

import numpy as np

from closecall.model.base import now
from closecall.model.samples import Sample, SampleProgress, SampleState, StoredSample
from closecall.model.values import about, counted, exact_percent, percent, period, written_duration
from closecall.stats import verdict
from closecall.stats.floors import GRID
from closecall.stats.intervals import Flags
from closecall.stats.running import Ladder, Order
from closecall.store.data.traces import trace_ids
from closecall.store.engine.sql import Store
from closecall.store.samples.prefixes import PrefixCounts, count_prefixes
from closecall.store.samples.surveys import Survey
from closecall.workflows.proofs.choosing import LabelledSetChooser, holes_note, sample_grading, with_gaps
from closecall.workflows.proofs.floor_tests import ladder_of
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.verdicts import disagreement_prefix, tally, verdict_on

# While a goal is open, what it shows moves only with each tenth label, so that it never tells how one came out.
_BLOCK = 10
_STEP = 0.05  # A floor is a next step when it accepts this much more.
_LEAST_AHEAD, _MOST_AHEAD = 200, 5_000


class SampleTracker:
    """Follows any sample but a watch. `ahead` is how many traces it may be asked to hand out."""

    def __init__(self, store: Store, stored: StoredSample, ahead: int = 0) -> None:
        self.stored = stored
        if stored.size is None:
            ahead = min(
                max(ahead, _LEAST_AHEAD), _MOST_AHEAD if stored.kind == "floor" else ahead + _LEAST_AHEAD
            )
        else:
            ahead = (stored.reach or stored.size) + 1
        grading = sample_grading(store, stored)
        bounds = with_gaps(store, grading, stored) if stored.closed_at else stored.bounds
        self.labelled_set = LabelledSet(store, grading, bounds, stored.test, stored.end_rank, stored, ahead)
        self._rows = self.labelled_set.rows

    @cached_property
    def sample(self) -> Sample:
        stored, labelled_set = self.stored, self.labelled_set
        progress = (
            self._sized()
            if stored.size is not None
            else self._floor()
            if stored.kind == "floor"
            else self._verdict()
        )
        shrunk = labelled_set.population < stored.population
        if (
            progress.state in ("open", "waiting") and (stored.closed_at or shrunk)
        ) or not labelled_set.population:
            why = (
                ", because results in it were deleted or replaced" if shrunk and not stored.closed_at else ""
            )
            summary = f"This sample is closed{why}. Its {counted(progress.labelled, 'label')} still count."
            if blanks := self._blank_keys:
                ids = trace_ids(labelled_set.store, blanks[:5])
                summary += f" {holes_note(len(blanks), 'sharpen its estimates', ids)}"
            progress = progress.but(state="closed", summary=summary, remaining=0)
        return sample_view(
            stored,
            labelled_set.population,
            _name(stored, labelled_set.survey),
            _with_overdue(stored, progress),
        )

    def next_keys(self, size: int) -> list[int]:
        """Return the next traces to label. A closed sample still asks for the ones that were left blank."""
        if self.sample.state != "open":
            return self._blank_keys[:size] if self.sample.state == "closed" else []
        if self.stored.kind == "floor":
            positions = self._ladder.next_to_label(self.labelled_set.order, size)
            return [int(self._rows.trace[position]) for position in positions]
        keys: list[int] = self._rows.trace[self._asked & self._rows.unlabelled][:size].tolist()
        return keys

    @property
    def unresolved_keys(self) -> list[int]:
        keys: list[int] = self._rows.trace[
            self._reached & self._rows.unresolved & (self._rows.given_at > 0)
        ].tolist()
        return keys

    @property
    def _blank_keys(self) -> list[int]:
        keys: list[int] = self._rows.trace[self._rows.unresolved & (self._rows.given_at == 0)].tolist()
        return keys

    @property
    def labelled_keys(self) -> list[int]:
        keys: list[int] = self._rows.trace[self._reached & ~self._rows.unresolved].tolist()
        return keys

    @cached_property
    def _asked(self) -> Flags:
        return self._rows.needed & (self._rows.rank < self.stored.end_rank)

    @cached_property
    def _reached(self) -> Flags:
        """The labelled and unresolved rows that the sample has come to."""
        rows = self._rows
        if self.stored.size is not None:
            return self._asked & ~rows.unlabelled
        if self.stored.kind == "verdict" or not self.labelled_set.results[0]:
            return np.asarray(disagreement_prefix(self.labelled_set) | (rows.sample == self.stored.id))
        prefixes = [self.labelled_set.prefix_above(rung) for rung in self._ladder.rungs]
        return np.asarray(np.any([*prefixes, rows.sample == self.stored.id], axis=0))

    @cached_property
    def _latest(self) -> Flags:
        """The sample's labels since its last full block of ten."""
        own = np.flatnonzero(self._rows.sample == self.stored.id)
        latest = np.zeros(len(self._rows.sample), bool)
        latest[own[np.argsort(self._rows.given_at[own], kind="stable")][len(own) // _BLOCK * _BLOCK :]] = True
        return latest

    @cached_property
    def _ladder(self) -> Ladder:
        assert self.stored.max_error
        return ladder_of(self.labelled_set, self.stored.max_error)

    def _counts(self) -> SampleProgress:
        rows = self._rows
        own = rows.count((rows.sample == self.stored.id) & ~rows.unresolved)
        holes = rows.count(self._reached & rows.unresolved)
        return SampleProgress(state="open", summary="", labelled=own, remaining=0, holes=holes)

    def _sized(self) -> SampleProgress:
        size, holes = self.stored.size or 0, self._counts().holes
        remaining = self._rows.count(self._asked & self._rows.unlabelled)
        return _sized_progress(size, remaining, holes)

    def _floor(self) -> SampleProgress:
        progress, order, ladder = self._counts(), self.labelled_set.order, self._ladder
        if not self.labelled_set.results[0]:
            return progress.but(state="hopeless", summary="None of its results has a confidence.")
        proven, working = ladder.climb(order)
        state = self._floor_state(order, working)
        if state == "open":
            hidden = self._latest[: len(order.floor_percent)]
            order = order.reopened(hidden)
            proven, working = ladder.climb(order)
            results = self.labelled_set.results
            wanted = 0 if proven is None else results[proven] + _STEP * results[0]
            goal = next((rung for rung in ladder.rungs if results[rung] >= wanted), ladder.rungs[-1])
            ahead = ladder.fewest_labels(order, min(goal, goal if working is None else working))
            left = int(results[0]) - self._rows.count(
                ~self._rows.unlabelled & (self._rows.floor_percent >= 0)
            )
            progress = progress.but(remaining=min(max(ahead, _BLOCK) - int(hidden.sum()), left))
            so_far = (
                "Nothing is proven yet." if proven is None else f"Proven so far: {self._accepts(proven)}."
            )
            first = "first floor" if proven is None else "next step"
            summary = (
                f"{so_far} The {first} takes about {counted(progress.remaining, 'more label')}, if all "
                "goes well."
            )
        elif state == "waiting":
            summary = (f"Proven so far: {self._accepts(proven)}. " if proven is not None else "") + _waiting(
                progress.holes
            )
        elif proven is not None:
            summary = f"Proven: {self._accepts(proven)}. More labels are unlikely to lower it."
        else:
            state = "hopeless"
            summary = (
                f"These results cannot prove a target of {exact_percent(ladder.target)}. "
                "Calibrate shows the lowest target that they can prove."
            )
        return progress.but(state=state, summary=summary, floor=None if proven is None else GRID[proven])

    def _floor_state(self, order: Order, working: int | None) -> SampleState:
        ladder = self._ladder
        if working is None or ladder.is_hopeless(order, working):
            return "done"
        holes_in_the_way = ladder.is_hopeless(order.with_holes_wrong(), working)
        if (order.unlabelled & (order.floor_percent >= working)).any() and not holes_in_the_way:
            return "open"
        return (
            "waiting"
            if holes_in_the_way or ladder.climb(order.with_holes_right()).working != working
            else "done"
        )

    def _accepts(self, floor_percent: int) -> str:
        share = percent(self.labelled_set.results[floor_percent] / self.labelled_set.population, 0)
        return (
            f"a floor of {GRID[floor_percent]:g} accepts {share} of results, with at most "
            f"{exact_percent(self._ladder.target)} wrong"
        )

    def _verdict(self) -> SampleProgress:
        progress, labelled_set = self._counts(), self.labelled_set
        outcome = verdict_on(labelled_set)
        if outcome.better:
            better = labelled_set.grading.versions[outcome.better == "b"].ref
            return progress.but(state="done", better=better, summary=f"Proven: {better} is better.")
        if outcome.is_blocked:
            summary = "The side that leads fails on too many traces to be called better. Run it again where it failed."
            return progress.but(state="hopeless", summary=summary)
        left = outcome.counted.disagreements - self._rows.count(self._rows.needed & ~self._rows.unlabelled)
        if (self._asked & self._rows.unlabelled).any():
            before = tally(labelled_set, disagreement_prefix(labelled_set) & ~self._latest)
            ahead = max(verdict.fewest_labels(before, labelled_set.level), _BLOCK) - int(self._latest.sum())
            remaining = max(min(ahead, left), 1)
            likely = about(min(verdict.likely_labels(before, labelled_set.level), left))
            summary = f"No verdict yet. It takes {counted(remaining, 'more label')} at best"
            summary += f", and more likely about {likely:,}." if likely > remaining + _BLOCK else "."
            return progress.but(state="open", remaining=remaining, summary=summary)
        if progress.holes:
            return progress.but(state="waiting", summary=_waiting(progress.holes))
        return progress.but(
            state="hopeless", summary="Every disagreement is labelled, and it is too close to call."
        )


def describe_sized(store: Store, samples: list[StoredSample]) -> dict[int, Sample]:
    """Describe together, by id, those of these samples that counting alone can. The rest need a `SampleTracker`."""
    groups, described = defaultdict(list), {}
    for stored in samples:
        if stored.size is not None and stored.kind != "watch" and not stored.other:
            groups[stored.question, stored.classifier, stored.model].append(stored)
    for group in groups.values():
        counts = count_prefixes(store, sample_grading(store, group[0]), group)
        for stored, found in zip(group, counts, strict=True):
            progress = _sized_progress(stored.size or 0, found.unlabelled, found.unresolved)
            is_closed = stored.closed_at or found.population < stored.population
            if found.population and (progress.state == "done" or not is_closed):
                described[stored.id] = sample_view(
                    stored, found.population, _name(stored, found), _with_overdue(stored, progress)
                )
    return described


def _sized_progress(size: int, remaining: int, holes: int) -> SampleProgress:
    labelled = max(size - remaining - holes, 0)
    state: SampleState = "open" if remaining else "waiting" if holes else "done"
    summary = {
        "open": f"{labelled:,} of {size:,} are labelled.",
        "waiting": _waiting(holes),
        "done": f"Each of its {counted(size, 'trace')} has a label." if size else "It needed no new labels.",
    }[state]
    return SampleProgress(state=state, summary=summary, labelled=labelled, remaining=remaining, holes=holes)


def _with_overdue(stored: StoredSample, progress: SampleProgress) -> SampleProgress:
    late = stored.every is not None and now() - stored.created_at > timedelta(seconds=stored.every)
    return progress.but(overdue=late and progress.state == "open")


def _name(stored: StoredSample, found: Survey | PrefixCounts) -> str:
    when = f" {period(found.since, found.until)}" if found.since and found.until else ""
    if stored.kind == "floor":
        return f"A floor for {stored.classifier} at {exact_percent(stored.max_error or 0)}{when}"
    if stored.kind == "verdict":
        return f"{stored.classifier} against {stored.other}{when}"
    if stored.other:
        return (
            f"{counted(stored.size or 0, 'trace')} where {stored.classifier} and {stored.other} differ{when}"
        )
    if stored.kind == "draw":
        return f"{stored.size:,} imported as a random draw"
    return f"{counted(stored.size or stored.reach or 0, 'trace')} of {stored.classifier or stored.question}{when}"


def _waiting(holes: int) -> str:
    return (
        f"{counted(holes, 'trace was', 'traces were')} skipped or in dispute. "
        f"Settle {'it' if holes == 1 else 'them'} to go further."
    )


def sample_view(stored: StoredSample, population: int, name: str, progress: SampleProgress) -> Sample:
    dataset = next((scope.dataset for scope in stored.bounds.filters if scope.dataset), None)
    fields = [
        f"{field} is {value}" for scope in stored.bounds.filters for field, value in scope.metadata.items()
    ]
    name += f" in {dataset}" * (dataset is not None) + f" where {' and '.join(fields)}" * bool(fields)
    return Sample(
        id=stored.id,
        kind=stored.kind,
        classifier=stored.classifier,
        against=stored.other,
        question=stored.question,
        dataset=dataset,
        name=name,
        population=population,
        size=stored.size,
        max_error=stored.max_error,
        every=None if stored.every is None else written_duration(stored.every),
        watch=stored.watch,
        created_at=stored.created_at,
        **dict(progress),
    )


def sample_to_continue(chooser: LabelledSetChooser, max_error: float | None = None) -> Sample | None:
    """Return the newest sample for these versions, if it is under way and has this goal."""
    refs = {version.ref for version in chooser.grading.versions}
    for stored in reversed(chooser.samples):
        same_goal = stored.kind != "floor" or stored.max_error == max_error
        if (
            {stored.classifier, stored.other} - {None} == refs
            and stored.model == chooser.grading.model
            and same_goal
        ):
            labelled_set = chooser.set_of(stored)
            if stored.closed_at or not labelled_set.population or chooser.covers_too_little(labelled_set):
                return None
            sample = SampleTracker(chooser.store, stored).sample
            return sample if sample.is_open else None
    return None
