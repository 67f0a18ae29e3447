"""Compares two classifiers on the traces that both answered."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from closecall.model.classifiers import UNCALIBRATED_FLOOR, Version
from closecall.model.compare import (
    Answers,
    CascadeStep,
    Comparison,
    ConfusionCell,
    EditEffect,
    LabelChange,
    OpenSample,
    PairCounts,
    PairSlice,
    Side,
    SplitChange,
)
from closecall.model.definitions import ISSUE_CLASS_KEY
from closecall.model.samples import FrozenScope, Scope
from closecall.model.values import percent
from closecall.stats import verdict
from closecall.stats.compare import agreeing, cascade, cheapest_of_the_best, cohens_kappa
from closecall.stats.floors import percent_at
from closecall.stats.intervals import LEVEL, Flags, wilson
from closecall.stats.verdict import Disagreements
from closecall.store.classifiers.catalog import default_versions
from closecall.store.compare.counts import count_lone_errors, count_paired_splits, count_pairs, count_picked
from closecall.store.engine.sql import Store
from closecall.store.samples.slices import SliceLabels, slice_labels, slice_sizes
from closecall.store.samples.surveys import on_labelled
from closecall.workflows.builtin.plan import SUFFIX
from closecall.workflows.compare.wording import switch_gate, verdict_sentence, warnings_about
from closecall.workflows.proofs.choosing import (
    FEWEST_LABELS,
    ChosenSets,
    LabelledSetChooser,
    fitted_reason,
    older_gold_notes,
    pair_grading,
    picked_notes,
)
from closecall.workflows.proofs.labelled_sets import LabelledSet
from closecall.workflows.proofs.verdicts import SideName, Verdict, disagreement_prefix, verdict_on
from closecall.workflows.samples.progress import sample_to_continue
from closecall.workflows.samples.starting import left_to_draw


def are_related(a: Version, b: Version) -> bool:
    return a.question == b.question or not set(a.labels).isdisjoint(b.labels)


def natural_rival(a: Version, others: list[Version]) -> Version:
    def closeness(other: Version) -> tuple[bool, bool, bool, int]:
        same_question = other.question == a.question
        return (
            other.key == a.key + SUFFIX or a.key == other.key + SUFFIX,
            same_question and other.key == ISSUE_CLASS_KEY,
            same_question,
            len(set(a.labels) & set(other.labels)),
        )

    return max(default_versions(others), key=closeness)


_MOST_PAIRS = 5


def edit_effect(whole: LabelledSet) -> EditEffect | None:
    a, b = whole.grading.versions
    cells, stored = whole.cells, a.classifier.floor
    if (
        a.key != b.key
        or a.id == b.id
        or max(cells.floor_percent.max(initial=-1), cells.other_floor_percent.max(initial=-1)) < 0
    ):
        return None
    floor = stored.value if stored else UNCALIBRATED_FLOOR
    sides = sorted(
        [(a, cells.floor_percent), (b, cells.other_floor_percent)], key=lambda side: side[0].number
    )
    (earlier, _), (later, _) = sides
    before, after = (
        int(cells.results[floor_percents >= percent_at(floor)].sum()) / whole.population
        for _, floor_percents in sides
    )
    was, now = _splits(whole, earlier, later), _splits(whole, later, earlier)
    overlaps = [
        SplitChange(labels=pair, before=was[pair] / whole.population, after=now[pair] / whole.population)
        for pair in sorted(was + now, key=lambda pair: (-max(was[pair], now[pair]), pair))[:_MOST_PAIRS]
    ]
    summary = (
        f"From version {earlier.number} to {later.number}, the share of results at or above {floor:g} went from "
        f"{percent(before)} to {percent(after)}. Surer is not the same as right: only labels can show that."
    )
    return EditEffect(summary=summary, floor=floor, above_before=before, above_after=after, overlaps=overlaps)


def _splits(whole: LabelledSet, version: Version, other: Version) -> Counter[tuple[str, str]]:
    """Count the answers split between each pair of labels. With two labels that says nothing, so none are."""
    pairs: Counter[tuple[str, str]] = Counter()
    if len(version.distinct_labels) > 2:
        for chosen, rival, count in count_paired_splits(whole.store, version, other, whole.bounds):
            if chosen != rival:
                pairs[min(chosen, rival), max(chosen, rival)] += count
    return pairs


_MOST_SLICES = 50


def pair_slices(whole: LabelledSet, outcome: Verdict | None, field: str) -> list[PairSlice]:
    """Compare within each slice, the largest first. `better` allows for how many slices there are."""
    labelled_set = outcome.labelled_set if outcome else whole
    sizes = slice_sizes(labelled_set.store, labelled_set.grading, labelled_set.bounds, field, _MOST_SLICES)
    end_rank = labelled_set.end(labelled_set.rows.needed) if outcome else 0
    labels = {
        one.value: one
        for one in slice_labels(
            labelled_set.store, labelled_set.grading, labelled_set.bounds, end_rank, field
        )
    }
    found = []
    for value, (paired, differing) in sizes.items():
        one = labels.get(value) or SliceLabels(field, value, *[0] * 8)
        # Copies of one text are worth one label.
        worth = one.texts / max(one.labelled + one.holes, 1)
        counts = (one.labelled, one.only_right, one.only_other_right, one.holes)
        counted = Disagreements(paired, differing, *counts)
        scaled = [int(count * worth) for count in counts[1:]]
        once = Disagreements(paired, differing, int(one.labelled * worth), *scaled)
        interval = better = None
        if outcome:
            interval, strict = (
                verdict.interval(once, level, labelled_set.test != "exact")
                for level in (labelled_set.level, labelled_set.level / len(sizes))
            )
            better = replace(outcome, counted=counted, interval=strict).better
        found.append(
            PairSlice(
                field=field,
                value=value,
                results=paired,
                agreement=1 - differing / paired,
                labelled=one.labelled,
                difference=verdict.difference(counted) if outcome else None,
                interval=interval,
                better=better,
            )
        )
    return found


SETS_TRIED = 3


def compare(
    store: Store,
    a: str,
    b: str,
    scope: Scope | None = None,
    mapping: Mapping[str, str] | None = None,
    sample: int | None = None,
    not_fitted: bool = False,
    by: str | None = None,
    fail_if_worse: bool = False,
) -> Comparison:
    """Compare two versions. `mapping` and `not_fitted` hold for this call only, and are not stored."""
    with store.hold():
        grading = pair_grading(store, a, b, None if mapping is None else dict(mapping))
        chooser = LabelledSetChooser(store, grading, FrozenScope.of(scope), sample, not_fitted)
        first, second = grading.versions
        counts = count_pairs(store, first, second, chooser.asked, grading.mapping)
        choice = chooser.choose(disagreement_prefix, most=SETS_TRIED, proof=True)
        figures = _figures(chooser, scope or Scope(), counts, choice, by)
        part = verdict_on(choice.partial) if figures.no_verdict == "not_covered" and choice.partial else None
        picked, older_gold = picked_notes(chooser), older_gold_notes(chooser)
        errors = count_lone_errors(store, first, second, chooser.asked) if fail_if_worse else None
    fitted = fitted_reason(chooser) if figures.no_verdict == "fitted" else None
    return figures.but(
        verdict=verdict_sentence(figures, part, fitted, picked, older_gold),
        warnings=warnings_about(figures, first, second) + picked * bool(figures.paired),
        gate=None if errors is None else switch_gate(figures, errors),
    )


def strongest_verdict(sets: list[LabelledSet]) -> Verdict | None:
    """Return the newest set's verdict or, if it has none, an earlier one that the newest does not lean against."""
    if not sets:
        return None
    newest = verdict_on(sets[0])
    lead = newest.counted.only_a_right - newest.counted.only_b_right
    for earlier in map(verdict_on, sets[1:] if newest.leader is None else []):
        if earlier.better and (lead >= -1 if earlier.better == "a" else lead <= 1):
            return earlier
    return newest


