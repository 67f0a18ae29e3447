import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu

from closecall.stats import floors
from closecall.stats.calibration import auroc, expected_calibration_error, rank_splits
from closecall.stats.intervals import lower_bound, upper_bound, wilson
from closecall.stats.running import Ladder, labels_to_pass


def kept(counts):
    per_step = np.zeros(101, dtype=np.int64)
    per_step[list(counts)] = list(counts.values())
    return floors.at_or_above(per_step)


@pytest.mark.parametrize(("wrong", "n"), [(0, 10), (3, 40), (12, 239), (7, 7)])
def test_intervals_agree_with_scipy(wrong, n):
    assert wilson(wrong, n) == pytest.approx(tuple(binomtest(wrong, n).proportion_ci(method="wilson")))
    exact = binomtest(wrong, n).proportion_ci(0.9)
    assert (lower_bound(wrong, n, 0.05), upper_bound(wrong, n, 0.05)) == pytest.approx(tuple(exact))


def test_nothing_counted_is_undefined():
    nothing = np.zeros(3, dtype=np.int64)
    assert wilson(0, 0) is None
    assert auroc(np.array([1, 2, 3]), nothing) is None
    assert expected_calibration_error(nothing, nothing, np.zeros(3)) is None


def test_auroc_counts_ties_as_half():
    right, wrong = np.array([1, 4, 9]), np.array([3, 2, 1])
    statistic = mannwhitneyu(np.repeat(range(3), right), np.repeat(range(3), wrong)).statistic
    assert auroc(right, wrong) == pytest.approx(statistic / (14 * 6))


def test_a_five_percent_target_needs_72_clean_labels_at_a_start():
    results = kept({100: 300, 90: 300, 50: 400})
    assert floors.lowest_proven_percent(results, kept({90: 71}), kept({}), 0.05, 0.05) is None
    assert floors.lowest_proven_percent(results, kept({90: 72, 50: 9}), kept({50: 9}), 0.05, 0.05) == 51


def test_a_failed_test_ends_the_walk_though_a_lower_floor_looks_good():
    results = kept({100: 700, 80: 100, 60: 200})
    labelled, wrong = kept({100: 100, 80: 10, 60: 900}), kept({80: 8})
    assert floors.lowest_proven_percent(results, labelled, wrong, 0.05, 0.05) == 81


@pytest.mark.parametrize(
    ("labelled", "wrong", "reachable"),
    [(0, 0, True), (10, 1, True), (10, 6, False), (200, 7, True), (239, 12, False)],
)
def test_too_few_labels_is_told_from_out_of_reach(labelled, wrong, reachable):
    assert (Ladder(kept({100: 1000}), 0.05, 0.05).likely_labels(wrong, labelled) is not None) == reachable


@pytest.mark.parametrize(
    ("target", "needed"),
    [
        (0.05, [95, 134, 170, 204, 237, 268]),
        (0.025, [193, 271, 343, 411, 477, 541]),
        (0.1, [46, 66, 83, 100, 116, 132]),
    ],
)
def test_the_running_test_passes_at_the_known_counts(target, needed):
    assert labels_to_pass(target, 0.05, 5).tolist() == needed


def test_splits_are_counted_whichever_label_won():
    splits = [("a", "b", 4), ("b", "a", 5), ("a", "c", 6), ("c", "c", 50), ("b", "c", 1)]
    assert rank_splits(splits, {"a": 10, "b": 8, "c": 50}) == [(("a", "b"), 9, 0.5), (("a", "c"), 6, 0.1)]
