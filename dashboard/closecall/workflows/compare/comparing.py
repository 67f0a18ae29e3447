"""Compares two classifiers on the traces that both answered."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from closecall.model.catalog import Version
from closecall.model.compare import CascadeStep, Comparison, ConfusionCell, LabelChange, OpenSample, Side
from closecall.model.pairs import Answers, AtFloor, Graded, LabelSource, PairCounts
from closecall.stats import verdict
from closecall.stats.agreement import agreeing, cohens_kappa
from closecall.stats.cascade import cascade
from closecall.stats.floors import level_of_round, overall_confidence
from closecall.stats.intervals import wilson
from closecall.store.classifiers.catalog import find_version
from closecall.store.compare.counts import count_pairs
from closecall.store.engine.sql import Store
from closecall.workflows.compare.wording import verdict_sentence, warnings_about
from closecall.workflows.samples.disagreements import PairSamples, pair_samples


def compare(
    store: Store, a: str, b: str, dataset: str | None = None, mapping: Mapping[str, str] | None = None
) -> Comparison:
    """`a` and `b` are KEY or KEY@2. A `mapping` of labels stands in for the stored one, for this call only."""
    with store.hold():
        first, second = find_version(store, a), find_version(store, b)
        given = None if mapping is None else dict(mapping)
        samples = pair_samples(store, first, second, dataset, given)
        counts = count_pairs(store, first, second, dataset, given, [sample.id for sample in samples.usable])
    figures = _figures(first, second, dataset, counts, samples)
    wording = {
        "verdict": verdict_sentence(figures),
        "warnings": warnings_about(figures, first, second, samples),
    }
    return figures.model_copy(update=wording)


@dataclass(frozen=True)
class _Labels:
    """The gold labels that an estimate may use."""

    agreements: list[Graded]
    disagreements: list[Graded]
    sources: tuple[LabelSource, ...]  # Those that count on a disagreement.
    census: bool  # Every disagreement has a label.
    left_out: int
    in_conflict: int
    to_label: int


def _usable_labels(graded: list[Graded]) -> _Labels:
    # When every disagreement is labelled, no one chose which to label, so targeted labels cannot tilt it.
    census = not any(row.source in ("none", "conflict") for row in graded if not row.agreed)
    sources: tuple[LabelSource, ...] = ("representative", "sample", *(("targeted",) if census else ()))
    agreements = [row for row in graded if row.agreed and row.source == "representative"]
    disagreements = [row for row in graded if not row.agreed and row.source in sources]
    labelled = [row for row in graded if row.source not in ("none", "conflict")]
    return _Labels(
        agreements,
        disagreements,
        sources,
        census,
        left_out=_total(labelled) - _total(agreements + disagreements),
        in_conflict=_total([row for row in graded if row.source == "conflict"]),
        to_label=_total(
            [row for row in graded if not row.agreed and row.source not in (*sources, "conflict")]
        ),
    )


def _total(rows: list[Graded]) -> int:
    return sum(row.traces for row in rows)


def _figures(
    a: Version, b: Version, dataset: str | None, counts: PairCounts, samples: PairSamples
) -> Comparison:
    cells = {(cell.a, cell.b): cell.traces for cell in counts.cells}
    paired, agree = sum(cells.values()), agreeing(cells)
    labels = _usable_labels(counts.graded)
    by_label = _by_label(labels.disagreements)
    tally = verdict.Disagreements(
        paired=paired,
        disagreements=paired - agree,
        labelled=_total(labels.disagreements),
        only_a_right=sum(change.only_a_right for change in by_label),
        only_b_right=sum(change.only_b_right for change in by_label),
    )
    rounds = samples.rounds(any(row.source == "representative" for row in labels.disagreements))
    level = level_of_round(rounds)
    interval = verdict.interval(tally, level)
    better = None if interval is None else _better(*interval)
    unfinished = None if labels.census else samples.unfinished
    needed = None
    if unfinished:
        needed = unfinished.remaining
    elif better is None and labels.to_label:
        next_level = level_of_round(rounds + 1) if tally.labelled else level
        needed = min(verdict.labels_needed(tally, next_level), labels.to_label)
    used = _total(labels.agreements) + tally.labelled
    return Comparison(
        verdict="",
        better=better,
        provisional=unfinished is not None,
        warnings=[],
        dataset=dataset,
        paired=paired,
        agree=agree,
        agreement=agree / paired if paired else None,
        agreement_interval=wilson(agree, paired),
        kappa=cohens_kappa(cells),
        only_a_right=tally.only_a_right,
        only_b_right=tally.only_b_right,
        p_value=verdict.mcnemar(tally.only_a_right, tally.only_b_right) if used and interval else None,
        difference=verdict.difference(tally),
        interval=interval,
        confidence=1 - level,
        overall_confidence=overall_confidence(rounds),
        rounds=rounds,
        disagreements_labelled=tally.labelled,
        disagreements_to_label=labels.to_label,
        labels_used=used,
        labels_left_out=labels.left_out,
        labels_in_conflict=labels.in_conflict,
        labels_needed=needed,
        open_sample=unfinished and OpenSample(**unfinished.model_dump(include=set(OpenSample.model_fields))),
        trained_on=counts.trained_on,
        mapping=counts.mapping,
        a=_side("a", a, a.key == b.key, counts, labels, tally),
        b=_side("b", b, a.key == b.key, counts, labels, tally),
        by_label=by_label,
        confusion=[
            ConfusionCell(a=cell.a, b=cell.b, traces=cell.traces)
            for cell in sorted(counts.cells, key=lambda cell: (-cell.traces, cell.a or "", cell.b or ""))
        ],
    )


def _better(low: float, high: float) -> Literal["a", "b"] | None:
    if low > 0:
        return "a"
    return "b" if high < 0 else None


def _by_label(disagreements: list[Graded]) -> list[LabelChange]:
    """The labels that change hands most often come first."""
    only_a: Counter[str] = Counter()
    only_b: Counter[str] = Counter()
    for row in disagreements:
        if row.label is not None:
            (only_a if row.a_right else only_b)[row.label] += row.traces
    both = only_a + only_b
    return [
        LabelChange(label=label, only_a_right=only_a[label], only_b_right=only_b[label])
        for label in sorted(both, key=lambda label: (-both[label], label))
    ]


def _side(
    side: Literal["a", "b"],
    version: Version,
    same_key: bool,
    counts: PairCounts,
    labels: _Labels,
    tally: verdict.Disagreements,
) -> Side:
    own, other, floors = (
        (counts.a, counts.b, counts.a_floors) if side == "a" else (counts.b, counts.a, counts.b_floors)
    )

    def stratum(size: int, rows: list[Graded]) -> verdict.Stratum:
        right = sum(row.traces for row in rows if (row.a_right if side == "a" else row.b_right))
        return verdict.Stratum(size, _total(rows), right)

    accuracy, worth = verdict.accuracy(
        stratum(tally.paired - tally.disagreements, labels.agreements),
        stratum(tally.disagreements, labels.disagreements),
    ) or (None, 0)
    return Side(
        name=version.ref if same_key else version.key,
        classifier=version.key,
        version=version.number,
        models=own.models or ([version.model] if version.model else []),
        answered=own.answered,
        unpaired=own.answered - tally.paired - counts.trained_on,
        skipped=sum(cell.traces for cell in counts.cells if (cell.a if side == "a" else cell.b) is None),
        errors=own.errors,
        scores_only=own.scores_only,
        accuracy=accuracy,
        accuracy_interval=None if accuracy is None else wilson(round(accuracy * worth), worth),
        cost_per_1000=None if own.mean_cost is None else own.mean_cost * 1000,
        seconds_per_1000=own.mean_duration_ms,  # A thousand times a millisecond is a second.
        repeats=own.repeats,
        cascade=_cascade(floors, own, other, accuracy, labels, tally),
    )


def _cascade(
    floors: list[AtFloor],
    own: Answers,
    other: Answers,
    accuracy: float | None,
    labels: _Labels,
    tally: verdict.Disagreements,
) -> list[CascadeStep]:
    traces: Counter[int] = Counter()
    net_fixes: Counter[int] = Counter()
    for row in floors:
        traces[row.floor] += row.traces
        net_fixes[row.floor] += row.net_fixes if row.source in labels.sources else 0

    def cost(passed_on: float) -> float | None:
        if own.mean_cost is None or other.mean_cost is None:
            return None
        return 1000 * (own.mean_cost + passed_on * other.mean_cost)

    return [
        CascadeStep(
            floor=step.floor,
            passed_on=step.passed_on,
            gain=step.gain,
            accuracy=None if accuracy is None or step.gain is None else round(accuracy + step.gain, 12),
            cost_per_1000=cost(step.passed_on),
        )
        for step in cascade(
            traces, net_fixes, tally.disagreements / tally.labelled if tally.labelled else None
        )
    ]
