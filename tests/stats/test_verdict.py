"""The verdict keeps its promise on populations whose true difference is known."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closecall.stats import verdict
from closecall.stats.intervals import wilson
from closecall.stats.verdict import Disagreements, Stratum

DRAWS = 300


@pytest.mark.parametrize(
    ("a", "b", "p"), [(20, 5, 0.00408), (0, 9, 0.00391), (2, 26, 3.03e-6), (0, 0, 1), (3, 4, 1)]
)
def test_mcnemar(a, b, p):
    assert verdict.mcnemar(a, b) == pytest.approx(p, rel=2e-3)


def test_the_difference_scales_the_sample_by_the_share_of_disagreements():
    assert verdict.difference(Disagreements(200, 29, 29, 20, 5)) == 0.075
    assert verdict.difference(Disagreements(10_000, 1_000, 50, 10, 30)) == -0.04
    assert verdict.difference(Disagreements(200, 29, 0, 0, 0)) is None
    assert verdict.difference(Disagreements(200, 0, 0, 0, 0)) == 0
    assert verdict.interval(Disagreements(0, 0, 0, 0, 0)) is None


@pytest.fixture
def quick_interval(monkeypatch):
    monkeypatch.setattr(verdict, "_DRAWS", 2_000)
    return cache(verdict.interval)


@pytest.mark.parametrize(
    ("traces", "disagreeing", "sample", "only_a", "only_b", "level"),
    [
        pytest.param(200, 0.145, 200, 0.69, 0.17, 0.05, id="every disagreement labelled"),
        pytest.param(50_000, 0.1, 50, 0.3, 0.55, 0.05, id="a sample of many"),
        pytest.param(5_000, 0.2, 60, 0.45, 0.45, 0.05, id="equally good"),
        pytest.param(300, 0.3, 300, 0.97, 0.01, 0.05, id="the doubt is in the share of disagreements"),
        pytest.param(200, 0.02, 200, 0.1, 0.8, 0.05, id="a handful of disagreements"),
        pytest.param(5_000, 0.4, 100, 0.1, 0.05, 0.025, id="both mostly wrong"),
    ],
)
def test_the_interval_covers_the_truth(quick_interval, traces, disagreeing, sample, only_a, only_b, level):
    random = np.random.default_rng(7)
    truth = disagreeing * (only_a - only_b)
    covered = 0
    for _ in range(DRAWS):
        disagreements = int(random.binomial(traces, disagreeing))
        labelled = min(sample, disagreements)
        a, b, _ = random.multinomial(labelled, [only_a, only_b, 1 - only_a - only_b])
        low, high = quick_interval(Disagreements(traces, disagreements, labelled, int(a), int(b)), level)
        covered += low <= truth <= high
    assert covered / DRAWS >= 1 - level


def test_the_interval_is_not_much_wider_than_the_normal_one_on_a_large_sample():
    low, high = verdict.interval(Disagreements(10_000, 1_500, 1_500, 800, 500))
    normal = 2 * 1.96 * np.sqrt(0.13 - 0.03**2) / 100
    assert normal <= high - low <= 1.1 * normal


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 25), min_size=5, max_size=5), st.sampled_from([0.05, 0.025]))
def test_the_interval_mirrors_and_agrees_with_the_test(counts, level):
    a, b, neither, unlabelled, agreed = counts
    labelled = a + b + neither + 1
    counted = Disagreements(labelled + unlabelled + agreed, labelled + unlabelled, labelled, a, b)
    low, high = verdict.interval(counted, level)
    assert verdict.interval(counted.swapped(), level) == (-high, -low)
    assert low <= verdict.difference(counted) <= high
    assert (low > 0 or high < 0) == (verdict.mcnemar(a, b) < level)


@pytest.mark.parametrize(("a", "b"), [(8, 0), (11, 1), (14, 2), (16, 3), (18, 4), (20, 5)])
def test_the_running_verdict_comes_at_the_known_splits(a, b):
    short, enough = (Disagreements(1_000, 100, ahead + b, ahead, b) for ahead in (a - 1, a))
    assert verdict.interval(short, running=True)[0] <= 0 < verdict.interval(enough, running=True)[0]
    assert verdict.fewest_labels(short, 0.05) == 1


@pytest.mark.parametrize(("only_a", "only_b"), [(0.45, 0.45), (0.6, 0.3), (0.1, 0.05)])
def test_the_running_interval_covers_the_truth_at_every_look(only_a, only_b):
    random, missed = np.random.default_rng(8), 0
    for _ in range(100):
        disagreements = int(random.binomial(2_000, 0.15))
        said = random.choice(3, 200, p=[only_a, only_b, 1 - only_a - only_b])
        looks = (
            Disagreements(2_000, disagreements, n, *(int((said[:n] == side).sum()) for side in (0, 1)))
            for n in range(5, 201, 5)
        )
        missed += any(
            not low <= 0.15 * (only_a - only_b) <= high
            for low, high in (verdict.interval(look, running=True) for look in looks)
        )
    assert missed <= 5


def test_the_labels_asked_for_would_settle_it_at_the_same_split():
    scale = (45 + verdict.likely_labels(Disagreements(10_000, 2_000, 40, 21, 11), 0.05)) / 40
    then = Disagreements(10_000, 2_000, round(40 * scale), round(21 * scale), round(11 * scale))
    assert verdict.interval(then, running=True)[0] > 0
    assert scale < 4


def test_accuracy_weighs_agreements_and_disagreements_by_their_traffic():
    assert verdict.accuracy(Stratum(171, 171, 154), Stratum(29, 29, 20)) == (0.87, wilson(174, 200))
    assert verdict.accuracy(Stratum(900, 10, 10), Stratum(100, 100, 50)) == (0.95, wilson(11, 12))
    assert verdict.accuracy(Stratum(171, 0, 0), Stratum(29, 29, 20)) is None
