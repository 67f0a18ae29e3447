"""One answer from the answers to a long conversation's excerpts."""

from collections.abc import Sequence

from closecall.engines.labels import confidence_of, no_match_label, offered_labels
from closecall.model.definitions import NO_MATCH, Definition
from closecall.model.results import Answer, score_of


def combine(definition: Definition, answers: Sequence[Answer], lengths: Sequence[int]) -> Answer:
    """A noul is as true as its truest excerpt. Other kinds take the mean, weighted by length."""
    if failed := [answer for answer in answers if answer.error is not None]:
        return failed[0]
    if len(answers) == 1:
        return answers[0]
    if definition.kind == "noul":
        return max(answers, key=lambda answer: score_of(definition, answer, None) or 0.0)

    weighted = list(zip(answers, lengths, strict=True))
    if definition.kind == "choice":
        # Excerpts in which nothing happened must not outvote the one in which something did.
        nothing = no_match_label(definition) or NO_MATCH
        weighted = [pair for pair in weighted if pair[0].choice != nothing] or weighted
    if len(weighted) == 1:
        return weighted[0][0]
    return _mean(definition, weighted)


def _mean(definition: Definition, weighted: list[tuple[Answer, int]]) -> Answer:
    total = sum(length for _, length in weighted)
    measured = all(answer.probabilities for answer, _ in weighted)
    shares = dict.fromkeys(offered_labels(definition), 0.0)
    for answer, length in weighted:
        for label, share in (answer.probabilities if measured else {str(answer.choice): 1.0}).items():
            shares[label] += share * length / total
    choice = max(shares, key=shares.__getitem__)
    # Votes between bare labels are no probabilities.
    probabilities = {label: min(1.0, round(share, 6)) for label, share in shares.items()} if measured else {}
    score = None
    if definition.kind == "score":
        score = (
            sum((score_of(definition, answer, None) or 0.0) * length for answer, length in weighted) / total
        )
    spokesman, _ = max(weighted, key=lambda pair: (pair[0].choice == choice, pair[1]))
    return spokesman.model_copy(
        update={
            "choice": choice,
            "probabilities": probabilities,
            "probability_source": spokesman.probability_source if measured else None,
            "confidence": confidence_of(definition, probabilities, choice),
            "score": score,
        }
    )