def _figures(
    chooser: LabelledSetChooser, scope: Scope, counts: PairCounts, choice: ChosenSets, by: str | None
) -> Comparison:
    cells = {(cell.a, cell.b): cell.traces for cell in counts.cells}
    paired, agree = sum(cells.values()), agreeing(cells)
    outcome = strongest_verdict(choice.usable)
    counted = outcome.counted if outcome else verdict.Disagreements(paired, paired - agree, 0, 0, 0)
    interval = outcome.interval if outcome else verdict.interval(counted)
    # Labels that an edit may have been fitted to still give their plain counts.
    plain = counted if outcome or not choice.fitted else verdict_on(choice.fitted).counted
    speaking = outcome.labelled_set if outcome else None if choice.fitted else choice.partial
    scope_summary = speaking and speaking.summarise(
        disagreement_prefix(speaking) | _agreement_prefix(speaking)
    )
    used = scope_summary.labels if outcome and scope_summary else 0
    given, differing = on_labelled(chooser.store, chooser.grading, chooser.asked)
    to_label = max(counted.disagreements - counted.labelled - counted.holes, 0)
    decided = outcome is not None and (outcome.better is not None or outcome.is_blocked)
    a, b = chooser.grading.versions
    under_way = sample_to_continue(chooser)
    return Comparison(
        verdict="",
        better=outcome and outcome.better,
        no_verdict=None
        if outcome
        else "fitted"
        if choice.fitted
        else "not_covered"
        if choice.partial
        else None,
        warnings=[],
        dataset=scope.dataset,
        scope=scope_summary,
        uncovered=chooser.uncovered(speaking),
        paired=paired,
        agree=agree,
        agreement=agree / paired if paired else None,
        agreement_interval=wilson(agree, paired),
        kappa=cohens_kappa(cells),
        only_a_right=plain.only_a_right,
        only_b_right=plain.only_b_right,
        p_value=verdict.mcnemar(counted.only_a_right, counted.only_b_right)
        if outcome and outcome.labelled_set.test == "exact"
        else None,
        difference=verdict.difference(counted),
        interval=interval,
        confidence=outcome.labelled_set.confidence if outcome else 1 - LEVEL,
        disagreements_labelled=plain.labelled,
        disagreements_to_label=to_label,
        labels_used=used,
        labels_left_out=max(given.labelled - used, 0),
        labels_in_conflict=differing,
        labels_needed=None
        if decided or not to_label or not left_to_draw(chooser, 1)
        else min(verdict.likely_labels(counted, LEVEL), to_label),
        open_sample=under_way and OpenSample(**under_way.model_dump(include=set(OpenSample.model_fields))),
        trained_on=counts.trained_on,
        mapping=counts.mapping,
        a=_side("a", a, a.key == b.key, counts, chooser.whole, outcome),
        b=_side("b", b, a.key == b.key, counts, chooser.whole, outcome),
        by_label=_by_label(outcome.labelled_set)
        if outcome
        else _by_label(choice.fitted)
        if choice.fitted
        else [],
        slices=[] if by is None else pair_slices(chooser.whole, outcome, by),
        edit=edit_effect(chooser.whole),
        confusion=[
            ConfusionCell(a=cell.a, b=cell.b, traces=cell.traces)
            for cell in sorted(counts.cells, key=lambda cell: (-cell.traces, cell.a or "", cell.b or ""))
        ],
    )


