import pytest

from closecall.stats.compare import Step, agreeing, cascade, cohens_kappa


def test_kappa_of_a_worked_example():
    counts = {("yes", "yes"): 20, ("yes", "no"): 5, ("no", "yes"): 10, ("no", "no"): 15}
    assert agreeing(counts) == 35
    assert cohens_kappa(counts) == pytest.approx(0.4)


@pytest.mark.parametrize("counts", [{}, {("a", "a"): 9}])
def test_kappa_is_undefined_without_variety(counts):
    assert cohens_kappa(counts) is None


def test_a_cascade_passes_on_what_is_below_each_floor():
    steps = cascade({30: 2, 80: 3, 100: 5}, {30: 2, 100: 1}, {80: 1}, weight=1)
    assert steps == [Step(0, 0, 0, 0, 0), Step(0.31, 0.2, 0.2, 2, 0), Step(0.81, 0.5, 0.1, 2, 1)]


def test_a_cascade_without_labels_has_shares_but_no_gain():
    assert cascade({50: 1, 100: 1}, {}, {}, weight=None) == [
        Step(0, 0, None, 0, 0),
        Step(0.51, 0.5, None, 0, 0),
    ]
