"""Rates, slices and recall, against populations whose truth is known. Run with -s for the figures in the docs."""

import json
import os

import numpy as np
import pytest
from scipy.stats import binom

from closecall.stats import floors
from closecall.stats.floors import fewest_cases, most_missed
from closecall.stats.intervals import holm, worse_p_value
from closecall.stats.rates import Part, shift_p_values, true_rate

DRAWS = int(os.environ.get("DRAWS", "200"))


def allowed(level, draws=DRAWS):
    return binom.ppf(0.999, draws, level) / draws


def failure_modes(_):
    """Shares by true label and by choice."""
    recognised = np.full((6, 6), 0.1 / 4)
    np.fill_diagonal(recognised, 0.75)
    recognised[:, 0], recognised[0] = 0.15, [0.94, *[0.06 / 5] * 5]
    return np.array([[0.8], [0.08], [0.05], [0.04], [0.02], [0.01]]) * recognised


def tickets(request):
    path = request.getfixturevalue("shared_data") / "jev-tickets" / "jev_synth.jsonl"
    rows = [row for row in map(json.loads, path.read_text().splitlines()) if row["type"] == "choice"]
    pairs = np.unique([(row["gold"], row["pred"]) for row in rows], return_inverse=True)[1].reshape(-1, 2)
    joint = np.zeros((pairs.max() + 1,) * 2)
    np.add.at(joint, tuple(pairs.T), 1 / len(rows))
    return joint


@pytest.mark.parametrize("population", [failure_modes, tickets])
@pytest.mark.parametrize("labels", [30, 100, 300, 1000] if "DRAWS" in os.environ else [30, 100])
def test_every_labels_interval_covers_its_true_rate(request, population, labels):
    joint, random = population(request), np.random.default_rng(1)
    chose, truth = np.round(joint.sum(0) * 10**6).astype(int), joint.sum(1)
    ends = []
    for seen in random.multinomial(labels, joint.ravel() / joint.sum(), DRAWS).reshape(DRAWS, *joint.shape):
        own = [Part(chose[n], seen[:, n].sum(), seen[n, n]) for n in range(len(truth))]
        ends.append(
            [
                true_rate([one, Part(10**6 - one.results, labels - one.labelled, seen[n].sum() - one.hits)])[
                    1
                ]
                for n, one in enumerate(own)
            ]
        )
    low, high = np.moveaxis(np.array(ends), 2, 0)
    covered = ((low <= truth) & (truth <= high)).mean(0)
    print(
        f"\n{population.__name__}, {labels}: {covered.min():.1%}, {(high - low).mean() * 100:.1f} points wide"
    )
    assert covered.min() >= (0.92 if DRAWS >= 1000 else 1 - allowed(0.06))


def flagged_slices(random, errors, labels=600):
    where = random.integers(len(errors), size=labels)
    wrong = np.bincount(where, random.random(labels) < errors[where], len(errors)).astype(int)
    sizes = np.bincount(where, minlength=len(errors))
    p_values = [worse_p_value(k, n, wrong.sum() - k, labels - n) for k, n in zip(wrong, sizes, strict=True)]
    return holm(np.array(p_values), 0.05)


def test_equal_slices_are_rarely_called_worse_and_a_bad_one_is_found():
    random = np.random.default_rng(2)
    false = np.mean([flagged_slices(random, np.full(20, 0.1)).any() for _ in range(DRAWS)])
    found = np.mean([flagged_slices(random, np.array([0.4, *[0.1] * 19]))[0] for _ in range(DRAWS)])
    print(f"\nOne of 20 equal slices is called worse in {false:.1%}; a bad one in {found:.1%}")
    assert false <= allowed(0.05)
    assert found > 0.7


def test_steady_traffic_rarely_shows_a_change():
    random, shares = np.random.default_rng(3), 1 / np.arange(1, 121)
    draws = random.multinomial([[2000], [500]], shares / shares.sum(), (DRAWS, 2, 1))[:, :, 0]
    false = np.mean([holm(shift_p_values(*periods), 0.05).any() for periods in draws])
    print(f"\nOne of 120 steady labels seems to change in {false:.1%}")
    assert false <= allowed(0.05)


@pytest.mark.parametrize("running", [False, True])
def test_a_threshold_catches_its_share_whenever_one_looks(running):
    random, looks = np.random.default_rng(4), range(100, 501, 50) if running else [200]
    missed = {cases: most_missed(cases, 0.95, 0.05, running) for cases in looks}
    # Uniform probabilities: a threshold misses as large a share as its own value.
    false = np.mean(
        [any(np.sort(row[:n])[k] > 0.05 for n, k in missed.items()) for row in random.random((2000, 500))]
    )
    print(f"\nRecall is below 95% in {false:.1%}")
    assert 0 < false <= allowed(0.05, 2000)
    assert fewest_cases(0.95, 0.05, False) == 59
    assert (most_missed(58, 0.95, 0.05, False), most_missed(59, 0.95, 0.05, False)) == (None, 0)


def test_floors_by_label_hold_together():
    """Each of four labels is just too often wrong at every floor, so any floor is false."""
    random, share = np.random.default_rng(5), np.append(np.full(100, 0.01), 0)

    def is_proven():
        counts = random.multinomial(200, np.concatenate([share * 0.899, share * 0.101]))
        labelled, wrong = floors.at_or_above(counts[:101] + counts[101:]), floors.at_or_above(counts[101:])
        return floors.lowest_proven_percent(labelled, labelled, wrong, 0.1, 0.05 / 4, few=True) is not None

    false = np.mean([any(is_proven() for _ in range(4)) for _ in range(DRAWS)])
    print(f"\nSome label gets a false floor in {false:.1%}")
    assert false <= allowed(0.05)
