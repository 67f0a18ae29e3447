"""Compares two classifiers on the traces that both answered."""

from collections import Counter
from collections.abc import Mapping

from closecall.model.catalog import Version
from closecall.model.compare import CascadeStep, Comparison, ConfusionCell, LabelChange, OpenSample, Side
from closecall.model.pairs import Answers, PairCounts
from closecall.model.scopes import Bounds, Scope
from closecall.stats import verdict
from closecall.stats.agreement import agreeing, cohens_kappa
from closecall.stats.cascade import cascade, cheapest_of_the_best
from closecall.stats.intervals import LEVEL, wilson
from closecall.stats.running import Flags
from closecall.store.compare.counts import count_pairs
from closecall.store.engine.sql import Store
from closecall.store.samples.surveys import on_labelled
from closecall.workflows.compare.edits import edit_effect
from closecall.workflows.compare.gate import switch_gate
from closecall.workflows.compare.slices import pair_slices
from closecall.workflows.compare.verdict import SideName, Weighed, disagreement_start, weigh
from closecall.workflows.compare.wording import verdict_sentence, warnings_about
from closecall.workflows.floors.calibrate import vouch_for_edits
from closecall.workflows.samples.choosing import FEWEST_LABELS, Choice, Grounds, paired_subject
from closecall.workflows.samples.ground import Ground
from closecall.workflows.samples.progress import sample_to_continue
from closecall.workflows.samples.wording import fitted_reason

_GROUNDS_TRIED = 3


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
    """`a` and `b` are KEY or KEY@2. A `mapping` of labels stands in for the stored one, for this call only."""
    with store.hold():
        if not_fitted:
            vouch_for_edits(store, a, b)
        subject = paired_subject(store, a, b, None if mapping is None else dict(mapping))
        grounds = Grounds(store, subject, Bounds.of(scope), sample)
        first, second = subject.versions
        counts = count_pairs(store, first, second, grounds.asked, subject.mapping)
        choice = grounds.choose(disagreement_start, most=_GROUNDS_TRIED, proof=True)
        figures = _figures(grounds, scope or Scope(), counts, choice, by)
        part = weigh(choice.partial) if figures.no_verdict == "not_covered" and choice.partial else None
    fitted = fitted_reason(grounds) if figures.no_verdict == "fitted" else None
    wording = {
        "verdict": verdict_sentence(figures, part, fitted),
        "warnings": warnings_about(figures, first, second),
    }
    return figures.model_copy(update={**wording, "gate": switch_gate(figures) if fail_if_worse else None})


def _strongest(grounds: list[Ground]) -> Weighed | None:
    """The newest. If that decides nothing, what an earlier one proved stands, unless the newest leans against it."""
    if not grounds:
        return None
    newest = weigh(grounds[0])
    lead = newest.counted.only_a_right - newest.counted.only_b_right
    for earlier in map(weigh, grounds[1:] if newest.leader is None else []):
        if earlier.better and (lead >= -1 if earlier.better == "a" else lead <= 1):
            return earlier
    return newest


def _figures(
    grounds: Grounds, scope: Scope, counts: PairCounts, choice: Choice, by: str | None
) -> Comparison:
    cells = {(cell.a, cell.b): cell.traces for cell in counts.cells}
    paired, agree = sum(cells.values()), agreeing(cells)
    weighed = _strongest(choice.grounds)
    counted = weighed.counted if weighed else verdict.Disagreements(paired, paired - agree, 0, 0, 0)
    interval = weighed.interval if weighed else verdict.interval(counted)
    # Labels that an edit may have been fitted to still give their plain counts.
    plain = counted if weighed or not choice.fitted else weigh(choice.fitted).counted
    speaking = weighed.ground if weighed else None if choice.fitted else choice.partial
    covered = speaking and speaking.covered(disagreement_start(speaking) | _agreement_start(speaking))
    used = covered.labels if weighed and covered else 0
    given, differing = on_labelled(grounds.store, grounds.subject, grounds.asked)
    to_label = max(counted.disagreements - counted.labelled - counted.holes, 0)
    decided = weighed is not None and (weighed.better is not None or weighed.is_blocked)
    a, b = grounds.subject.versions
    under_way = sample_to_continue(grounds)
    return Comparison(
        verdict="",
        better=weighed and weighed.better,
        no_verdict=None
        if weighed
        else "fitted"
        if choice.fitted
        else "not_covered"
        if choice.partial
        else None,
        warnings=[],
        dataset=scope.dataset,
        scope=covered,
        uncovered=grounds.uncovered(speaking),
        paired=paired,
        agree=agree,
        agreement=agree / paired if paired else None,
        agreement_interval=wilson(agree, paired),
        kappa=cohens_kappa(cells),
        only_a_right=plain.only_a_right,
        only_b_right=plain.only_b_right,
        p_value=verdict.mcnemar(counted.only_a_right, counted.only_b_right)
        if weighed and weighed.ground.test == "exact"
        else None,
        difference=verdict.difference(counted),
        interval=interval,
        confidence=weighed.ground.confidence if weighed else 1 - LEVEL,
        disagreements_labelled=plain.labelled,
        disagreements_to_label=to_label,
        labels_used=used,
        labels_left_out=max(given.labelled - used, 0),
        labels_in_conflict=differing,
        labels_needed=None
        if decided or not to_label
        else min(verdict.likely_labels(counted, LEVEL), to_label),
        open_sample=under_way and OpenSample(**under_way.model_dump(include=set(OpenSample.model_fields))),
        trained_on=counts.trained_on,
        mapping=counts.mapping,
        a=_side("a", a, a.key == b.key, counts, grounds.whole, weighed),
        b=_side("b", b, a.key == b.key, counts, grounds.whole, weighed),
        by_label=_by_label(weighed.ground) if weighed else _by_label(choice.fitted) if choice.fitted else [],
        slices=[] if by is None else pair_slices(grounds.whole, weighed, by),
        edit=edit_effect(grounds.whole),
        confusion=[
            ConfusionCell(a=cell.a, b=cell.b, traces=cell.traces)
            for cell in sorted(counts.cells, key=lambda cell: (-cell.traces, cell.a or "", cell.b or ""))
        ],
    )


