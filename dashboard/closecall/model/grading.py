"""The counts that calibration works from. None of them grows with the number of results."""

from datetime import date

from closecall.model.base import Model

# Probabilities are counted in (i / 30, (i + 1) / 30], which add up to both 10 and 15 equal bins.
FINE_BINS = 30

# An answer is split between two labels when they hold most of its probability and the second has a
# real part of it. An answer that is spread over many labels is unsure, but says nothing about a pair.
SPLIT_TOGETHER = 0.75
SPLIT_RUNNER_UP = 0.2


class ResultTally(Model):
    """What became of a version's results. The other fields add up to `results`."""

    results: int
    errors: int = 0
    skipped: int = 0
    scores_only: int = 0  # A bare score has no label to grade.
    other_models: int = 0
    trained_on: int = 0
    repeats: int
    graded: int


class Kept(Model):
    results: int
    labelled: int
    wrong: int


class ResultCounts(Model):
    tally: ResultTally
    per_day: dict[date, int]  # Only traces that came with a time.


class GradeCounts(Model):
    """The answers in a labelled start."""

    by_probability: list[tuple[int, int, int, float]]  # Fine bin, count, right, sum of probabilities.
    by_confidence: list[tuple[int, int]]  # Right and wrong at each confidence, lowest first.
    by_gold: dict[str, int]
    squared_error: float
    from_confidence: int  # Answers with no probability, whose confidence stood in.


class DistributionScores(Model):
    full_brier: float | None
    log_loss: float | None


class SplitAnswer(Model):
    trace_id: str
    dataset: str
    preview: str | None
    probabilities: tuple[float, float]  # Of the pair's first and second label.
