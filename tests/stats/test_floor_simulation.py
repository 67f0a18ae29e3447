"""The promise, against populations whose true error is known. Run with -s for the figures in the docs."""

import os

import numpy as np
import pytest
from scipy.stats import beta, binom

from closecall.stats import floors
from closecall.stats.intervals import chance_of_at_least, upper_bound
from closecall.stats.running import Ladder, Order, drift
from closecall.workflows.proofs.rechecking import BREAK_LEVEL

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


def flat(error=0.055):
    share = np.append(np.full(100, 0.01), 0)
    return share, share * error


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
    return [
        floors.lowest_proven_percent(n, n, k, target, level) for n, k in zip(labelled, wrong, strict=True)
    ]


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


LOOKS = (100, 200, 300, 500, 1000)
RUNNING_DRAWS = int(os.environ.get("DRAWS", "60"))


def label_until_proven(population, target, rng, size=6_000, batch=10):
    """The floor after each batch of a sample with a goal, as in Review."""
    share, wrong = population
    cells = rng.choice(202, size, p=np.concatenate([share - wrong, wrong]).clip(0) / share.sum())
    step, truth, labelled = cells % 101, cells > 100, np.zeros(size, bool)
    ladder = Ladder(floors.at_or_above(np.round(share * 10**6).astype(int)), target, 0.05)
    nowhere, everywhere = np.zeros(size, bool), np.ones(size, bool)
    steps = []
    for _ in range(LOOKS[-1] // batch):
        labelled[
            ladder.next_to_label(Order(step, ~labelled, truth & labelled, nowhere, everywhere), batch)
        ] = True
        order = Order(step, ~labelled, truth & labelled, nowhere, everywhere)
        proven, working = ladder.climb(order)
        steps.append(proven)
        if working is None or ladder.is_hopeless(order, working):
            break
    return steps + steps[-1:] * (LOOKS[-1] // batch - len(steps))


def simulate_running(name, population, target, least_kept):
    rng = np.random.default_rng(4)
    looks = np.array([label_until_proven(population, target, rng) for _ in range(RUNNING_DRAWS)]).T
    judged = [judge(population, steps, target) for steps in looks]
    ever_invalid = np.any([invalid for invalid, _ in judged], axis=0)
    kept = [judged[labels // 10 - 1][1] for labels in LOOKS]
    print(f"\n{name}: ever invalid {ever_invalid.mean():.1%}, keeps {np.round(kept, 2)}")
    assert ever_invalid.sum() <= binom.ppf(0.999, RUNNING_DRAWS, 0.05)
    assert kept[3] >= least_kept


@pytest.mark.parametrize(
    ("name", "population", "target", "least_kept"),
    [("Jev-like", jev_like(), 0.05, 0.65), ("Smooth", smooth(), 0.1, 0.33), ("Flat", flat(0.0505), 0.05, 0)],
)
def test_a_goal_is_valid_at_every_look(name, population, target, least_kept):
    simulate_running(name, population, target, least_kept)


def test_a_goal_is_valid_at_every_look_on_recorded_jev_answers(shared_data):
    simulate_running("clinc150", recorded(shared_data / "jev-clinc150" / "decisions.csv"), 0.025, 0.65)


def ask_while_it_pays(population, target, rng, size):
    """As `--agree-with` does: the floor, and the calls that it took."""
    share, wrong = population
    cells = rng.choice(202, size, p=np.concatenate([share - wrong, wrong]).clip(0) / share.sum())
    step, differs, asked, nowhere = cells % 101, cells > 100, np.zeros(size, bool), np.zeros(size, bool)
    ladder = Ladder(floors.at_or_above(np.bincount(step, minlength=101)), target, 0.05)
    while True:
        order = Order(step, ~asked, differs & asked, nowhere, ~nowhere)
        climb = ladder.climb(order)
        batch = ladder.is_worth_labelling(order, climb) and ladder.next_to_label(order, 40)
        if not batch:
            return climb.proven, asked.sum()
        asked[batch] = True


@pytest.mark.parametrize(
    ("name", "population", "least_kept"), [("Jev-like", jev_like(), 0.65), ("Flat", flat(0.0505), 0)]
)
def test_stopping_when_calls_no_longer_pay_keeps_the_promise(name, population, least_kept):
    rng = np.random.default_rng(8)
    steps, calls = zip(
        *(ask_while_it_pays(population, 0.05, rng, 3_000) for _ in range(RUNNING_DRAWS)), strict=True
    )
    invalid, kept = judge(population, steps, 0.05)
    print(
        f"\n{name}, of 3,000: invalid {invalid.mean():.1%}, keeps {kept:.2f} after {np.median(calls):.0f} calls"
    )
    assert invalid.sum() <= binom.ppf(0.999, RUNNING_DRAWS, 0.05)
    assert kept >= least_kept


@pytest.mark.parametrize(("error", "least", "most"), [(0.03, 0, 0.02), (0.1, 0.99, 1), (0.25, 1, 1)])
def test_the_watch_raises_an_alarm_within_1000_labels_only_for_a_real_break(error, least, most):
    rng = np.random.default_rng(7)
    alarms = [drift(rng.random(1_000) < error, 0.05) for _ in range(DRAWS)]
    print(
        f"\n{error:.0%} wrong: {np.mean([bool(a) for a in alarms]):.1%}, after {np.median([a[1] for a in alarms if a])}"
    )
    assert least <= np.mean([alarm is not None for alarm in alarms]) <= most


def test_bound_for_a_review_budget_covers_the_true_error():
    population = smooth()
    kept, truly_wrong = (floors.at_or_above(shares) for shares in population)
    misses = 0
    for labelled, wrong in zip(*draw(population, np.random.default_rng(5)), strict=True):
        step = floors.percent_within_budget(labelled, 0.2 * LABELS)
        misses += truly_wrong[step] / kept[step] > upper_bound(wrong[step], labelled[step], 0.05)
    assert misses / DRAWS <= ALLOWED


@pytest.mark.parametrize(("error", "least", "most"), [(0.03, 0, 0.005), (0.05, 0, 0.04), (0.1, 0.99, 1)])
def test_growing_labels_rarely_break_a_floor_that_meets_its_target(error, least, most):
    looks = np.arange(10, 1001, 10)
    fewest = [next(k for k in range(n + 1) if chance_of_at_least(k, n, 0.05) < BREAK_LEVEL) for n in looks]
    wrong = (np.random.default_rng(0).random((2_000, 1_000)) < error).cumsum(axis=1)[:, looks - 1]
    broken = (wrong >= fewest).any(axis=1).mean()
    print(f"True error {error:.0%}: broken in {broken:.1%}")
    assert least <= broken <= most
