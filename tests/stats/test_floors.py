import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu

from closecall.stats import floors
from closecall.stats.calibration import auroc, expected_calibration_error
from closecall.stats.intervals import lower_bound, upper_bound, wilson
from closecall.stats.overlap import rank_splits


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
    assert floors.proven_step(results, kept({90: 71}), kept({}), 0.05, 0.05) is None
    assert floors.proven_step(results, kept({90: 72, 50: 9}), kept({50: 9}), 0.05, 0.05) == 51
    assert floors.fewest_labels(results, 0.05, 0.05) == 120


def test_a_failed_test_ends_the_walk_though_a_lower_floor_looks_good():
    results = kept({100: 700, 80: 100, 60: 200})
    labelled, wrong = kept({100: 100, 80: 10, 60: 900}), kept({80: 8})
    assert floors.proven_step(results, labelled, wrong, 0.05, 0.05) == 81


def test_lowest_provable_error_is_where_a_floor_appears():
    results, wrong = kept({100: 100, 90: 100, 40: 100}), kept({100: 6, 90: 8, 40: 50})
    lowest = floors.lowest_provable_error(results, results, wrong, 0.05)
    assert floors.proven_step(results, results, wrong, lowest + 1e-9, 0.05) is not None
    assert floors.proven_step(results, results, wrong, lowest - 1e-9, 0.05) is None


@pytest.mark.parametrize(
    ("labelled", "wrong", "reachable"),
    [(0, 0, True), (10, 1, True), (10, 6, False), (200, 7, True), (239, 12, False)],
)
def test_too_few_labels_is_told_from_out_of_reach(labelled, wrong, reachable):
    total = floors.labels_to_prove(kept({100: 1000}), kept({100: labelled}), kept({100: wrong}), 0.05, 0.05)
    assert (total is not None) == reachable
    assert total is None or total > labelled


def test_rounds_halve_the_level_and_stay_above_90_percent():
    assert [floors.level_of_round(number) for number in (1, 2, 3)] == [0.05, 0.025, 0.0125]
    assert [floors.overall_confidence(number) for number in (1, 2, 3)] == [0.95, 0.925, 0.9125]
    assert floors.overall_confidence(20) > 0.9


def test_splits_are_counted_whichever_label_won():
    splits = [("a", "b", 4), ("b", "a", 5), ("a", "c", 6), ("c", "c", 50), ("b", "c", 1)]
    assert rank_splits(splits, {"a": 10, "b": 8, "c": 50}) == [(("a", "b"), 9, 0.5), (("a", "c"), 6, 0.1)]