def _agreement_prefix(labelled_set: LabelledSet) -> Flags:
    """Return the labelled prefix of the agreements, or nothing if it is too short to be an estimate."""
    rows = labelled_set.rows
    prefix = labelled_set.labelled_prefix(~rows.needed)
    all_labelled = not (rows.unlabelled & ~rows.needed).any()
    return prefix & (
        all_labelled
        or rows.count(prefix) >= FEWEST_LABELS
        or (labelled_set.is_fixed and not labelled_set.bounds.complete)
    )


def _by_label(labelled_set: LabelledSet) -> list[LabelChange]:
    """Count who was right for each gold label, the most contested label first."""
    rows, prefix = labelled_set.rows, disagreement_prefix(labelled_set)
    only_a, only_b = (
        labelled_set.by_choice(rows.gold[these], rows.weight[these])
        for these in (prefix & rows.other_wrong & ~rows.wrong, prefix & rows.wrong & ~rows.other_wrong)
    )
    both = only_a + only_b
    return [
        LabelChange(label=label, only_a_right=only_a[label], only_b_right=only_b[label])
        for label in sorted(both, key=lambda label: (-both[label], label))
    ]


def _side(
    side: SideName,
    version: Version,
    same_key: bool,
    counts: PairCounts,
    whole: LabelledSet,
    outcome: Verdict | None,
) -> Side:
    own, other = (counts.a, counts.b) if side == "a" else (counts.b, counts.a)
    accuracy, interval = (outcome and _accuracy(side, outcome)) or (None, None)
    return Side(
        name=version.ref if same_key else version.key,
        classifier=version.key,
        version=version.number,
        models=own.models or ([version.model] if version.model else []),
        answered=own.answered,
        unpaired=own.answered - whole.population - counts.trained_on,
        skipped=sum(cell.traces for cell in counts.cells if (cell.a if side == "a" else cell.b) is None),
        errors=own.errors,
        scores_only=own.scores_only,
        picked=count_picked(whole.store, version, whole.bounds),
        accuracy=accuracy,
        accuracy_interval=interval,
        cost_per_1000=None if own.mean_cost is None else own.mean_cost * 1000,
        seconds_per_1000=own.mean_duration_ms,  # A thousand times a millisecond is a second.
        repeats=own.repeats,
        cascade=_cascade(side, whole, outcome, own, other, accuracy),
    )


