"""The promise, against populations whose true error is known. Run with -s for the figures in the docs."""

import numpy as np
import pytest
from scipy.stats import beta, binom

from closecall.stats import floors
from closecall.stats.intervals import upper_bound

DRAWS = 2000
LABELS = 500
GRID = np.array(floors.GRID)
# More misses than this would happen once in a thousand runs of a procedure that misses 5% of the time.
ALLOWED = binom.ppf(0.999, DRAWS, 0.05) / DRAWS


# A population is the share of results at each step of the grid, and the share that is there and wrong.
def jev_like():
    share = 0.4 * np.diff(beta.cdf(np.append(GRID - 0.005, 1.005), 4, 1.3))
    share[100] += 0.6
    return share, share * (0.015 + 0.75 * (1 - GRID))


def smooth():
    edges = np.append(GRID, 1.01)
    return np.diff(beta.cdf(edges, 5, 1.2)), np.diff(beta.cdf(edges, 5, 2.2)) * 1.2 / 6.2


def flat():
    share = np.append(np.full(100, 0.01), 0)
    return share, share * 0.055


def recorded(path):
    import pandas as pd

    rows = pd.read_csv(path)
    steps = np.searchsorted(GRID, rows.jev_confidence, side="right") - 1
    wrong = rows.gold != rows.predicted
    return np.bincount(steps, minlength=101) / len(rows), np.bincount(steps, wrong, 101) / len(rows)


def draw(population, rng):
    share, wrong = population
    counts = rng.multinomial(LABELS, np.concatenate([share - wrong, wrong]), size=DRAWS)
    return floors.at_or_above(counts[:, :101] + counts[:, 101:]), floors.at_or_above(counts[:, 101:])


def judge(population, steps, target):
    """Which draws chose an invalid floor, and the mean share of results kept."""
    kept, wrong = (floors.at_or_above(shares) for shares in population)
    invalid = np.array([step is not None and wrong[step] > target * kept[step] for step in steps])
    return invalid, np.mean([0 if step is None else kept[step] for step in steps])


def choose(labelled, wrong, target, level):
    return [floors.proven_step(n, n, k, target, level) for n, k in zip(labelled, wrong, strict=True)]


def simulate(name, population, target):
    labelled, wrong = draw(population, np.random.default_rng(3))
    invalid, kept = judge(population, choose(labelled, wrong, target, 0.05), target)
    looks_good = (labelled > 0) & (wrong <= target * labelled)
    naive, naive_kept = judge(population, [row.argmax() if row.any() else None for row in looks_good], target)
    print(f"\n{name}: {invalid.mean():.1%} invalid, keeps {kept:.2f}", end="; ")
    print(f"by sample error alone {naive.mean():.1%}, keeps {naive_kept:.2f}")
    assert naive.mean() > 0.25, "the population must be one on which a careless choice fails"
    return invalid.mean(), kept


@pytest.mark.parametrize(
    ("population", "target", "least_kept"), [(jev_like, 0.05, 0.70), (smooth, 0.10, 0.2), (flat, 0.05, 0)]
)
def test_floor_is_valid_in_95_percent_of_draws(population, target, least_kept):
    invalid, kept = simulate(population.__name__, population(), target)
    assert invalid <= ALLOWED
    assert kept >= least_kept


def test_floor_is_valid_on_recorded_jev_answers(shared_data):
    invalid, kept = simulate("clinc150", recorded(shared_data / "jev-clinc150" / "decisions.csv"), 0.025)
    assert invalid <= ALLOWED
    assert kept >= 0.7


def test_three_rounds_together_keep_their_stated_confidence():
    population, rng = jev_like(), np.random.default_rng(4)
    labelled, wrong, ever_invalid = 0, 0, np.zeros(DRAWS, dtype=bool)
    for number in (1, 2, 3):
        more_labelled, more_wrong = draw(population, rng)
        labelled, wrong = labelled + more_labelled, wrong + more_wrong
        ever_invalid |= judge(population, choose(labelled, wrong, 0.05, floors.level_of_round(number)), 0.05)[
            0
        ]
    assert ever_invalid.mean() <= 1 - floors.overall_confidence(3)


def test_bound_for_a_review_budget_covers_the_true_error():
    population = smooth()
    kept, truly_wrong = (floors.at_or_above(shares) for shares in population)
    misses = 0
    for labelled, wrong in zip(*draw(population, np.random.default_rng(5)), strict=True):
        step = floors.step_within_budget(labelled, 0.2 * LABELS)
        misses += truly_wrong[step] / kept[step] > upper_bound(wrong[step], labelled[step], 0.05)
    assert misses / DRAWS <= ALLOWED


def test_planned_sample_usually_proves_the_target():
    population, rng = jev_like(), np.random.default_rng(6)
    results, wrong = (floors.at_or_above(np.round(shares * 10**6).astype(int)) for shares in population)
    pilot = (np.round(counts / 10**4).astype(int) for counts in (results, wrong))
    size = floors.labels_to_prove(results, *pilot, 0.05, 0.05)
    counts = rng.multinomial(size, np.concatenate([population[0] - population[1], population[1]]), size=300)
    found = [
        floors.proven_step(
            results, floors.at_or_above(row[:101] + row[101:]), floors.at_or_above(row[101:]), 0.05, 0.05
        )
        for row in counts
    ]
    assert np.mean([step is not None for step in found]) > 0.7
