import random
from datetime import UTC, datetime, timedelta

import pytest

from closecall.model.monitoring import BANDS, Figure, Grouping
from closecall.model.results import ResultFilter
from closecall.store.classifiers.catalog import list_versions
from closecall.store.monitoring.trends import extent
from closecall.store.results.stored import count_results
from closecall.workflows.floors.applying import set_floor_by_hand
from closecall.workflows.monitoring.trends import Bucket, label_mix, summaries, trend, usual_bucket
from support.seeding import seed

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
DAY = Bucket("day", timedelta(days=1))
ALL = ResultFilter()


def result(trace, version=1, **fields):
    return {"trace_id": str(trace), "version": version, "choice": "a", "expected": "a", **fields}


@pytest.fixture
def versions(store):
    """Three traces on Monday and two on Tuesday."""
    times = [MONDAY, MONDAY + timedelta(hours=5), MONDAY + timedelta(days=1, microseconds=-1)]
    times += [MONDAY + timedelta(days=1), MONDAY + timedelta(days=1, hours=2)]
    results = [
        result(0, confidence=0.9, score=0.9, model="m1"),
        result(1, confidence=0.5, score=0.2, model="m1", choice="b"),
        result(2, error="timed out", choice=None),
        result(3, confidence=0.7, score=0.8, model="m1"),
        result(4, score=0.6, model="m2"),
        result(4, version=2, confidence=0.1, score=0.1, model="m2", choice="b"),
    ]
    seed(store, [{"id": str(i), "input": "Hi", "timestamp": time} for i, time in enumerate(times)], results)
    return list_versions(store)


@pytest.mark.parametrize(
    ("figure", "first_version", "second_version"),
    [
        (Figure(metric="score"), [(1.1, 2), (1.4, 2)], [(0.1, 1)]),
        (Figure(metric="pass_rate"), [(1, 3), (2, 2)], [(0, 1)]),
        (Figure(metric="low_confidence"), [(1, 2), (0, 1)], [(1, 1)]),
        (Figure(metric="error_share"), [(1, 3), (0, 2)], [(0, 1)]),
        (Figure(metric="label_share", subject="b"), [(1, 2), (0, 2)], [(1, 1)]),
        (Figure(metric="turns"), [(3, 3), (2, 2)], [(1, 1)]),
    ],
)
def test_each_version_has_its_own_line(store, versions, figure, first_version, second_version):
    lines = trend(store, ALL, versions, figure, DAY).lines
    means = {line.name: [(round(p.mean.total, 9), p.mean.over) for p in line.points] for line in lines}
    assert means == {"v1": first_version, "v2": second_version}


def test_a_change_of_model_is_marked_where_it_happened(store, versions):
    [change] = trend(store, ALL, versions, Figure(metric="score"), DAY).model_changes
    assert (change.version, change.model, change.start) == (1, "m2", MONDAY + DAY.length)


def test_moving_the_floor_retags_at_once(store, versions):
    set_floor_by_hand(store, "jev", 0.95)
    first, _ = summaries(store, ALL, list_versions(store))
    assert (first.results, first.figures["low_confidence"]) == (5, (3, 3))


def test_errors_alone_make_no_pass_rate(store):
    seed(store, results=[result(0, expected=None), result(1, expected=None, choice=None, error="refused")])
    versions = list_versions(store)
    assert summaries(store, ALL, versions)[0].figures["pass_rate"].value is None
    assert usual_bucket(extent(store, ALL, versions)) is None


def test_label_shares(store, versions):
    mix = label_mix(store, ALL, versions[0], DAY)
    assert [mix.overall(label).overall for label in mix.counts] == [(3, 4), (1, 4)]
    assert [point.mean for point in mix.over_time("b", ["b"]).points] == [(1, 2), (0, 2)]


def test_every_point_opens_exactly_the_results_that_it_counted(store):
    draw = random.Random(4)

    def trace(number):
        calls = [{"name": draw.choice(["find", "book"])} for _ in range(draw.choice([0, 1, 3, 12]))]
        messages = [{"role": "user", "content": "Hi"}] * draw.choice([1, 2, 25])
        messages += [
            {"role": "assistant", "tool_calls": calls},
            {"role": "tool", "is_error": draw.random() < 0.3},
        ]
        return {
            "id": str(number),
            "timestamp": MONDAY + timedelta(hours=draw.uniform(0, 47)),
            "messages": messages,
            "duration_ms": draw.choice([None, 999.5, 1000, 70_000]),
            "metadata": draw.choice([{}, {"a/b": "it's"}, {"a/b": 7}, {"a/b": True}]),
        }

    seed(store, map(trace, range(60)), [result(n, choice=draw.choice("ab")) for n in range(60)])
    scope, figure = ResultFilter(since=MONDAY + timedelta(hours=3)), Figure(metric="label_share", subject="b")
    groupings = [Grouping(by="metadata", name="a/b"), Grouping(by="tool", name="book")]
    for grouping in [*groupings, *(Grouping(by=count) for count in BANDS)]:
        found = trend(store, scope, list_versions(store), figure, DAY, grouping)
        assert len(found.lines) > 1
        assert sum(line.overall.over for line in found.lines) + found.ungrouped == count_results(store, scope)
        for point in (point for line in found.lines for point in line.points):
            opened = count_results(store, figure.counted_in(point.behind)), count_results(store, point.behind)
            assert opened == point.mean


def test_counts_need_no_classifier(store):
    seed(store, [{"id": str(ms), "input": "Hi", "duration_ms": ms} for ms in (100, 300)])
    [line] = trend(store, ALL, [], Figure(metric="duration_ms"), None).lines
    assert (line.name, line.overall.value) == ("All traces", 200)
