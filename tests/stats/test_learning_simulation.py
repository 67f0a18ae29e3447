"""How often a floor is invalid when the same labels teach a learned classifier and prove it.

The texts are made up: each label's vectors lie around a centre of its own.
"""

import os

import numpy as np
import pytest
from scipy.special import softmax

from closecall.stats.floors import GRID, lowest_proven_percent
from closecall.stats.learning import FOLDS, Heard, answer_by_fold, centred, fit_folds

DRAWS = int(os.environ.get("DRAWS", 20))
SIZE, LABELS, WIDTH, TARGET = 3_000, 12, 48, 0.05


def population(source):
    random = np.random.default_rng(0)
    gold, centres = random.integers(LABELS, size=SIZE), random.normal(size=(LABELS, WIDTH))
    vectors = centred(0.35 * centres[gold] + random.normal(size=(SIZE, WIDTH)), np.zeros(WIDTH))
    believed = gold.copy()
    if source == "blind spot":
        believed[(gold == 0) & (random.random(SIZE) < 0.7)] = 1
    scores = 4 * np.eye(LABELS)[believed] + random.normal(size=(SIZE, LABELS)) * {
        "noisy": 1.5,
        "blind spot": 1.2,
    }.get(source, 0.5)
    if (
        source == "errors at random"
    ):  # Just over the target, and nothing can tell which, so hardly any floor is valid.
        gold = np.where(
            np.arange(SIZE) < 0.0505 * SIZE, (gold + random.integers(1, LABELS, size=SIZE)) % LABELS, gold
        )
    probabilities = softmax(scores, axis=1)
    return (
        Heard(probabilities, np.eye(LABELS)[probabilities.argmax(axis=1)]),
        vectors,
        gold,
        random.integers(FOLDS, size=SIZE),
    )


def floor_after_learning(heard, vectors, gold, folds, rows, level):
    """Return whether the floor is invalid on the whole population, and the share that it accepts."""
    correctors = fit_folds(
        [heard.rows(rows)], vectors[rows], np.zeros((LABELS, WIDTH)), gold[rows], folds[rows]
    )
    probabilities = answer_by_fold(correctors, [heard], vectors, folds)
    kept, wrong = probabilities.max(axis=1)[:, None] >= np.array(GRID), probabilities.argmax(axis=1) != gold
    at = lowest_proven_percent(
        kept.sum(axis=0), kept[rows].sum(axis=0), kept[rows][wrong[rows]].sum(axis=0), TARGET, level
    )
    return (False, 0) if at is None else (wrong[kept[:, at]].mean() > TARGET, kept[:, at].mean())


@pytest.mark.parametrize("sizes", [[300], [150, 300, 450, 600]], ids=["once", "again and again"])
@pytest.mark.parametrize("source", ["noisy", "blind spot", "errors at random"])
def test_floors_of_learned_versions_keep_their_stated_chance(source, sizes):
    world, invalid, shares = population(source), 0, []
    for draw in range(DRAWS):
        rows = np.random.default_rng(draw).integers(SIZE, size=max(sizes))
        found = [
            floor_after_learning(*world, rows[:size], 0.05 / 2 / tries) for tries, size in enumerate(sizes, 1)
        ]
        invalid += any(is_invalid for is_invalid, _ in found)
        shares.append(found[-1][1])
    print(f"{source}, {sizes}: invalid in {invalid / DRAWS:.1%}, accepts {np.mean(shares):.2f}")
    assert invalid <= 0.05 * DRAWS + 2 * (0.05 * DRAWS) ** 0.5
    assert source == "errors at random" or np.mean(shares) > 0.5
