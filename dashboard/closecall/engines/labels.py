"""The labels that a model is offered, and what its probabilities over them say."""

from collections.abc import Mapping

from closecall.model.definitions import NO_MATCH, Definition, Description
from closecall.model.results import Answer


def no_match_label(definition: Definition) -> str | None:
    """The extra option that lets a model say that no inline label fits."""
    if definition.kind != "choice" or not definition.allow_no_match or definition.taxonomy:
        return None
    label = NO_MATCH
    while label in definition.options:
        label += "_of_these"
    return label


def offered_labels(definition: Definition) -> dict[str, str | None]:
    extra = no_match_label(definition)
    return definition.labels | ({extra: "None of the other options fits"} if extra else {})


def in_words(descriptions: Mapping[str, str | None]) -> dict[str, str]:
    """Write each description as one text, with its examples and what it is not for."""
    return {label: Description.read(text).in_words for label, text in descriptions.items()}


def skip_if_no_match(definition: Definition, answer: Answer) -> Answer:
    """The extra option is no label of the version, so its probability moves to the details."""
    extra = no_match_label(definition)
    if extra is None or answer.error is not None:
        return answer
    probabilities = dict(answer.probabilities)
    details = answer.details | ({"no_match": probabilities.pop(extra)} if extra in probabilities else {})
    update = {"probabilities": probabilities, "details": details}
    skipped = {"skipped": True, "choice": None, "confidence": None} if answer.choice == extra else {}
    return answer.but(**update | skipped)


def confidence_of(definition: Definition, probabilities: Mapping[str, float], choice: str) -> float | None:
    """TypeSafe's formulas, for answers that come with probabilities and no confidence of their own."""
    if definition.kind == "noul" or not probabilities:
        return None
    count = len(offered_labels(definition))
    if definition.kind == "choice":
        return 1.0 if count == 1 else _share((probabilities.get(choice, 0.0) * count - 1) / (count - 1))
    chosen = definition.levels.index(choice)
    # Probability that was not reported could lie anywhere, so it counts at the farthest level.
    distance = max(0.0, 1 - sum(probabilities.values())) * max(chosen, count - 1 - chosen)
    distance += sum(
        probabilities.get(name, 0.0) * abs(i - chosen) for i, name in enumerate(definition.levels)
    )
    uniform_distance = sum(abs(i - (count - 1) / 2) for i in range(count)) / count
    return _share(1 - distance / uniform_distance)


def _share(value: float) -> float:
    return round(min(1.0, max(0.0, value)), 6)
