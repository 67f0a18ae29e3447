"""Reads an answer that the caller already has as one of a version's own."""

from closecall.engines.failures import scrub
from closecall.model.classifiers import Version
from closecall.model.decide import GivenAnswer
from closecall.model.definitions import NOUL_LABELS, label_fault, listed
from closecall.model.errors import InputError
from closecall.model.results import Answer
from closecall.model.values import SIDES
from closecall.store.classifiers.relabelling import todays_names
from closecall.store.decide import version_taking
from closecall.store.engine.sql import Store


def take_answer(
    store: Store, version: Version, given: GivenAnswer, usual_model: str | None
) -> tuple[Version, Answer]:
    """Return the answer and the version that it belongs to. An imported classifier takes new labels and models."""
    answer = _read(version, given).model_copy(update={"model": given.model or usual_model})
    labels = list(dict.fromkeys(filter(None, [*answer.probabilities, answer.choice])))
    if version.definition:
        spelled = {today: written for written, today in version.todays_names.items()}
        answer = answer.renamed(
            {label: spelled.get(label, label) for label in labels if label not in version.asked.labels}
        )
    known = version.outline.labels
    new = [label for label in labels if label not in known and label not in version.labels]
    if new and (version.definition or version.kind != "choice"):
        raise InputError(f"answer: {new[0]!r} is not a label of {version.ref}. Use one of {listed(known)}.")
    if fault := next(filter(None, (label_fault(label, None) for label in new)), None):
        raise InputError(f"answer: {fault}")
    if not version.definition and (new or (given.model and given.model != usual_model)):
        version = version_taking(store, version, given.model or version.model, labels)
        answer = answer.renamed(todays_names(store, version.question))
    return version, answer


def _read(version: Version, given: GivenAnswer) -> Answer:
    if given.error:
        return Answer(error=scrub(given.error))
    choice = str(given.choice).lower() if isinstance(given.choice, bool) else given.choice
    answer = Answer(choice=choice, confidence=given.confidence, probabilities=given.probabilities)
    if version.kind == "noul":
        answer = answer.renamed(
            {label: SIDES.get(label.lower(), label) for label in [*given.probabilities, choice or ""]}
        )
        true = answer.probabilities.get("true", given.noul)
        sides = (
            answer.probabilities if true is None else dict(zip(NOUL_LABELS, (true, 1 - true), strict=True))
        )
        answer = answer.model_copy(update={"probabilities": sides, "confidence": None})
    shares = answer.probabilities
    likeliest = max(shares, key=shares.__getitem__, default=None)
    choice = answer.choice or likeliest
    if choice is None:
        raise InputError(
            f"answer: {version.key} is a {version.kind}, so give its choice or its probabilities."
        )
    # A noul's floor reads its likelier side, which would then vouch for the other.
    if version.kind == "noul" and shares and shares.get(choice, 0) < 0.5:
        raise InputError(
            f"answer: the choice is {choice}, but its probability is under 0.5. `noul` is the probability of true."
        )
    return answer.model_copy(update={"choice": choice, "probability_source": "imported" if shares else None})
