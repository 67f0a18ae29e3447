"""A figure over time, as lines whose every point knows which results it stands for."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from closecall.model.classifiers import Version
from closecall.model.monitoring import BANDS, Extent, Figure, Grouping, Mean, Metric, TrendCell
from closecall.model.results import ResultFilter
from closecall.store.engine.sql import Store
from closecall.store.monitoring.trends import label_counts, measure

HEADLINE: tuple[Metric, ...] = ("score", "pass_rate", "low_confidence", "error_share")

_BUCKETS = {
    "5 minutes": timedelta(minutes=5),
    "hour": timedelta(hours=1),
    "6 hours": timedelta(hours=6),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "4 weeks": timedelta(weeks=4),
    "year": timedelta(days=365),
}
_MOST_BUCKETS = 200


@dataclass(frozen=True)
class Bucket:
    name: str
    length: timedelta


@dataclass(frozen=True)
class Point:
    start: datetime | None  # None when there is no time to spread the results over.
    mean: Mean
    behind: ResultFilter


@dataclass(frozen=True)
class Line:
    name: str
    points: list[Point]

    @property
    def overall(self) -> Mean:
        return Mean(sum(p.mean.total for p in self.points), sum(p.mean.over for p in self.points))


@dataclass(frozen=True)
class ModelChange:
    start: datetime  # Of the bucket in which the model first answered.
    version: int
    model: str


@dataclass(frozen=True)
class Trend:
    lines: list[Line]
    model_changes: list[ModelChange]
    ungrouped: int  # Results that are in none of the groups drawn.


@dataclass(frozen=True)
class Summary:
    version: Version
    figures: dict[Metric, Mean]  # Those of HEADLINE.

    @property
    def results(self) -> int:
        return self.figures["error_share"].over


def fitting_buckets(span: Extent) -> list[Bucket]:
    """Return the periods that suit a span, shortest first. None does if everything happened at once."""
    length = span.last - span.first
    if length < timedelta(minutes=5 if span.is_timed else 60):
        return []
    buckets = [Bucket(*named) for named in _BUCKETS.items()]
    return [bucket for bucket in buckets if 1 <= length / bucket.length <= _MOST_BUCKETS] or buckets[-1:]


def usual_bucket(span: Extent) -> Bucket | None:
    """Return the shortest period that holds enough results to be more than noise, and still shows a shape."""
    buckets = fitting_buckets(span)
    counts = {bucket: (span.last - span.first) / bucket.length for bucket in buckets}
    readable = [bucket for bucket in buckets if 4 <= counts[bucket] <= 60] or buckets[-1:]
    steady = [bucket for bucket in readable if span.results / counts[bucket] >= 40]
    return next(iter(steady or readable[-1:]), None)


def trend(
    store: Store,
    scope: ResultFilter,
    versions: list[Version],
    figure: Figure,
    bucket: Bucket | None,
    grouping: Grouping | None = None,
) -> Trend:
    """Return a line for each version and group, or for the traces alone if no version is given."""
    cells = measure(store, scope, versions, [figure], _seconds(bucket), grouping)
    by_id = {version.id: version for version in versions}
    means: defaultdict[tuple[int | None, str | None], dict[datetime | None, Mean]] = defaultdict(dict)
    for cell in cells:
        if cell.means[0].over and (grouping is None or cell.group is not None):
            line = means[cell.version, cell.group]
            line[cell.start] = line.get(cell.start, Mean()).plus(cell.means[0])
    lines = []
    for version_id, group in sorted(means, key=lambda key: (key[0] or 0, _group_order(key[1] or ""))):
        version = by_id.get(version_id or 0)
        names = [f"v{version.number}"] if version and (grouping is None or len(versions) > 1) else []
        wanted = scope.model_copy(update={"classifier": version.ref if version else None})
        if grouping and group is not None:
            name, wanted = _group(grouping, group, wanted)
            names.append(name)
        points = [
            Point(start, mean, _within(wanted, start, bucket))
            for start, mean in means[version_id, group].items()
        ]
        lines.append(Line(" · ".join(names) or "All traces", points))
    ungrouped = sum(cell.results for cell in cells if grouping and cell.group is None)
    return Trend(lines, _model_changes(cells, by_id), ungrouped)


@dataclass(frozen=True)
class LabelMix:
    """How often each label was chosen. Lines are made on request, since there may be hundreds of labels."""

    scope: ResultFilter
    bucket: Bucket | None
    counts: dict[str, Counter[datetime | None]]  # Commonest label first.
    totals: Counter[datetime | None]

    def over_time(self, name: str, labels: list[str]) -> Line:
        wanted = self.scope.model_copy(update={"labels": labels})
        points = []
        for start in sorted(self.totals, key=str):
            share = Mean(sum(self.counts[label][start] for label in labels), self.totals[start])
            points.append(Point(start, share, _within(wanted, start, self.bucket)))
        return Line(name, points)

    def overall(self, label: str) -> Line:
        share = Mean(self.counts[label].total(), self.totals.total())
        return Line(label, [Point(None, share, self.scope.model_copy(update={"labels": [label]}))])


def label_mix(store: Store, scope: ResultFilter, version: Version, bucket: Bucket | None) -> LabelMix:
    counts: defaultdict[str, Counter[datetime | None]] = defaultdict(Counter)
    in_all: Counter[datetime | None] = Counter()
    for row in label_counts(store, scope, version, _seconds(bucket)):
        counts[row.label][row.start] += row.results
        in_all[row.start] += row.results
    ranked = dict(sorted(counts.items(), key=lambda item: (-item[1].total(), item[0])))
    return LabelMix(scope.model_copy(update={"classifier": version.ref}), bucket, ranked, in_all)


def totals(
    store: Store, scope: ResultFilter, versions: list[Version], figures: list[Figure]
) -> dict[int, list[Mean]]:
    """Return each figure over the whole scope, by version id."""
    found = {version.id: [Mean()] * len(figures) for version in versions}
    for cell in measure(store, scope, versions, figures):
        if cell.version is not None:
            found[cell.version] = list(map(Mean.plus, found[cell.version], cell.means))
    return found


def summaries(store: Store, scope: ResultFilter, versions: list[Version]) -> list[Summary]:
    found = totals(store, scope, versions, [Figure(metric=metric) for metric in HEADLINE])
    return [Summary(version, dict(zip(HEADLINE, found[version.id], strict=True))) for version in versions]


def _seconds(bucket: Bucket | None) -> int | None:
    return int(bucket.length.total_seconds()) if bucket else None


def _within(wanted: ResultFilter, start: datetime | None, bucket: Bucket | None) -> ResultFilter:
    if start is None or bucket is None:
        return wanted
    end = start + bucket.length if start.year < 9998 else None
    return wanted.model_copy(
        update={
            "since": max(start, wanted.since or start),
            "until": min(filter(None, (end, wanted.until)), default=None),
        }
    )


def _group_order(group: str) -> tuple[int, str]:
    """Return a sort key that puts whole numbers first, by size, and then text."""
    return (len(group) if group.isdecimal() else 10**6, group)


def _group(grouping: Grouping, group: str, wanted: ResultFilter) -> tuple[str, ResultFilter]:
    """Return a group's name, and the filter that finds its results."""
    narrower: dict[str, object]
    if grouping.by == "metadata":
        name, narrower = group or "(empty)", {"metadata": {**wanted.metadata, grouping.name: group}}
    elif grouping.by == "tool":
        called = group == "true"
        name, narrower = (
            "Called" if called else "Not called",
            {"tool" if called else "without_tool": grouping.name},
        )
    else:
        low = int(group)
        high = next((start for start in BANDS[grouping.by] if start > low), None)
        # Zero is no limit, and as a filter would only clutter the page that it opens.
        narrower = {f"min_{grouping.by}": low or None, f"{grouping.by}_below": high}
        if grouping.by == "duration_ms":
            name = f"{low // 1000}–{high // 1000} s" if high else f"{low // 1000} s or more"
        else:
            name = f"{low} or more" if high is None else str(low) if high == low + 1 else f"{low}–{high - 1}"
    return name, wanted.model_copy(update=narrower)


def _model_changes(cells: list[TrendCell], versions: dict[int, Version]) -> list[ModelChange]:
    """Find each model that answers in one period but did not in that version's period before."""
    answered: defaultdict[int, dict[datetime, dict[str, None]]] = defaultdict(dict)
    for cell in cells:  # They come in order of time.
        if cell.version is not None and cell.start and cell.model:
            answered[cell.version].setdefault(cell.start, {})[cell.model] = None
    changes = []
    for version_id, buckets in answered.items():
        before: list[str] = []
        for start, models in buckets.items():
            known = before or list(models)[:1]
            changes += [ModelChange(start, versions[version_id].number, m) for m in models if m not in known]
            before = list(models)
    return changes
