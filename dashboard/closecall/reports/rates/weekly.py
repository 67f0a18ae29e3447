"""The weekly report as one HTML file, for a reader who knows no statistics. It holds no trace text."""

from closecall.model.monitoring import LabelRate
from closecall.model.values import MISSING, counted, percent, period
from closecall.reports.page import Metric, Section, Table, render_report
from closecall.reports.rates.charts import rates_chart
from closecall.workflows.compare.wording import points, span
from closecall.workflows.floors import wording
from closecall.workflows.proofs.choosing import scope_sentence
from closecall.workflows.rates.weekly import Week

_MOST_CHARTED = 10
_MOST_LISTED = 25
_MOST_SHIFTS = 5
_ROW_HEIGHT = 36
_FLOOR_STATES = {
    None: "There is no confidence floor yet, so nothing limits how many accepted answers are wrong.",
    "proven": "The confidence floor is proven, and no break has been found.",
    "by_hand": "The confidence floor was set by hand, so its error is not proven.",
    "doubtful": "The confidence floor is in doubt, and needs more labels to settle it.",
    "stale": "The confidence floor has lost its proof, so every answer goes to a person.",
    "broken": "The confidence floor is broken: it let too many wrong answers through, and has been stopped.",
}
_ENOUGH_FOR_SLICES = 200
_FLOOR_MEANING = (
    "An answer is accepted when the classifier is at least as sure as the floor. A person reviews the rest."
)


def weekly_html(week: Week) -> str:
    when = period(*week.period) if week.period else "in all"
    narrowed = [f"{field} = {value}" for field, value in week.scope.metadata.items()]
    version, rates = week.version, week.rates
    return render_report(
        title=f"{version.classifier.name}: weekly report",
        scope=" · ".join(
            [
                f"{counted(week.results, 'result')} {when}",
                wording.scope_of(version.key, version.number, rates.model, week.scope.dataset),
                *narrowed,
            ]
        ),
        headline=f"{rates.summary.partition('. ')[0].removesuffix('.')}. {_FLOOR_STATES[week.floor.status]}",
        sections=[_rates(week), *_changes(week), _floor(week), _weak_spots(week), _accuracy(week)],
    )


def _rates(week: Week) -> Section:
    rates, title = week.rates, "How often each label happened"
    if not rates.labels:
        return Section(title, [rates.summary])
    is_true = rates.labels[0].estimate is not None
    before = {one.label: one for one in week.rates_before.labels} if week.rates_before else {}
    rows = [_rate_row(one, before.get(one.label), is_true) for one in rates.labels[:_MOST_LISTED]]
    words = [rates.summary]
    if is_true and any(one.estimate is not None for one in before.values()):
        words.append("Where the two periods' ranges overlap, the change may be chance.")
    elif is_true and before:
        words.append("The period before has too few labels for its true rates.")
    if len(rates.labels) > _MOST_LISTED:
        words.append(f"These are the {_MOST_LISTED} commonest of {counted(len(rates.labels), 'label')}.")
    charted = rates.labels[:_MOST_CHARTED]
    figure = rates_chart(charted, rates.classifier, week.colors)
    figure.update_layout(height=_ROW_HEIGHT * len(charted) + 50, margin={"l": 0, "r": 0, "t": 30, "b": 0})
    now = "Truly" if is_true else "The classifier said"
    return Section(
        title, words, figure=figure, table=Table(["Label", now, "The period before", "Change, points"], rows)
    )


def _rate_row(rate: LabelRate, before: LabelRate | None, is_true: bool) -> list[str]:
    def share(one: LabelRate | None) -> float | None:
        return None if one is None else one.estimate if is_true else one.shown

    def written(one: LabelRate | None) -> str:
        likely = f" ({span(one.interval)})" if is_true and one and one.interval else ""
        return percent(share(one)) + likely

    now, earlier = share(rate), share(before)
    change = MISSING if now is None or earlier is None else points(now - earlier, signed=True)
    return [rate.label, written(rate), written(before), change]


def _changes(week: Week) -> list[Section]:
    if not week.changes or not week.changes.shifts:
        return []
    rows = [
        [one.label, percent(one.before), percent(one.after)] for one in week.changes.shifts[:_MOST_SHIFTS]
    ]
    why = "The classifier's own answers moved by more than chance on these. Either the traffic changed, or it did."
    return [
        Section("What changed most", [why], table=Table(["Label", "The period before", "This period"], rows))
    ]


def _floor(week: Week) -> Section:
    floor = week.floor
    rows = [[label, wording.label_floor(own)] for label, own in floor.by_label.items() if own is not None]
    return Section(
        "Can its answers be accepted?",
        [_FLOOR_MEANING, floor.summary, *filter(None, [week.since_applied])],
        table=Table(["Label", "Floor"], rows) if rows else None,
    )


def _weak_spots(week: Week) -> Section:
    title, covered = "Where it is weakest", week.weak_in
    if covered is None:
        return Section(title, ["Nobody can tell yet. It takes a labelled sample of a fixed size."])
    if not week.weak:
        found = (
            "Nobody can tell yet: too few traces are labelled to compare parts of the traffic."
            if covered.labels < _ENOUGH_FOR_SLICES
            else "No weak part has been found, though a small one could have been missed."
        )
        return Section(title, [found, scope_sentence(covered)])
    rows = [
        [
            one.name,
            f"{one.results:,}",
            f"{percent(one.accuracy)} ({span(one.accuracy_interval)})",
            percent(one.rest_accuracy),
        ]
        for one in week.weak
    ]
    return Section(
        title,
        [f"These parts of the traffic are worse than the rest by more than chance, in {covered.text}."],
        table=Table(["Part", "Results", "Right", "Right elsewhere"], rows),
    )


def _accuracy(week: Week) -> Section:
    report = week.accuracy
    if report.accuracy is None:
        return Section("For specialists", [report.summary])
    figures = [Metric(*figure[:3]) for figure in wording.headline_figures(report)]
    return Section("For specialists", [report.summary, *wording.report_method(report)], figures)