def _accuracy(side: SideName, outcome: Verdict) -> tuple[float, tuple[float, float]] | None:
    labelled_set, counted = outcome.labelled_set, outcome.counted
    rows = labelled_set.rows
    right = ~rows.unresolved & ~(rows.wrong if side == "a" else rows.other_wrong)
    parts = (
        (counted.paired - counted.disagreements, _agreement_prefix(labelled_set)),
        (counted.disagreements, disagreement_prefix(labelled_set)),
    )
    return verdict.accuracy(
        *(
            verdict.Stratum(
                size,
                rows.count(prefix & ~rows.unresolved),
                rows.count(prefix & right),
                rows.count(prefix & rows.unresolved),
            )
            for size, prefix in parts
        )
    )


def _cascade(
    side: SideName,
    whole: LabelledSet,
    outcome: Verdict | None,
    own: Answers,
    other: Answers,
    accuracy: float | None,
) -> list[CascadeStep]:
    """Work out a cascade at each floor. An answer with no confidence meets only a floor of 0."""
    labelled_set = outcome.labelled_set if outcome else whole
    cells, rows = labelled_set.cells, labelled_set.rows
    traces: Counter[int] = Counter()
    fixes: Counter[int] = Counter()
    breaks: Counter[int] = Counter()
    for floor_percent, count in zip(
        (cells.floor_percent if side == "a" else cells.other_floor_percent).tolist(),
        cells.results.tolist(),
        strict=True,
    ):
        traces[max(floor_percent, 0)] += count
    weight = None
    if outcome and outcome.counted.labelled:
        weight, prefix = (
            outcome.counted.disagreements / outcome.counted.labelled,
            disagreement_prefix(labelled_set),
        )
        net = rows.weight * (rows.wrong.astype(int) - rows.other_wrong) * (1 if side == "a" else -1)
        floor_percents = rows.floor_percent if side == "a" else rows.other_floor_percent
        for floor_percent, count in zip(floor_percents[prefix].tolist(), net[prefix].tolist(), strict=True):
            (fixes if count > 0 else breaks)[max(floor_percent, 0)] += abs(count)

    def cost(passed_on: float) -> float | None:
        if own.mean_cost is None or other.mean_cost is None:
            return None
        return 1000 * (own.mean_cost + passed_on * other.mean_cost)

    curve = cascade(traces, fixes, breaks, weight)
    marked = cheapest_of_the_best(curve)
    return [
        CascadeStep(
            floor=point.floor,
            passed_on=point.passed_on,
            gain=point.gain,
            accuracy=None if accuracy is None or point.gain is None else round(accuracy + point.gain, 12),
            cost_per_1000=cost(point.passed_on),
            marked=point is marked,
        )
        for point in curve
    ]