def _agreement_start(ground: Ground) -> Flags:
    """Empty where a few happen to lie at the start, which is no estimate."""
    rows = ground.rows
    start = ground.start(~rows.needed)
    all_labelled = not (rows.open & ~rows.needed).any()
    return start & (
        all_labelled or rows.count(start) >= FEWEST_LABELS or (ground.is_fixed and not ground.bounds.complete)
    )


def _by_label(ground: Ground) -> list[LabelChange]:
    """The labels that change hands most often come first."""
    rows, start = ground.rows, disagreement_start(ground)
    only_a, only_b = (
        ground.by_choice(rows.gold[these], rows.weight[these])
        for these in (start & rows.other_wrong & ~rows.wrong, start & rows.wrong & ~rows.other_wrong)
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
    whole: Ground,
    weighed: Weighed | None,
) -> Side:
    own, other = (counts.a, counts.b) if side == "a" else (counts.b, counts.a)
    accuracy, interval = (weighed and _accuracy(side, weighed)) or (None, None)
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
        accuracy=accuracy,
        accuracy_interval=interval,
        cost_per_1000=None if own.mean_cost is None else own.mean_cost * 1000,
        seconds_per_1000=own.mean_duration_ms,  # A thousand times a millisecond is a second.
        repeats=own.repeats,
        cascade=_cascade(side, whole, weighed, own, other, accuracy),
    )


def _accuracy(side: SideName, weighed: Weighed) -> tuple[float, tuple[float, float]] | None:
    ground, counted = weighed.ground, weighed.counted
    rows = ground.rows
    right = ~rows.hole & ~(rows.wrong if side == "a" else rows.other_wrong)
    parts = (
        (counted.paired - counted.disagreements, _agreement_start(ground)),
        (counted.disagreements, disagreement_start(ground)),
    )
    return verdict.accuracy(
        *(
            verdict.Stratum(
                size, rows.count(start & ~rows.hole), rows.count(start & right), rows.count(start & rows.hole)
            )
            for size, start in parts
        )
    )


def _cascade(
    side: SideName,
    whole: Ground,
    weighed: Weighed | None,
    own: Answers,
    other: Answers,
    accuracy: float | None,
) -> list[CascadeStep]:
    """With no confidence, an answer meets only a floor of 0."""
    ground = weighed.ground if weighed else whole
    cells, rows = ground.cells, ground.rows
    traces: Counter[int] = Counter()
    fixes: Counter[int] = Counter()
    breaks: Counter[int] = Counter()
    for step, count in zip(
        (cells.step if side == "a" else cells.other_step).tolist(), cells.results.tolist(), strict=True
    ):
        traces[max(step, 0)] += count
    weight = None
    if weighed and weighed.counted.labelled:
        weight, start = weighed.counted.disagreements / weighed.counted.labelled, disagreement_start(ground)
        net = rows.weight * (rows.wrong.astype(int) - rows.other_wrong) * (1 if side == "a" else -1)
        steps = rows.step if side == "a" else rows.other_step
        for step, count in zip(steps[start].tolist(), net[start].tolist(), strict=True):
            (fixes if count > 0 else breaks)[max(step, 0)] += abs(count)

    def cost(passed_on: float) -> float | None:
        if own.mean_cost is None or other.mean_cost is None:
            return None
        return 1000 * (own.mean_cost + passed_on * other.mean_cost)

    curve = cascade(traces, fixes, breaks, weight)
    marked = cheapest_of_the_best(curve)
    return [
        CascadeStep(
            floor=step.floor,
            passed_on=step.passed_on,
            gain=step.gain,
            accuracy=None if accuracy is None or step.gain is None else round(accuracy + step.gain, 12),
            cost_per_1000=cost(step.passed_on),
            marked=step is marked,
        )
        for step in curve
    ]
